"""Runs several copies of a job's work, in threads or in fibers, while the caller's thread waits and draws."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.runtime.run import Run
from kedi_lang.system.collector import collecting_seldom
from kedi_lang.system.fibers import in_fiber
from kedi_lang.tables.descent import one_level_down

# About twice what a row holds while its call is out.
_OBJECTS_A_ROW = 300
_spare_threads = threading.Semaphore(256)


def work_in_parallel(run: Run, work: Callable[[], None], wanted: int, *, in_fibers: bool) -> None:
    """Returns when every copy has, and raises as soon as one does."""
    with _room_for(wanted, run) as count:
        if not count:
            return work()
        over = run.session.engine.loop.submit(_in_fibers(work, count)) if in_fibers else _in_threads(work, count)
        run.cell.wait(over)
    # Closing the session cancels the fibers, which the job learns from the rows that are left.
    return None if over.cancelled() else over.result()


@contextmanager
def _room_for(wanted: int, run: Run) -> Iterator[int]:
    """Jobs inside rows share a stock, or a procedure that maps itself would start threads without end."""
    if run.context.row is None:
        with collecting_seldom(_OBJECTS_A_ROW * wanted):
            yield wanted
        return
    with one_level_down(run.tasks):
        taken = sum(_spare_threads.acquire(blocking=False) for _ in range(wanted))
        try:
            yield taken
        finally:
            if taken:
                _spare_threads.release(taken)


async def _in_fibers(work: Callable[[], None], count: int) -> None:
    await asyncio.gather(*(in_fiber(work) for _ in range(count)))


def _in_threads(work: Callable[[], None], count: int) -> Future[None]:
    over: Future[None] = Future()
    lock, working = threading.Lock(), count

    def serve() -> None:
        nonlocal working
        failure = None
        try:
            work()
        except BaseException as error:
            failure = error
        with lock:
            working -= 1
            if not over.done() and failure is not None:
                over.set_exception(failure)
            elif not over.done() and not working:
                over.set_result(None)

    for started in range(count):
        try:
            threading.Thread(target=contextvars.copy_context().run, args=(serve,), name="kedi-row", daemon=True).start()
        except RuntimeError as refusal:
            message = f"the system allowed only {started:,} of the {count:,} threads that these rows need"
            raise KediExecutionError(message, hint="Run it again with a lower concurrency.", original=refusal) from None
    return over
