"""A task group in a real kernel: what it shows while it waits, and what is saved."""

import asyncio

from tests.agents.test_task_groups import PLAIN, RIDGE_AND_GULLY


def test_a_group_shows_each_task_and_saves_what_a_replay_gives(kernel, provider, tmp_path):
    async def script(request):
        await asyncio.sleep(1.2 if "gully" in request.prompt else 0.2)
        return {"hours": 9 if "snowed" in request.prompt else 4}

    def saved(cell):
        return cell.stream("stdout"), cell.stream("stderr"), [one.data for one in cell.outputs if one.get("data")]

    provider.script = script
    kernel.kedi(PLAIN)
    kernel.run(f"%kedi cassette {tmp_path / 'calls.jsonl'}")
    live = kernel.kedi(RIDGE_AND_GULLY, live=True)
    *drawn, last = [message["content"]["data"].get("text/plain", "") for message in live.sent("update_display_data")]
    assert any("north (scout): completed\nsouth (scout): running · 1 interrupt" in text for text in drawn), drawn
    assert last == ""

    paid = len(provider.requests)
    kernel.python("import os\nos.environ['KEDI_CASSETTE_MODE'] = 'replay'")
    try:
        replayed = kernel.kedi(RIDGE_AND_GULLY)
    finally:
        kernel.python("del os.environ['KEDI_CASSETTE_MODE']")
    assert saved(replayed) == saved(live) and live.stream("stdout") == "North: 9\n"
    assert len(provider.requests) == paid
