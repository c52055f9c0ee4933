"""The real GEPA, against an endpoint that answers well only under the right prefix."""

import json

import pytest

import kedi
from kedi_lang.model.events import Report
from kedi_lang.model.source import Source
from kedi_lang.suites.export import export
from kedi_lang.suites.optimization import OptimizerOptions, optimize_in_session
from tests.support.fake_provider import HttpError
from tests.support.programs import Watcher, dedented

PREFIX = "Count <legs> [twice]."
PROGRAM = dedented("""
@twice(n: int) -> int:
  > optimize: sum:
    >> Take <n> to get [result: int].
  = `result`
@eval: twice:
  > data: number:
    = `[(n, 2 * n) for n in range(1, 7)]`
  > test_data: number:
    = `[(n, 2 * n) for n in (10, 11)]`
  > metric: right(number):
    = `twice(n if 'n' in globals() else number) == expected`
""")
FLAGS = ("--optimize", "--optimizer-max-metric-calls", "10", "--eval")


@pytest.fixture(autouse=True)
def _teachable(provider):
    def script(request):
        if request.schema is None:
            return f"```\n{PREFIX}\n```"
        number = int(request.prompt.partition("Take ")[2].split()[0])
        return {"result": 2 * number if request.prompt.startswith(PREFIX + "\n\nTake") else 0}

    provider.script = script


def test_a_search_saves_its_prefix_which_later_runs_load_and_resume_from(command, tmp_path):
    assert command(PROGRAM, "--eval")[1].endswith("0.0000\n")
    status, output, errors = command(PROGRAM, *FLAGS)
    assert (status, output, "0.0000 -> 1.0000" in errors) == (0, "Evals:\n- twice::right: 1.0000\n", True)
    assert json.loads((tmp_path / "main.kedi.optimized.json").read_text()) == {"twice": {"sum": PREFIX}}
    assert json.loads((tmp_path / "main.kedi.optimized_scores.json").read_text()) == {"twice": {"sum": 1}}
    assert command(PROGRAM + "= <twice(`4`)>", "--no-cache")[1] == "8\n"
    assert any((tmp_path / "main.kedi.gepa" / "twice__sum").iterdir())
    assert "1.0000 -> 1.0000" in command(PROGRAM, *FLAGS)[2]
    assert "0.0000 -> 1.0000" in command(PROGRAM, *FLAGS, "--optimizer-fresh")[2]


def test_a_span_without_an_eval_stops_the_search_before_any_call(command, provider):
    status, _, errors = command(PROGRAM + "@other():\n  > optimize: s:\n    >> Say [x].", "--optimize")
    assert (status, "other cannot be optimized" in errors, provider.requests) == (1, True, [])


def test_a_failure_of_the_reflection_model_is_reported(command, provider):
    def script(request):
        if request.body["model"] == "thinker":
            raise HttpError(404, "no such model")
        return {"result": 0}

    provider.script = script
    status, _, errors = command(PROGRAM, *FLAGS, "--optimizer-reflection-model", "openai-chat:thinker")
    assert (status, "no such model" in errors) == (1, True)


@pytest.mark.parametrize("damage", ['{"twice": ', "[]", '{"twice": {"sum": 1}}'])
def test_a_damaged_prefix_file_is_named_and_left_alone(command, tmp_path, damage):
    (file := tmp_path / "main.kedi.optimized.json").write_text(damage)
    for words in [(), FLAGS]:
        status, output, errors = command(PROGRAM + "= a", *words)
        assert (status, output, file.name in errors, file.read_text()) == (1, "", True, damage)


def test_a_notebook_optimizes_and_exports_a_module_that_carries_the_prefix(command, tmp_path, provider):
    cells = [
        "```\nimport math\nSCALE = 10\ndef scaled(n):\n    return math.floor(n * SCALE)\ntable = object()\n```",
        "~Pair(a: int)\n> system: Old.\n@early():\n  [r] << <table>",
        "> system: New.\n@paired(n: int) -> Pair:\n  = `Pair(scaled(twice(n)))`",
        PROGRAM,
        "~Pair(a: int, b: int = `0`)",
    ]
    with kedi.interactive() as interactive, Watcher() as watcher:
        session = interactive._session
        for cell in cells:
            session.execute(Source(cell))
        optimize_in_session(session, "twice", OptimizerOptions(max_metric_calls=10))
        assert export(session, tmp_path / "saved.kedi") == ["table"]
    report = watcher.seen(Report)[-1]
    assert (report.heading, report.rows) == (
        "twice::sum: 0.0000 before and 1.0000 after, on 2 held-out rows",
        [(PREFIX,)],
    )
    assert command("> import: saved\n= <paired(`3`)>")[1] == "a=60 b=0\n" and provider.requests[-1].system == "New."
