"""Runs independent rows from a source, gives their outcomes to a sink in order, and stops when going on is in vain."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol

from kedi_lang.agents.history import ConversationState
from kedi_lang.calls.allotment import Allotment
from kedi_lang.calls.samples import Samples
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.parked import Parked
from kedi_lang.model.watching import watch, watched, watchers
from kedi_lang.runtime.failures import as_execution_error
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.store.errors import CassetteMissError
from kedi_lang.system.fibers import give_way, wait_for
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.progress import JobProgress
from kedi_lang.tables.trial import Trial
from kedi_lang.tables.workers import work_in_parallel

# How far rows may run ahead of the oldest one that is still under way.
_WINDOW = 50_000


class RowSource(Protocol):
    def __iter__(self) -> Iterator[Any]: ...

    def __getitem__(self, position: int, /) -> Any:
        """Only for the few rows that a trial probes."""


class Sink(Protocol):
    def put(self, position: int, result: Any, error: KediExecutionError | None) -> None:
        """Called in the rows' order. A job that stops leaves out the rows that did not end."""


class Collected:
    """The sink that keeps everything in memory."""

    def __init__(self, count: int) -> None:
        self.results: list[Any] = [None] * count
        self.errors: dict[int, KediExecutionError] = {}
        self.has_ended = bytearray(count)

    def put(self, position: int, result: Any, error: KediExecutionError | None) -> None:
        self.results[position], self.has_ended[position] = result, True
        if error is not None:
            self.errors[position] = error
        elif self.errors:
            self.errors.pop(position, None)

    def untried(self) -> list[int]:
        return [position for position, has_ended in enumerate(self.has_ended) if not has_ended]


