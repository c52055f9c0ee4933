"""Code in the sandbox gets its value or its error, and leaves nothing behind."""

import asyncio
import multiprocessing
import os
import socket

import psutil
import pytest

from kedi.errors import ModelCallError
from kedi_lang.sandbox import CatchableError, CodeError, LimitError, Limits, Variables, run_code, run_code_and_wait
from tests.support.kernels import Kernel
from tests.support.programs import calling, failure, run

TIGHT = Limits(seconds=0.2, memory_bytes=2**25, calls=5, print_bytes=100, code_chars=200)


def workers(parent=None):
    alive = [one for one in psutil.Process(parent).children() if one.status() != psutil.STATUS_ZOMBIE]
    return [one for one in alive if one.name().startswith("monty")]


async def double(*, n):
    if n < 0:
        raise CatchableError("below zero")
    return 2 * n


def test_inputs_functions_and_printing():
    code = "import asyncio\nprint('hi')\njobs = [double(n=n) for n in ns]\nhalf(sum(await asyncio.gather(*jobs)))"
    functions = {"double": double, "half": lambda n: n // 2}
    assert run_code_and_wait(code, inputs={"ns": [1, 2]}, functions=functions) == (3, "hi\n")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("while True:\n  try:\n    while True: pass\n  except BaseException: pass", "time limit"),
        ("import time\ntime.sleep(9)", "sleep limit"),
        ("x = []\nwhile True: x.append('a' * 10**6)", "memory limit"),
        ("while True: print('a')", "printed more than 100 bytes"),
        ("while True:\n  try: await double(n=1)\n  except Exception: pass", "more than 5 calls"),
        ("x = [1]\nfor _ in range(50): x = [x, x]\nx", "more than 100,000 values"),
        ("x = [1]\nfor _ in range(50): x = [x, x]\nawait double(n=x)", "passed to double holds more"),
        ("x = []\nfor _ in range(99): x = [x]\nx", "nested more than 64"),
        ("['a' * 10**6] * 10**4", "larger than|memory limit"),
        ("[10**5000]", "too many digits"),
        ("1" * 201, "201 characters"),
    ],
)
def test_each_limit_stops_the_code(code, cause):
    with pytest.raises(LimitError, match=cause):
        run_code_and_wait(code, functions={"double": double}, limits=TIGHT)


@pytest.mark.parametrize("code", ["double(n=1)", "x = double(n=1)\nx + 1", "print(double(n=1))", "double(n=1).real"])
def test_a_forgotten_await_is_refused_before_anything_runs(code):
    with pytest.raises(CodeError, match="write `await double") as raised:
        run_code_and_wait(f"print('ran')\n{code}", functions={"double": double})
    assert not raised.value.printed


def test_stubs_are_checked_before_anything_runs():
    stubs = "async def double(*, n: int) -> int: ..."
    with pytest.raises(CodeError, match="triple") as raised:
        run_code_and_wait("print('ran')\nawait triple(n=1)", functions={"double": double}, stubs=stubs)
    assert not raised.value.printed


def test_only_a_catchable_error_can_be_caught():
    code = "try:\n  await double(n=-1)\nexcept RuntimeError as error:\n  said = str(error)\nsaid"
    assert run_code_and_wait(code, functions={"double": double}).value == "below zero"

    async def spent(*, n):
        raise LookupError("no budget")

    with pytest.raises(LookupError, match="no budget"):
        run_code_and_wait(code, functions={"double": spent})


def test_variables_outlast_an_error_but_not_a_limit():
    options = {"variables": Variables(), "limits": TIGHT, "functions": {"double": double}}
    with pytest.raises(CodeError, match="ZeroDivisionError"):
        run_code_and_wait("x = await double(n=2)\n1 / 0", **options)
    assert run_code_and_wait("await double(n=x)", **options).value == 8
    with pytest.raises(LimitError):
        run_code_and_wait("while True: pass", **options)
    with pytest.raises(CodeError, match="NameError"):
        run_code_and_wait("x", **options)


def test_cancelling_ends_the_worker_and_the_calls():
    async def cancelled():
        started = asyncio.Event()

        async def wait():
            started.set()
            await asyncio.sleep(60)

        code = "import asyncio\nasync def spin():\n  while True: pass\nawait asyncio.gather(wait(), spin())"
        running = asyncio.create_task(run_code(code, functions={"wait": wait}))
        await started.wait()
        spinning = workers()
        running.cancel()
        await asyncio.wait([running])
        assert len(asyncio.all_tasks()) == 1 and spinning
        while workers():
            await asyncio.sleep(0.01)

    asyncio.run(cancelled())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_is_refused_and_its_parent_goes_on():
    def refused():
        with pytest.raises(ModelCallError, match="forked"):
            run_code_and_wait("1")

    assert run_code_and_wait("1").value == 1
    (child := multiprocessing.get_context("fork").Process(target=refused, daemon=True)).start()
    child.join(30)
    assert (child.exitcode, run_code_and_wait("2").value) == (0, 2)


def test_the_module_gives_a_function_and_a_profile(provider):
    assert run("> import: sandbox\n= `execute_code('a * 2', {'a': 21})`") == 42
    assert "ZeroDivisionError" in failure("> import: sandbox\n= `execute_code('1 / 0', fail_fast=True)`").message
    provider.script = calling(("execute_code", {"code": "print(6 * 7)"}), ("execute_code", {"code": "nope"}))
    printed, failed = run("> import: sandbox\n> use: sandbox\n[r] << hello\n= <r>").split(" | ")
    assert printed == "42\n" and "NameError" in failed


def test_the_module_names_its_extra(monkeypatch):
    monkeypatch.setattr("kedi_lang.sandbox.running.find_spec", lambda name: None)
    assert ".[sandbox]" in failure("> import: sandbox").hint


def test_a_kernel_outlives_code_that_loops_allocates_or_reaches_out(tmp_path):
    (note := tmp_path / "note.txt").write_text("reef knot")
    with socket.create_server(("127.0.0.1", 0)) as server, Kernel("kedi", tmp_path) as kernel:
        kernel.kedi("> import: sandbox\n[kept] = still here")
        for code, cause in [
            ("x = []\nwhile True: x.append('a' * 10**7)", "MemoryError"),
            (f"open({str(note)!r}).read()", "PermissionError"),
            (f"from pathlib import Path\nPath({str(note)!r}).write_text('')", "PermissionError"),
            (f"import socket\nsocket.create_connection({server.getsockname()})", "No module named 'socket'"),
        ]:
            assert cause in kernel.python(f"print(execute_code({code!r}))").stream("stdout")
        looping = "import kedi_lang.sandbox as s\ns.run_code_and_wait('while True: pass', limits=s.Limits(seconds=0.2))"
        assert "time limit exceeded" in kernel.python(looping).error
        assert "still here" in kernel.kedi("= <kept>").text
        assert not workers(kernel.manager.provisioner.pid) and note.read_text() == "reef knot"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
