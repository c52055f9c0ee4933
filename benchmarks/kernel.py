"""The Kedi kernel beside stock ipykernel: start-up, round trips, memory, a long session and overlapping calls.

Run it from the repository's root: python -m benchmarks.kernel
"""

from __future__ import annotations

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from benchmarks.harness import median_figures, medians, report
from tests.support.fake_provider import FakeProvider
from tests.support.kernels import TIMEOUT, isolated_environment

_ROOT = Path(__file__).parent.parent
_CELLS = 200
_LONG_SESSION = 5000
_WINDOW = 40


class Contender(NamedTuple):
    module: str
    cell: Callable[[int], str]
    """The nth cell. Each has new text and binds a new name, so that no cache answers it."""


KEDI = Contender("kedi_kernel", lambda n: f"[x{n}] = `{n} + 1`\n= `x{n}`")
STOCK = Contender("ipykernel_launcher", lambda n: f"x{n} = {n} + 1\nx{n}")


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
    start = time.perf_counter()
    reply = client.execute(code, reply=True, timeout=TIMEOUT)["content"]
    seconds = time.perf_counter() - start
    assert reply["status"] == "ok", reply
    while client.iopub_channel.msg_ready():
        client.get_iopub_msg()
    return seconds


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def short_session(contender: Contender, folder: Path) -> dict[str, float]:
    start = time.perf_counter()
    with started(contender.module, folder) as (client, process):
        figures = {"ready": time.perf_counter() - start, "ready CPU": cpu_seconds(process)}
        seconds_for(client, contender.cell(0))
        figures |= {"first": time.perf_counter() - start, "first CPU": cpu_seconds(process)}
        figures["memory"] = process.memory_info().rss / 1e6
        figures["cell"] = 1000 * statistics.median(seconds_for(client, contender.cell(n)) for n in range(1, _CELLS + 1))
        return figures | {"cell CPU": 1000 * (cpu_seconds(process) - figures["first CPU"]) / _CELLS}


def long_session(folder: Path) -> dict[int, float]:
    """Milliseconds for the cells around the 50th and the 5,000th, from two kernels that take turns."""
    with started(KEDI.module, folder) as (young, _), started(KEDI.module, folder) as (old, _):
        clients = {50: young, _LONG_SESSION: old}
        for middle, client in clients.items():
            for number in range(middle - _WINDOW):
                seconds_for(client, KEDI.cell(number))
        rounds = [
            {middle: seconds_for(client, KEDI.cell(middle + step)) for middle, client in clients.items()}
            for step in range(-_WINDOW, _WINDOW)
        ]
    return {middle: 1000 * statistics.median(times[middle] for times in rounds) for middle in clients}


def overlapping_calls(folder: Path) -> dict[int, float]:
    with FakeProvider(latency=0.2) as provider, started(KEDI.module, folder, **provider.env) as (client, _):
        cells = {count: "\n".join(f">> Colour {n} is [colour{n}]." for n in range(count)) for count in (1, 8)}
        seconds_for(client, cells[8])
        return medians({count: partial(seconds_for, client, cell) for count, cell in cells.items()})


def main() -> None:
    # An installed package has its bytecode, as ipykernel does here.
    for package in ("kedi", "kedi_kernel", "kedi_lang"):
        compileall.compile_dir(_ROOT / package, quiet=1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        contenders = {contender: partial(short_session, contender, folder) for contender in (KEDI, STOCK)}
        for fill_caches in contenders.values():
            fill_caches()
        found = median_figures(contenders)
        for figure, work, unit, most in (
            ("ready", "Ready, beside ipykernel", "s", 1.2),
            ("first", "From launch to the first cell's result", "s", 1.5),
            ("cell", "Round trip of a cell without a model call", "ms", 1.2),
        ):
            report(work, found[KEDI][figure], found[STOCK][figure], unit, at_most=most)
            report("  in CPU time", found[KEDI][f"{figure} CPU"], found[STOCK][f"{figure} CPU"], unit, at_most=most)
        report("Idle memory after the first cell", found[KEDI]["memory"], found[STOCK]["memory"], "MB", at_most=1.3)
        calls = overlapping_calls(folder)
        report("Eight independent 200 ms calls, beside one", calls[8], calls[1], "s", at_most=1.3)
        cells = long_session(folder)
        report("The 5,000th cell, beside the 50th", cells[_LONG_SESSION], cells[50], "ms", at_most=1.1)


if __name__ == "__main__":
    main()
