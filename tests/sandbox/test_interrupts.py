"""What becomes of sandboxed code and of large results when their call is interrupted."""

import json
import signal
import sys
import threading

import pytest

import kedi
from kedi.errors import ModelCallError
from tests.agents.test_task_groups import RESULT, TEAM, task
from tests.sandbox.test_sandbox import workers
from tests.support.fake_provider import UseTools
from tests.support.harnesses import eventually
from tests.support.programs import calling, run

ENDLESS = "execute_code", {"code": "while True: pass"}


@pytest.fixture
def interrupted(provider):
    """Interrupts a child during its one tool call, and gives what it is then told of that call."""
    begun, ends = threading.Event(), threading.Event()

    @kedi.tool(risk="read_only")
    def fetch(what: str):
        begun.set(), ends.wait(20)
        return {"text": "calm " * 99, "stream": kedi.ArtifactStream.text(["calm "] * 99)}[what]

    def told(directives, call, *, ready=lambda: begun.wait(20), head=""):
        provider.script = lambda request: request.tool_results[0] if request.tool_results else UseTools(call)
        with kedi.context(tools=[fetch], env={"ready": ready, "ends": ends}):
            message = "`ready()`\n> interrupt: t:\n  >> more\n`ends.set()`\n"
            return run(head + TEAM.format(directives) + task("t") + message + RESULT)

    yield told
    ends.set()
    eventually(lambda: not workers())


@pytest.mark.parametrize("what", ["text", "stream"])
def test_a_large_result_that_comes_after_an_interrupt_is_a_reference(interrupted, what):
    told = interrupted("  > use: fetch\n  > artifacts:\n    threshold: 9\n", ("fetch", {"what": what}))
    assert json.loads(told)["size_bytes"] == 495


def test_a_failure_that_comes_after_an_interrupt_is_told(interrupted):
    assert "KeyError" in interrupted("  > use: fetch\n", ("fetch", {"what": "else"}))


def test_interrupted_code_names_the_tools_that_it_had_called(interrupted):
    code = "execute_code", {"code": "await fetch(what='text')\nwhile True: pass"}
    told = interrupted("  > use: fetch\n  > codemode:\n    preload_tools: fetch\n", code)
    assert told.endswith("the code was interrupted. Calls that had begun, and are not undone: fetch.")


def test_the_tool_of_the_module_ends_with_its_call(interrupted):
    told = interrupted(
        "  > use: execute_code\n", ENDLESS, ready=lambda: eventually(workers), head="> import: sandbox\n"
    )
    assert "was interrupted" in told


@pytest.mark.skipif(sys.platform == "win32", reason="this system has no signals")
def test_the_signal_of_ctrl_c_is_not_reported_as_a_failure_of_the_code(provider):
    def signal_the_worker():
        eventually(workers)
        workers()[0].send_signal(signal.SIGINT)

    provider.script = calling(ENDLESS)
    with kedi.context(env={"stop": signal_the_worker}), pytest.raises(ModelCallError, match="was interrupted"):
        run("> import: sandbox\n> use: sandbox\n[r] << hello\n`stop()`\n= <r>")
    assert len(provider.requests) == 1
