"""A long, unlucky session leaks neither a key nor a thread, socket or process."""

import _thread
import asyncio
import gc
import random
import threading

import psutil
import pytest

import kedi
from kedi.errors import KediError
from tests.support.fake_provider import KEY, Drop, FakeProvider, HttpError, UseTools, made_up
from tests.support.kernels import Kernel
from tests.support.sizes import figure, sized

COUNT = sized(quick=200, full=1000)
DEFINITIONS = """
@look() -> str:
  > tool:
    risk: read_only
  = seen
@ask(text):
  [r] << <text>
  = <r>
"""
CELLS = [
    ">> Fine [a].\n>> After <a>: [b: int].",
    "[r] << refuse",
    "[r] << drop",
    "[a] << Fine\n[r] << interrupt",
    "= `ask.map(['Fine', 'refuse', 'Fine'])`",
    "= `ask.map(['Fine', 'interrupt'], resume=False)`",
    "> if: `True`:\n  > adapter: pydantic\n  > use: look\n  [r] << tool",
    "= <nothing>",
    "> nonsense",
    "= `1 / 0`",
]


async def unlucky(request):
    if request.prompt == "refuse":
        raise HttpError(400)
    if request.prompt == "drop":
        raise Drop
    if request.prompt == "interrupt":
        # By then the cell's thread is waiting, as it is when a user loses patience.
        await asyncio.sleep(0.01)
        _thread.interrupt_main()
        await asyncio.sleep(60)
    return UseTools(("look", {})) if request.prompt == "tool" and not request.tool_results else made_up(request)


def held():
    process = psutil.Process()
    return set(threading.enumerate()), {one.fd for one in process.net_connections("all")}, set(process.children())


@pytest.mark.timeout(300)
def test_many_cells_with_failures_and_interrupts_leave_nothing_behind(monkeypatch, quick_retries):
    gc.collect()
    before, chance, endings = held(), random.Random(1), set()
    with FakeProvider(unlucky, keep_requests=False) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        with kedi.interactive(adapter="direct") as session:
            session.execute(DEFINITIONS)
            for cell in chance.choices(CELLS, weights=[9, 3, 1, 1, 3, 1, 3, 3, 3, 3], k=COUNT):
                try:
                    session.execute(cell)
                except (KediError, KeyboardInterrupt) as error:
                    endings.add(type(error).__name__)
            assert session.execute("= <ask(Fine)>").startswith("reply-")
    assert {"KeyboardInterrupt", "BatchError", "TransientCallError", "KediParseError"} <= endings
    assert [now - then for now, then in zip(held(), before, strict=True)] == [set(), set(), set()]
    figure(f"{COUNT:,} cells with failures and interrupts left no thread, socket or process")


def test_a_key_that_the_provider_echoes_is_in_no_output_trace_cassette_store_or_pickle(provider, tmp_path):
    def echo(request):
        if "refuse" in request.prompt:
            raise HttpError(400, f"bad header {request.headers['Authorization']}")
        return f"you sent {request.headers['Authorization']}"

    provider.script = echo
    with Kernel("python3", tmp_path, **provider.env) as kernel:
        kernel.kedi(DEFINITIONS + "[said] << hello\n> show: <said>", live=True)
        kernel.python("kept = ask.map(['hello', 'refuse'], errors='keep'); kept", live=True)
        whole = kernel.python("import os; print(said == kept[0] == 'you sent Bearer ' + os.environ['OPENAI_API_KEY'])")
        assert whole.stream("stdout") == "True\n"
        kernel.python("import pickle; open('all.pickle', 'wb').write(pickle.dumps([ask, kept[1]]))")
        kernel.run("%kedi cassette calls.jsonl")
        kernel.kedi("[a] << hello\n[b] << refuse", live=True)
        kernel.run("%kedi trace")
        shown = repr([(cell.messages, cell.reply) for cell in kernel.cells])
    files = [tmp_path / "all.pickle", tmp_path / "calls.jsonl", tmp_path / ".kedi_home/answers.db"]
    for content in [shown.encode(), *(file.read_bytes() for file in files)]:
        assert b"[redacted]" in content and KEY.encode() not in content
