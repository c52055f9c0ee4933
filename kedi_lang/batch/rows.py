"""Runs independent rows, keeps their results and errors, and stops when going on would be in vain."""

from __future__ import annotations

import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from kedi_lang.agents.history import ConversationState
from kedi_lang.batch.errors import is_empty_cell
from kedi_lang.batch.workers import work_in_parallel
from kedi_lang.calls.cassette import Samples
from kedi_lang.calls.errors import SharedCallError
from kedi_lang.calls.events import Progress
from kedi_lang.calls.fibers import give_way
from kedi_lang.calls.ledger import Ledger
from kedi_lang.calls.usage import dollars
from kedi_lang.errors import KediExecutionError
from kedi_lang.runtime.failures import as_execution_error
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.run import Run, RunCancelled

ROWS_THAT_MAY_FAIL_ALIKE = 20
_SECONDS_BETWEEN_REPORTS = 0.1
_PLAIN_CELLS = frozenset({str, int, float})
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def _described(row: Any) -> str:
    is_plain = type(row) is tuple and _PLAIN_CELLS.issuperset(map(type, row))
    return repr([row]) if is_plain else render([row])


class RowJob:
    """`work(row)` for each row, in a child of `run` with its own history and sample numbers."""

    def __init__(
        self,
        run: Run,
        work: Callable[[Any], Any],
        rows: Iterable[Any],
        count: int,
        *,
        label: str,
        key_prefix: str = "",
        stops_on_alike_failures: bool = True,
        overlooks_gaps: bool = False,
        in_fibers: bool = False,
    ) -> None:
        self.count = count
        self.results: list[Any] = [None] * count
        self.errors: dict[int, KediExecutionError] = {}
        self.has_run = bytearray(count)
        self.stopped_by: KediExecutionError | None = None
        """The failure that ended the job early."""
        self.ledger = Ledger()
        self._run, self._work, self._label, self._rows = run, work, label, enumerate(rows)
        self._prefix = (f"{run.samples.row}/" if run.samples and run.samples.row else "") + key_prefix
        self._stops_on_alike_failures = stops_on_alike_failures and count > ROWS_THAT_MAY_FAIL_ALIKE
        self._first_failures: list[object] = []
        self._failed_up_to, self._overlooks_gaps = 0, overlooks_gaps
        self._ranks: dict[str, int] = {}
        self._lock = threading.Lock()
        self._done, self._in_fibers = 0, in_fibers
        self._next_report = 0.0
        run.tallies += (self.ledger.add,)

    def perform(self, concurrency: int) -> None:
        """Returns when every row has run or the job has stopped. An interrupt cancels the rows and is raised."""
        if not self.count:
            return
        try:
            self._report()
            work_in_parallel(self._run, self._take_rows, min(concurrency, self.count), in_fibers=self._in_fibers)
        except BaseException:
            self._run.cancel()
            raise
        finally:
            self._report(finished=True)
        if self._run.stopped is not None and self.stopped_by is None:
            raise self._run.stopped
        if self._done < self.count and self.stopped_by is None:
            message = f"the session was closed with {self._done:,} of {self.count:,} rows done"
            raise KediExecutionError(message, hint="Run the job again in an open one; it pays only for the others.")

    def covers(self, row_key: str) -> bool:
        """Whether a journal entry made for `row_key` belongs to one of this job's rows."""
        digest, _, rank = row_key.removeprefix(self._prefix).partition("/")[0].partition(":")
        return re.fullmatch(r"[0-9]{1,18}", rank) is not None and int(rank) < self._ranks.get(digest, 0)

    def _take_rows(self) -> None:
        with suppress(RunCancelled):
            while (taken := self._next_row()) is not None:
                self._run_row(*taken)

    def _next_row(self) -> tuple[int, Any, str] | None:
        with self._lock:
            if self.stopped_by is not None or self._run.stopped is not None or not (found := next(self._rows, None)):
                return None
            # A row is known by its values, so its answers are found again after filtering and sorting.
            text = _ADDRESS.sub("", _described(found[1]))
            digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
            rank = self._ranks.get(digest, 0)
            self._ranks[digest] = rank + 1
            return *found, f"{self._prefix}{digest}:{rank}"

    def _run_row(self, position: int, row: Any, key: str) -> None:
        run = Run(self._run.session, self._run)
        run.row = run.samples = Samples(key)
        run.conversation = ConversationState()
        try:
            self.results[position] = run.perform(self._work, row)
        except Exception as error:
            self._note_failure(position, as_execution_error(error).with_traceback(None))
        self.has_run[position] = True
        with self._lock:
            self._done += 1
            if time.monotonic() >= self._next_report:
                self._report()
        if not run.calls_reached:
            give_way()

    def _note_failure(self, position: int, error: KediExecutionError) -> None:
        with self._lock:
            self.errors[position] = error
            is_runaway = self._run.row is not None and error.is_runaway
            is_shared = is_runaway or isinstance(error, SharedCallError)
            if self.stopped_by is not None or not (is_shared or self._first_rows_fail_alike()):
                return
            self.stopped_by = error
        if is_runaway or (isinstance(error, SharedCallError) and error.cancels_sent_calls):
            self._run.cancel()

    def _first_rows_fail_alike(self) -> bool:
        # By position, not by arrival: rows that fail before any call are always the first to arrive.
        kinds = self._first_failures
        while len(kinds) < ROWS_THAT_MAY_FAIL_ALIKE and (error := self.errors.get(self._failed_up_to)):
            self._failed_up_to += 1
            if not (self._overlooks_gaps and is_empty_cell(error)):
                kinds.append((error.cause_name, *error.frames[-1:]))
        return self._stops_on_alike_failures and len(kinds) == ROWS_THAT_MAY_FAIL_ALIKE and len(set(kinds)) == 1

    def _report(self, *, finished: bool = False) -> None:
        self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        if self._run.row is None:
            cost = self.ledger.report().cost
            details = [f"{len(self.errors):,} failed"] * bool(self.errors) + ([dollars(cost)] if cost else [])
            self._run.cell.emit(Progress(self._label, self._done, self.count, "rows", ", ".join(details), finished))