class Job:
    """`work(row)` for each row, in a child of `run` with its own history and sample numbers."""

    def __init__(
        self,
        run: Run,
        work: Callable[[Any], Any],
        source: RowSource,
        keys: RowKeys,
        sink: Sink,
        *,
        progress: JobProgress,
        allotment: Allotment,
        is_afresh: bool = False,
        excuses: Callable[[str, KediExecutionError], bool] | None = None,
        positions: Sequence[int] | None = None,
    ) -> None:
        """With `excuses`, which is given a row's key and error, the job stops if all other rows fail alike.

        With `positions`, `source` holds only those rows of the table that `keys` and `sink` are for.
        """
        self._positions = range(len(keys)) if positions is None else positions
        self.count, self.done, self.failed = len(self._positions), 0, 0
        self.stopped_by: KediExecutionError | None = None
        """The failure that ended the job early."""
        self.parked: list[int] = []
        """The positions of the rows that wait for a batch. The sink has not heard of them."""
        self._run, self._work, self._source, self._keys, self._sink = run, work, source, keys, sink
        self._progress, self._allotment, self._excuses = progress, allotment, excuses
        self._is_afresh = is_afresh or run.samples.is_afresh
        self._trial = Trial(self.count if excuses else 0)
        self._first_failure: tuple[int, KediExecutionError] | None = None
        self._rows, self._read, self._delivered, self._under_way = iter(source), 0, 0, 0
        self._undelivered: dict[int, tuple[Any, KediExecutionError | None] | None] = {}
        self._row_ended: Future[None] | None = None
        self._is_over = False
        self._lock = threading.Lock()

    @watched("job", lambda self, *_, **__: self._progress.label)
    def perform(self, concurrency: int, *, in_fibers: bool = False) -> None:
        """Returns when every row has run or the job has stopped. An interrupt cancels the rows and is raised."""
        if not self.count:
            return
        tasks = self._run.tasks
        try:
            work_in_parallel(self._run, self._take_rows, min(concurrency, self.count), in_fibers=in_fibers)
        except BaseException:
            tasks.cancel()
            raise
        finally:
            self._deliver_the_rest()
        if tasks.stopped is not None and self.stopped_by is None:
            raise tasks.stopped
        if self._failed_alike() and self._first_failure is not None:
            self.stopped_by = self._first_failure[1]
        if self.parked and self.stopped_by is None and self._run.context.row is not None:
            raise Parked
        if self.done + len(self.parked) < self.count and self.stopped_by is None:
            of_all = f" of {self.count:,}" * (self.count < sys.maxsize)
            message = f"the session was closed with {self.done:,}{of_all} rows done"
            raise KediExecutionError(message, hint="Run the job again in an open one; it pays only for the others.")

    def _failed_alike(self) -> bool:
        # A recording that stopped so holds no more rows, and its replay ends at a miss.
        if isinstance(self.stopped_by, CassetteMissError):
            return self._trial.has_only_failures
        return self.stopped_by is None and self._trial.is_probing and self.done < self.count

    def _take_rows(self) -> None:
        with suppress(RunCancelled):
            while (taken := self._next_row()) is not None:
                try:
                    self._run_row(*taken)
                finally:
                    self._let_go()

    def _next_row(self) -> tuple[int, Any] | None:
        while True:
            with self._lock:
                if self.stopped_by is not None or self._run.tasks.stopped is not None or self._read == self.count:
                    return None
                if (taken := self._probe() if self._trial.is_probing else self._read_on()) is not None:
                    self._under_way += 1
                    return taken
                if not self._under_way:
                    return None
                self._row_ended = row_ended = self._row_ended or Future()
            wait_for(row_ended)

    def _probe(self) -> tuple[int, Any] | None:
        position = self._trial.next_probe(self._read)
        return None if position is None else (position, self._source[position])

    def _read_on(self) -> tuple[int, Any] | None:
        while self._read < min(self.count, self._delivered + _WINDOW):
            position, row, self._read = self._read, next(self._rows), self._read + 1
            if position not in self._trial.probed:
                return position, row
        return None

    def _let_go(self) -> None:
        with self._lock:
            self._under_way -= 1
            row_ended, self._row_ended = self._row_ended, None
        if row_ended is not None:
            row_ended.set_result(None)

    def _run_row(self, position: int, row: Any) -> None:
        run, calls, in_table = Run(self._run.session, self._run), list[CallRecord](), self._positions[position]
        samples = Samples(self._keys[in_table], self._allotment, self._is_afresh, in_table)
        context = run.context.told(calls.append) if self._trial.is_open else run.context
        run.context = context.for_row(samples, ConversationState())
        try:
            result = watch("row", in_table, run.perform, self._work, row) if watchers else run.perform(self._work, row)
            error = None
        except Parked:
            with self._lock:
                self.parked.append(in_table)
                self._trial.note(position, None, is_excused=False)
                self._deliver(position, None)
            return
        except Exception as raised:
            result, error = None, as_execution_error(raised).with_traceback(None)
        # What a cassette replays costs nothing, and must go as far as its recording went.
        is_replayed = error is not None and any(call.provenance == "cassette" for call in calls)
        is_excused = bool(
            error and self._trial.is_open and (is_replayed or (self._excuses and self._excuses(samples.row, error)))
        )
        with self._lock:
            cancels = self._note(position, error, is_excused)
            self._deliver(position, (result, error))
        if cancels:
            self._run.tasks.cancel()
        if not run.tasks.calls_reached:
            give_way()

    def _note(self, position: int, error: KediExecutionError | None, is_excused: bool) -> bool:
        """Says whether the other rows are to be cancelled."""
        self.done += 1
        self._progress.advance(failed=error is not None)
        if error is not None:
            self.failed += 1
            is_runaway = self._run.context.row is not None and error.is_runaway
            if is_runaway or isinstance(error, SharedCallError):
                is_first, self.stopped_by = self.stopped_by is None, self.stopped_by or error
                return is_first and (is_runaway or getattr(error, "cancels_sent_calls", False))
            if self._first_failure is None or position < self._first_failure[0]:
                self._first_failure = position, error
        self._trial.note(position, error, is_excused=is_excused)
        return False

    def _deliver(self, position: int, outcome: tuple[Any, KediExecutionError | None] | None) -> None:
        self._undelivered[position] = outcome
        while not self._is_over and self._delivered in self._undelivered:
            self._put(self._delivered)
            self._delivered += 1

    def _deliver_the_rest(self) -> None:
        """After an interrupt some rows are still ending, and the sink hears no more of them."""
        with self._lock:
            self._is_over = True
            for position in sorted(self._undelivered):
                self._put(position)

    def _put(self, position: int) -> None:
        if (outcome := self._undelivered.pop(position)) is not None:
            self._sink.put(self._positions[position], *outcome)
