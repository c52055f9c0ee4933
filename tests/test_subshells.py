"""Cells that run at the same time, each on a thread of its own."""

import asyncio
import threading

import pytest

from tests.support.jobs import SAY
from tests.support.kernels import TIMEOUT, Executed, Kernel

CALLS = {
    "on its own thread": "[say(f'{who}{n}') for n in range(count)]",
    "in a job": "say.map([f'{who}{n}' for n in range(count)])",
    "on a thread that it starts": "list(pool(1).map(say, [f'{who}{n}' for n in range(count)]))",
}


@pytest.mark.parametrize("calls", CALLS.values(), ids=CALLS)
def test_calls_are_credited_to_the_cell_that_made_them(provider, tmp_path, calls):
    """The main cell goes on calling while the subshell's cell is open, and ends first."""
    main_is_asking, subshell_is_asking, main_has_ended = (threading.Event() for _ in range(3))

    async def script(request):
        is_main = request.prompt.startswith("main")
        (main_is_asking if is_main else subshell_is_asking).set()
        await asyncio.to_thread((subshell_is_asking if is_main else main_has_ended).wait, TIMEOUT)
        return "ok"

    def send(who, count, **header):
        content = {"code": f"(lambda who, count: {calls})({who!r}, {count})", "silent": False, "allow_stdin": False}
        message = client.session.msg("execute_request", content)
        message["header"].update(header)
        client.shell_channel.send(message)
        return cells.setdefault(message["msg_id"], Executed(content["code"]))

    def finish(cell):
        while not any(status["content"]["execution_state"] == "idle" for status in cell.sent("status")):
            message = client.get_iopub_msg(timeout=TIMEOUT)
            cells.get(message["parent_header"].get("msg_id"), Executed("")).take(message)

    provider.script, cells = script, {}
    with Kernel("python3", tmp_path, **provider.env) as kernel:
        client = kernel.client
        kernel.kedi(SAY)
        kernel.python("from concurrent.futures import ThreadPoolExecutor as pool")
        client.control_channel.send(client.session.msg("create_subshell_request"))
        subshell = client.get_control_msg(timeout=TIMEOUT)["content"]["subshell_id"]
        main = send("main", 3)
        assert main_is_asking.wait(TIMEOUT)
        other = send("other", 2, subshell_id=subshell)
        finish(main)
        main_has_ended.set()
        finish(other)
    assert (main.usage["calls"], other.usage["calls"]) == (3, 2)
