"""`.stream`: a `.map` that takes its rows as they come, and yields each result in its turn."""

from __future__ import annotations

import atexit
import contextvars
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import ConfigurationError, KediExecutionError, KediTypeExecutionError
from kedi_lang.runtime.cell import entered_cell
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.system.fibers import wait_for
from kedi_lang.system.forks import after_fork
from kedi_lang.tables.exploding import item_type, items_of
from kedi_lang.tables.inputs import Caller, lazy_rows
from kedi_lang.tables.job import Job
from kedi_lang.tables.keys import RollingKeys
from kedi_lang.tables.mapping import key_prefix
from kedi_lang.tables.partitions import is_lazy
from kedi_lang.tables.rolling import Rolling

# Enough that one slow row does not idle the others, and little to have paid for when the reader stops.
_ROWS_AHEAD_A_WORKER = 4
_ON_A_THREAD = (
    "stream() reads its rows on a thread of its own. With SQLite, connect with check_same_thread=False; "
    "or give it a list."
)

Outcome = tuple[Any, KediExecutionError | None]
_open_streams: WeakSet[Generator[Any, None, None]] = WeakSet()
after_fork(_open_streams.clear)


def stream_rows(
    function: Mappable, source: Any, constants: Mapping[str, Any], options: MapOptions
) -> Generator[Any, None, None]:
    """Wrong arguments are refused now. The work starts with the first result that is asked for."""
    if keyword := options.keyword_needing_all_rows:
        hint = "Use .map(), on the whole table or on pieces of it."
        raise ConfigurationError(f"stream cannot take {keyword}, which needs all the rows at once", hint=hint)
    if is_lazy(source):
        raise KediTypeExecutionError("stream cannot take a Dask collection", hint="Use .map(), which is lazy for one.")
    if options.explode:
        item_type(function)
    caller, rows = lazy_rows(function, source, constants)
    run, total = Run.within_current(function.session), len(source) if isinstance(source, Sized) else None
    if sys.stdout is not None and not sys.stdout.closed and sys.stdout.isatty():
        # No bar, because drawing it again would erase what the reader has printed meanwhile.
        total = 0
    _open_streams.add(results := _results(contextvars.copy_context(), run, caller, rows, options, total))
    return results


@atexit.register
def _close_streams() -> None:
    """Before their sessions close, and while a thread can still be started to commit their answers."""
    for stream in list(_open_streams):
        # Another thread may be reading it.
        with suppress(ValueError):
            stream.close()


def _results(
    context: contextvars.Context, run: Run, caller: Caller, rows: Iterable[Any], options: MapOptions, total: int | None
) -> Generator[Any, None, None]:
    run.thread, keys = threading.get_ident(), _KeysInWindow(key_prefix(run))
    # Whoever reads the results draws the job's events.
    run.cell.serve()
    try:
        rolling = context.run(Rolling, run, caller, options, keys, total)
        with rolling.under_way():
            job = _OpenJob(rolling, keys)
            try:
                job.start(context, rows)
                yield from _in_order(rolling, job)
            finally:
                job.cancel()
    finally:
        run.end()


def _in_order(rolling: Rolling, job: _OpenJob) -> Iterator[Any]:
    position = 0
    while (outcome := job.next_outcome()) is not None:
        result, error = outcome
        if error is not None and (error is job.stopped_by or isinstance(error, SharedCallError)):
            # The calls under way are paid for, so they may end.
            deque(iter(job.next_outcome, None), maxlen=0)
            break
        if error is not None and rolling.options.errors == "raise":
            job.cancel()
            rolling.end(error)
            failure = rolling.error(f"the row at position {position} failed", error, 'errors="keep" goes past it.')
            failure.errors = {position: error}
            raise failure
        if error is None and rolling.options.explode:
            yield from items_of(result, is_rated=rolling.options.confidence)
        else:
            yield result if error is None else error
        position += 1
    if job.stopped_by is None and job.raised is not None:
        raise job.raised
    if (stopped_by := rolling.end(job.stopped_by)) is not None:
        # As it is, so that each job that it passes on its way out stops too.
        is_passed_on = stopped_by.is_runaway and rolling.run.context.row is not None
        raise stopped_by if is_passed_on else rolling.error(f"stopped after {position:,} rows", stopped_by)


