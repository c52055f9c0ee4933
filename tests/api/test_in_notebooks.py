"""The Python API, tools and suites through a real kernel."""

import os

import pytest

from tests.support.kernels import Kernel
from tests.support.programs import calling

QUERY = '''
import kedi

@kedi.query
def moor(boat):
    """kedi
    >> The <shout(<boat>)> moors at [berth: Berth].
    = `berth`
    """

kedi.configure(model="openai-chat:configured", adapter="direct")
'''


@pytest.fixture
def kernel(provider, tmp_path):
    with Kernel("python3", tmp_path, **provider.env) as started:
        yield started


def test_queries_and_cells_share_configuration_definitions_and_directives(kernel, provider):
    provider.script = lambda request: {"berth": {"pier": 2}} if request.schema else "hello"
    kernel.python(QUERY)
    kernel.kedi("~Berth(pier: int)\n@shout(text):\n  = `text.upper()`\n> system: Be brief.\n[r] << hi")
    assert kernel.python("moor('skua')").result == {"text/plain": "Berth(pier=2)"}
    assert [(request.body["model"], request.system.splitlines()[0]) for request in provider.requests] == [
        ("configured", "Be brief.")
    ] * 2
    assert provider.requests[1].prompt.startswith("The SKUA moors")


def test_a_tool_is_approved_in_the_input_box_and_denied_headless(kernel, provider):
    provider.script = calling(("erase", {}))
    cell = "@erase():\n  = erased\n> use: erase\n[r] << go\n= <r>"
    assert kernel.kedi(cell, live=True, answers=["y"]).result == {"text/plain": "erased"}
    assert "was denied" in kernel.kedi(cell).result["text/plain"]


def test_a_failed_case_shows_its_table_and_fails_the_cell(kernel):
    cell = kernel.kedi(
        "@test: sums:\n  > case: right:\n    `assert 1 + 1 == 2`\n  > case: wrong:\n    `assert 1 + 1 == 3`"
    )
    shown = "\n".join(output["data"]["text/plain"] for output in cell.outputs if "data" in output)
    assert "1 of 2 cases passed" in shown and "The left side is 2 and the right side is 3." in shown
    assert cell.reply["status"] == "error" and cell.sent("error")
    assert kernel.run("%kedi export sums.kedi").reply["status"] == "ok"
    assert "> case: wrong:" in (kernel.folder / "sums.kedi").read_text()


def test_autoreload_updates_a_query_that_was_imported_by_name_and_its_copies(kernel, provider):
    def save(parameters, prompt, second):
        module = kernel.folder / "harbour.py"
        module.write_text(f'import kedi\n@kedi.query\ndef hail({parameters}):\n  """kedi\n  [r] << {prompt}\n  """\n')
        os.utime(module, (second, second))

    save("boat", "Ahoy <boat>", 1_000)
    kernel.python("%load_ext autoreload\n%autoreload 2")
    kernel.python("from harbour import hail\ncurt = hail.using(system='Be curt.')")
    for second, greeting in ((2_000, "Hello"), (3_000, "Farewell")):
        save("boat, mark='!'", f"{greeting} <boat><mark>", second)
        provider.requests.clear()
        kernel.python("hail('skua'), curt.map(['tern'])")
        asked = [(request.prompt, request.system) for request in provider.requests]
        assert asked == [(f"{greeting} skua!", None), (f"{greeting} tern!", "Be curt.")]


def test_half_an_emoji_costs_no_line_of_what_is_shown(kernel):
    cell = kernel.kedi("> show: before\n> show: cut <`chr(0xD83D)`>\n> show: after")
    assert cell.stream("stdout") == "before\ncut \\ud83d\nafter\n"
