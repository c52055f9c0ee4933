"""The Kedi kernel beside stock ipykernel: start-up, round trips, memory, a long session and overlapping calls.

Run it from the repository's root: python -m benchmarks.kernel
"""

from __future__ import annotations

import compileall
import itertools
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import psutil
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from benchmarks.harness import ROUNDS, median_figures, medians, report
from tests.support.fake_provider import FakeProvider
from tests.support.kernels import TIMEOUT, isolated_environment

_ROOT = Path(__file__).parent.parent
_CELLS_A_RUN = 18
_HALF_OF_THE_TIMED_CELLS = ROUNDS * _CELLS_A_RUN // 2


class Contender(NamedTuple):
    module: str
    cell: Callable[[int], str]
    """The nth cell. Each has new text and binds a new name, so that no cache answers it."""
    first_cell: str = ""


KEDI = Contender("kedi_kernel", lambda n: f"[x{n}] = `{n} + 1`\n= `x{n}`")
STOCK = Contender("ipykernel_launcher", lambda n: f"x{n} = {n} + 1\nx{n}")
EXTENDED = STOCK._replace(first_cell="%load_ext kedi")


@contextmanager
def started(module: str, folder: Path, **variables: str) -> Iterator[tuple[BlockingKernelClient, psutil.Process]]:
    """A kernel that has just answered its first request."""
    manager = KernelManager()
    manager._kernel_spec = KernelSpec(argv=[sys.executable, "-m", module, "-f", "{connection_file}"])
    manager.start_kernel(cwd=folder, env=isolated_environment(folder, **variables), stderr=subprocess.DEVNULL)
    client = manager.client()
    client.start_channels()
    try:
        # Not `wait_for_ready`, which ends with a fixed pause that would hide a part of the difference.
        client.kernel_info(reply=True, timeout=TIMEOUT)
        yield client, psutil.Process(manager.provisioner.pid)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def seconds_for(client: BlockingKernelClient, code: str) -> float:
    """The request names its cell, as JupyterLab's do, so the kernel keeps a record of each to tell which are stale."""
    request = client.session.msg("execute_request", {"code": code, "silent": False}, metadata={"cellId": uuid4().hex})
    start = time.perf_counter()
    client.shell_channel.send(request)
    reply = client.get_shell_msg(timeout=TIMEOUT)
    seconds = time.perf_counter() - start
    assert (reply["parent_header"]["msg_id"], reply["content"]["status"]) == (request["msg_id"], "ok"), reply
    while client.iopub_channel.msg_ready():
        client.get_iopub_msg()
    return seconds


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def start_up(contender: Contender, folder: Path) -> dict[str, float]:
    start = time.perf_counter()
    with started(contender.module, folder) as (client, process):
        figures = {"ready": time.perf_counter() - start, "ready CPU": cpu_seconds(process)}
        seconds_for(client, contender.cell(0))
        figures |= {"first": time.perf_counter() - start, "first CPU": cpu_seconds(process)}
        return figures | {"memory": process.memory_info().rss / 1e6}


def round_trips(folder: Path, *sessions: tuple[Contender, int]) -> list[float]:
    """Milliseconds a cell in kernels that take turns cell by cell, each after its given number of earlier cells."""
    with ExitStack() as stack:
        turns = {}
        for index, (contender, earlier) in enumerate(sessions):
            client, _ = stack.enter_context(started(contender.module, folder))
            seconds_for(client, contender.first_cell)
            cells = map(contender.cell, itertools.count())
            for cell in itertools.islice(cells, earlier):
                seconds_for(client, cell)
            turns[f"kernel {index}"] = partial(seconds_for_next, client, cells)
        found = median_figures({"cells": partial(medians, turns, rounds=_CELLS_A_RUN)})
        return [1000 * seconds for seconds in found["cells"].values()]


def seconds_for_next(client: BlockingKernelClient, cells: Iterator[str]) -> float:
    return seconds_for(client, next(cells))


def overlapping_calls(folder: Path) -> dict[int, float]:
    with FakeProvider(latency=0.2) as provider, started(KEDI.module, folder, **provider.env) as (client, _):
        cells = {count: "\n".join(f">> Colour {n} is [colour{n}]." for n in range(count)) for count in (1, 8)}
        seconds_for(client, cells[8])
        return medians({count: partial(seconds_for, client, cell) for count, cell in cells.items()})


def interrupt(folder: Path) -> float:
    """Seconds from the signal to the reply, while eight calls wait for their answers and more are queued."""
    with FakeProvider(latency=100) as provider, started(KEDI.module, folder, **provider.env) as (client, process):

        def once() -> float:
            provider.requests.clear()
            client.execute("> loop [n]: `range(100)`:\n  >> Colour <n> is [colour].", stop_on_error=False)
            while len(provider.requests) < 8:
                time.sleep(0.01)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            assert client.get_shell_msg(timeout=TIMEOUT)["content"]["ename"] == "KeyboardInterrupt"
            return time.perf_counter() - start

        return statistics.median(once() for _ in range(ROUNDS))


def report_start_up(folder: Path, rounds: int = ROUNDS) -> None:
    # An installed package has its bytecode, as ipykernel does here.
    for package in ("kedi", "kedi_kernel", "kedi_lang"):
        compileall.compile_dir(_ROOT / package, quiet=1)
    contenders = {contender: partial(start_up, contender, folder) for contender in (KEDI, STOCK)}
    for fill_caches in contenders.values():
        fill_caches()
    found = median_figures(contenders, rounds)
    for figure, work, most in (
        ("ready", "Ready, beside ipykernel", 1.2),
        ("first", "From launch to the first cell's result", 1.15),
    ):
        report(work, found[KEDI][figure], found[STOCK][figure], "s", at_most=most)
        report("  in CPU time", found[KEDI][f"{figure} CPU"], found[STOCK][f"{figure} CPU"], "s", at_most=None)
    report("Idle memory after the first cell", found[KEDI]["memory"], found[STOCK]["memory"], "MB", at_most=1.3)


def report_round_trips(folder: Path) -> None:
    ours, extended, stock = round_trips(folder, (KEDI, 50), (EXTENDED, 50), (STOCK, 50))
    report("Round trip of a cell without a model call", ours, stock, "ms", at_most=1.1)
    report("A Python cell with the extension, beside without", extended, stock, "ms", at_most=1.1)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        report_start_up(folder)
        calls = overlapping_calls(folder)
        report("Eight independent 200 ms calls, beside one", calls[8], calls[1], "s", at_most=1.3)
        report("An interrupt, beside half a second", interrupt(folder), 0.5, "s", at_most=1)
        report_round_trips(folder)
        late, early = round_trips(folder, *((KEDI, middle - _HALF_OF_THE_TIMED_CELLS) for middle in (5000, 50)))
        report("Cells around the 5,000th, beside those around the 50th", late, early, "ms", at_most=1.1)


if __name__ == "__main__":
    main()
