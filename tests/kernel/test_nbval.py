"""A notebook that was run live and saved passes nbval against its cassette, with no key and no endpoint."""

import asyncio
import subprocess

import pytest

from tests.agents.test_task_groups import PLAIN, arm, task
from tests.support.fake_provider import KEY, FakeProvider, Said, made_up
from tests.support.kernels import NBVAL, Kernel, isolated_environment

RACE = (
    f"{PLAIN}{task('slow')}{task('quick')}> task_group:\n{arm('slow', '> show: slow')}{arm('quick', '> show: quick')}"
)


async def script(request):
    await asyncio.sleep(0.3 * (request.prompt == "slow"))
    return made_up(request) if request.schema else Said(pieces=["Fair ", "winds, ", "calm ", "sea."], pause=0.1)


@pytest.mark.parametrize("name", ["kedi", "python3"])
def test_a_saved_notebook_passes_and_an_edited_output_does_not(name, tmp_path):
    with FakeProvider(script, 0.3) as provider, Kernel(name, tmp_path, OPENAI_BASE_URL=provider.url) as kernel:
        kernel.run("%kedi key OPENAI_API_KEY\n%kedi cassette calls.jsonl", live=True, answers=[KEY])
        for run, text in (
            (kernel.kedi, "> model: openai-chat:gpt-4o-mini\n~Leg(port, miles: int)"),
            (kernel.kedi, "@plan(day) -> Leg:\n  >> On <day> we sail [leg: Leg].\n  = `leg`"),
            (kernel.kedi, "> show: before\n>> Pack [kit: set[str]] for [legs: list[Leg]].\n>> Give a forecast."),
            (kernel.kedi, "= `[plan('Monday'), plan('Monday')]`"),
            (kernel.python, "print('before')\nleg = plan('Friday')\ndisplay(leg.port)\nleg.miles"),
            (kernel.kedi, "@same(unread):\n  = a\n= `same.map(['a'])`"),
            (kernel.kedi, "@eval: same:\n  > metric: none:\n    = `same('a') == 'b'`"),
            (kernel.kedi, RACE),
            (kernel.kedi, "> system: Be brief."),
            (kernel.kedi, "# NBVAL_RAISES_EXCEPTION\n>> Sail to [port].\n= <port> <prot>"),
            (kernel.kedi, "# NBVAL_IGNORE_OUTPUT\n%kedi trace"),
            (kernel.kedi, "= the true result"),
        ):
            run(text, live=True)
        assert sum(bool(cell.sent("update_display_data")) for cell in kernel.cells) == 5
        kernel.cells[-1].result["text/plain"] = "an edited result"
        kernel.save(tmp_path / "voyage.ipynb")

    checked = subprocess.run(
        [*NBVAL, "-p", "no:cacheprovider", "voyage.ipynb"],
        cwd=tmp_path,
        env=isolated_environment(tmp_path, KEDI_CASSETTE_MODE="replay", OPENAI_BASE_URL="http://127.0.0.1:9"),
        capture_output=True,
        text=True,
    )
    assert f"1 failed, {len(kernel.cells) - 1} passed" in checked.stdout, checked.stdout
    assert "an edited result" in checked.stdout
    assert KEY not in (tmp_path / "voyage.ipynb").read_text()