class _KeysInWindow(RollingKeys):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self.in_window: dict[int, str] = {}

    def __getitem__(self, position: int) -> str:
        return self.in_window[position]


class _OpenJob(Job):
    """A thread feeds it, so that waiting for the next row never holds back a result. It is its own sink."""

    def __init__(self, rolling: Rolling, keys: _KeysInWindow) -> None:
        storing = rolling.storing
        super().__init__(
            rolling.run,
            rolling.work,
            (),
            keys,
            self,
            progress=rolling.progress,
            allotment=storing.allotment,
            is_afresh=storing.is_afresh,
            positions=range(sys.maxsize),
        )
        self.raised: BaseException | None = None
        """By the input, or by a row in a way that is no failure of its own."""
        self._rolling, self._in_window = rolling, keys.in_window
        self._room = threading.Semaphore(_ROWS_AHEAD_A_WORKER * rolling.options.concurrency)
        self._arrived: deque[tuple[int, Any]] = deque()
        self._idle: deque[Future[None]] = deque()
        self._outcomes: deque[Outcome] = deque()
        self._news: Future[None] = Future()
        self._has_all_rows = self._is_ending = self._has_ended = False
        self._put_up_to = 0

    def start(self, context: contextvars.Context, rows: Iterable[Any]) -> None:
        for work in (self._work_off, lambda: self._feed(rows)):
            threading.Thread(target=context.copy().run, args=(work,), name="kedi-stream", daemon=True).start()

    def next_outcome(self) -> Outcome | None:
        """`None` when there are no more."""
        run = self._run
        if not run.cell.is_open and (cell := entered_cell()) is not None:
            # A later cell of the notebook reads on.
            run.context = run.context._replace(cell=cell)
        run.cell.serve()
        while True:
            with self._lock:
                if self._outcomes:
                    self._room.release()
                    return self._outcomes.popleft()
                if self._has_ended:
                    return None
                self._news = news = Future[None]()
            run.cell.wait(news)

    def cancel(self) -> None:
        self._run.tasks.cancel()
        self._room.release()
        with self._lock:
            self._wake(len(self._idle))

    def put(self, position: int, result: Any, error: KediExecutionError | None) -> None:
        # A job that stops leaves gaps, and what follows one would be taken for another row's result.
        if position == self._put_up_to:
            if error is not None:
                self._rolling.note_failure(position, error)
            del self._in_window[position]
            self._put_up_to += 1
            self._outcomes.append((result, error))
            self._tell_the_reader()

    def _feed(self, rows: Iterable[Any]) -> None:
        position = 0
        try:
            self._room.acquire()
            for row in rows:
                self._in_window[position] = self._rolling.keys.add(row)
                with self._lock:
                    self._arrived.append((position, row))
                    self._wake(1)
                position += 1
                self._room.acquire()
                if self._run.tasks.stopped is not None:
                    return
        except BaseException as error:
            if "thread" in str(error):
                error.add_note(_ON_A_THREAD)
            self.raised = error
        with self._lock:
            self.count, self._has_all_rows = position, True
            self._wake(len(self._idle))

    def _work_off(self) -> None:
        try:
            self.perform(self._rolling.options.concurrency)
        except BaseException as error:
            self.raised = error
        with self._lock:
            self._has_ended = True
            self._tell_the_reader()

    def _take_rows(self) -> None:
        try:
            super()._take_rows()
        finally:
            with self._lock:
                # It may have left a gap, as when closing the session cancels its row, and no result can follow one.
                self._is_ending = True
                self._wake(len(self._idle))

    def _next_row(self) -> tuple[int, Any] | None:
        while True:
            with self._lock:
                is_stopped = self.stopped_by is not None or self._run.tasks.stopped is not None or self.parked
                if is_stopped or self._is_ending or (self._has_all_rows and not self._arrived):
                    return None
                if self._arrived:
                    self._under_way += 1
                    return self._arrived.popleft()
                self._idle.append(woken := Future[None]())
            wait_for(woken)

    def _wake(self, workers: int) -> None:
        for _ in range(min(workers, len(self._idle))):
            self._idle.pop().set_result(None)

    def _tell_the_reader(self) -> None:
        if not self._news.done():
            self._news.set_result(None)
