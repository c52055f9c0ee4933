"""A job whose calls are known only round by round. It has one store, one pace and one progress bar for them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import KediExecutionError, wrong_type
from kedi_lang.model.watching import watched
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.types.checks import describe
from kedi_lang.tables.errors import BatchError, batch_error
from kedi_lang.tables.inputs import Caller
from kedi_lang.tables.job import Job
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.mapping import key_prefix
from kedi_lang.tables.preparing import prepare
from kedi_lang.tables.progress import JobProgress
from kedi_lang.tables.storing import Storing
from kedi_lang.tables.survey import is_plain_row

T = TypeVar("T")
Place = tuple[int, int]
"""The positions of the two rows that a call is about, or of the first and last of its rows."""


class Rounds:
    def __init__(
        self, run: Run, caller: Caller, options: MapOptions, items: Iterable[Any], unit: str, *, is_judge: bool
    ) -> None:
        """`items` are all the rows, by which the store knows this job again. Their keys come first."""
        function, items = caller.function, list(items)
        self._run, self._caller, self._options, self._unit, self._is_judge = run, caller, options, unit, is_judge
        survey = prepare(run, caller, options)
        self._may_use_fibers = run.context.row is None and survey.is_plain and survey.asks_a_model
        self._may_use_fibers = self._may_use_fibers and all(is_plain_row(row, run.session) for row in zip(items))
        self.keys = RowKeys(zip(items), key_prefix(run))
        self._storing = Storing(run, caller, self.keys, survey.digest, options, part=None, may_repeat=False)
        self.progress = JobProgress(run, function.__name__, 0, unit)
        self.errors: dict[Place, KediExecutionError] = {}
        self.stopped_by: KediExecutionError | None = None
        self._failures: dict[str, str] = {}

    @watched("job", lambda self, *_: self.progress.label)
    def perform(self, calls: int, plan: Callable[[], T]) -> T:
        """`plan` asks in rounds, about `calls` times. After a failure it gives what it has, which is raised."""
        self.progress.total, is_interrupted = calls, True
        try:
            with self.progress:
                result = plan()
                if self.stopped_by is None and not self.errors:
                    self.progress.total = self.progress.done
            unwritten = self._storing.end(self._failures, is_stopped=self.stopped_by is not None)
            self.stopped_by, is_interrupted = self.stopped_by or unwritten, False
        finally:
            self._storing.close(is_interrupted=is_interrupted)
        if self.stopped_by is not None and self.stopped_by.is_runaway and self._run.context.row is not None:
            raise self.stopped_by
        if self.stopped_by is not None or self.errors:
            raise self._error(result)
        return result

    def ask(self, rows: Sequence[tuple[Any, ...]], places: Sequence[Place]) -> list[Any]:
        """The results of calls that run in parallel, with `None` for one that failed or was not made."""
        self._round, self._places, self._results = self.keys.extend(rows), places, [None] * len(rows)
        self.progress.total = max(self.progress.total or 0, self.progress.done + len(rows))
        job = Job(
            self._run,
            self._verdict if self._is_judge else self._caller,
            rows,
            self.keys,
            self,
            progress=self.progress,
            allotment=self._storing.allotment,
            is_afresh=self._storing.is_afresh,
            excuses=self._storing.has_failed_before,
            positions=self._round,
        )
        job.perform(self._options.concurrency, in_fibers=self._may_use_fibers)
        self.stopped_by = self.stopped_by or job.stopped_by
        return self._results

    def put(self, position: int, result: Any, error: KediExecutionError | None) -> None:
        self._results[at := position - self._round.start] = result
        if error is not None and not isinstance(error, SharedCallError):
            self.errors[self._places[at]], self._failures[self.keys[position]] = error, error.cause_name

    def _verdict(self, row: tuple[Any, ...]) -> bool:
        if (verdict := self._caller(row)) not in (True, False):
            message = f"{self._caller.function.__name__} must give True or False, and gave {describe(verdict)}"
            hint = "Capture a bool, and return it with = `name`."
            raise wrong_type(message, hint)
        return bool(verdict)

    def _error(self, so_far: Any) -> BatchError:
        done, total, unit = self.progress.done - self.progress.failed, self.progress.total, self._unit
        if isinstance(cause := self.stopped_by, SharedCallError) or not self.errors:
            assert cause is not None
            summary = f"stopped with {done:,} of {total:,} {unit} done"
        else:
            place, cause = next(iter(self.errors.items()))
            rows = f"{place[0]} {'and' if self._is_judge else 'to'} {place[1]}"
            summary = f"{len(self.errors):,} of {self.progress.done:,} {unit} failed"
            summary += f"{', so the job stopped' * (self.stopped_by is not None)}. The first, of the rows at {rows}"
        is_kept = self._storing.is_kept and self._options.resume
        advice = f"Running again pays for {f'only the {unit} that are not done' if is_kept else f'all {unit}'}."
        return batch_error(summary, cause, advice, so_far, self.errors)
