"""Approvals, interrupts and the end of the kernel, with real agents under a real kernel."""

import asyncio
import time

import psutil
import pytest

from tests.support.fake_agent_apis import Run
from tests.support.harnesses import ACP, descendants, eventually, living
from tests.support.kernels import Kernel
from tests.support.programs import in_turn


@pytest.fixture
def kernel(api, tmp_path):
    variables = {name: value for name, value in api.variables.items() if name != "KEDI_HOME"}
    with Kernel("kedi", tmp_path, **variables) as started:
        yield started


def commands_under(kernel):
    return [process for process in descendants(kernel.manager.provisioner.pid) if _is_sleep(process)]


def _is_sleep(process):
    try:
        return process.cmdline() == ["sleep", "600"]
    except psutil.NoSuchProcess:
        return False


def kill_and_see_nothing_left(kernel):
    eventually(lambda: commands_under(kernel))
    children = descendants(pid := kernel.manager.provisioner.pid)
    psutil.Process(pid).kill()
    try:
        eventually(lambda: not living(children))
    finally:
        for child in living(children):
            child.kill()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_coding_agent_asks_in_the_input_box_stops_on_interrupt_and_dies_with_the_kernel(agent, api, kernel):
    kernel.kedi(f"> agent: {agent}\n> settings:\n    sandbox: danger-full-access")
    api.script = lambda heard: asyncio.sleep(60) if heard.tool_results else Run("touch ran.txt")
    interrupts = []

    def interrupt_once(cell):
        if api.in_flight and api.requests[-1].tool_results and not interrupts:
            interrupts.append(cell)
            kernel.manager.interrupt_kernel()

    cell = kernel.kedi("[said] << Tidy up.", live=True, answers=["y"], watch=interrupt_once)
    assert "touch ran.txt" in cell.sent("input_request")[0]["content"]["prompt"]
    assert (kernel.folder / "ran.txt").exists()
    assert cell.reply["ename"] == "KeyboardInterrupt"
    eventually(lambda: api.in_flight == 0 and not descendants(kernel.manager.provisioner.pid))

    api.script = in_turn("Aye.")
    assert kernel.kedi("[said] << Still there?\n= <said>").text == "Aye."

    api.script = lambda heard: asyncio.sleep(60) if heard.tool_results else Run("sh -c 'sleep 600'")
    kernel.client.execute("> approval: allow\n[said] << Wait.")
    kill_and_see_nothing_left(kernel)


def test_an_acp_agent_outlives_an_interrupt_but_not_the_kernel(kernel):
    pid = kernel.kedi(f"{ACP}[said] << Report.\n= <said>").text.split()[0]
    due = [time.monotonic() + 1]

    def interrupt_once(cell):
        if due and time.monotonic() > due[0]:
            due.clear()
            kernel.manager.interrupt_kernel()

    assert kernel.kedi("[said] << Dawdle.", watch=interrupt_once).reply["ename"] == "KeyboardInterrupt"
    report = kernel.kedi("[said] << Report.\n= <said>").text.split()
    assert (report[0], report[-3:]) == (pid, ["cancel", "close", "new"])
    kernel.client.execute("[said] << Freeze.")
    kill_and_see_nothing_left(kernel)
