"""`.map` in this process."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import Caution
from kedi_lang.model.watching import watched
from kedi_lang.runtime import latest
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables.collapse import CollapseWatch
from kedi_lang.tables.confidence import rated_row
from kedi_lang.tables.equal_rows import first_equals
from kedi_lang.tables.errors import DONE_ROWS, BatchError, RowNotRun, batch_error, is_empty_cell
from kedi_lang.tables.exploding import check_room_beside_items, exploded
from kedi_lang.tables.inputs import Rows
from kedi_lang.tables.job import Collected, Job
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.outputs import as_list, as_table, check_room_for, check_room_for_errors
from kedi_lang.tables.preparing import prepare
from kedi_lang.tables.progress import JobProgress
from kedi_lang.tables.storing import Part, Storing
from kedi_lang.tables.survey import is_plain_row
from kedi_lang.tables.trial import ROWS_THAT_MAY_FAIL_ALIKE

_RESUMES = f"{DONE_ROWS}, and running again pays only for the others."
_STARTS_OVER = f"{DONE_ROWS}. Running again pays for every row, because KEDI_STORE is off."
_HALF_AFRESH = (
    f"{DONE_ROWS}. With resume=False, running again pays for every row. Without it, the rows that were not tried "
    "keep their earlier answers."
)
_GOES_FURTHER = "It also goes past the rows that have failed before."


Plan: TypeAlias = Callable[["TableJob"], object]
"""Fills a job's `collected`, in as many rounds of `ask` as it likes."""
Around: TypeAlias = Callable[[Callable[[Any], Any], Any], Any]
"""Is given a row's work and its cells, and gives its result."""


def map_rows(
    function: Mappable, source: Any, constants: Mapping[str, Any], options: MapOptions, plan: Plan | None = None
) -> Any:
    run = Run.within_current(function.session)
    return run.perform(map_here, run, Rows(function, source, constants), options, None, plan)


def map_here(run: Run, rows: Rows, options: MapOptions, part: Part | None = None, plan: Plan | None = None) -> Any:
    check_room_for_results(rows.caller.function, rows.library, rows.source, options)
    watch, is_nested = CollapseWatch(), run.context.row is not None
    run.context = run.context.told(watch.note)
    mapping = TableJob(run, rows, options, part)
    try:
        mapping.perform(plan)
    finally:
        result = _assembled(rows, mapping.collected, options, mapping.columns)
        if not is_nested and part is None:
            latest.last_map = result
    stopped_by = mapping.stopped_by
    if stopped_by is None and not is_nested and part is None:
        _warn_if_collapsed(mapping, watch)
    if stopped_by is not None and stopped_by.is_runaway and is_nested:
        # As it is, so that each job that it passes on its way out stops too.
        raise stopped_by
    if stopped_by is not None or (mapping.collected.errors and options.errors == "raise"):
        raise mapping.error(result)
    return result


def check_room_for_results(function: Mappable, library: str | None, source: Any, options: MapOptions) -> None:
    """Fails if a column that the options add has a name that is taken."""
    if options.explode:
        check_room_beside_items(function, library, options)
    if options.errors == "keep" and library:
        check_room_for_errors(function.__signature__.return_annotation)
    if options.confidence and library:
        check_room_for("confidence", "confidence=True", function, source)


class TableJob:
    """A job that calls one function for rows that are all at hand, with the answer store."""

    def __init__(
        self,
        run: Run,
        rows: Rows,
        options: MapOptions,
        part: Part | None = None,
        sample: list[int] | None = None,
        *,
        may_repeat: bool = True,
        label: str | None = None,
    ) -> None:
        """With `sample`, the rows at those positions are the table, and the job never counts as finished."""
        self.run, self.options, self._is_sample, caller = run, options, sample is not None, rows.caller
        self.rows = rows if sample is None else rows.at(sample)
        self._survey = prepare(run, caller, options)
        prefix = key_prefix(run) + (f"{part.number}." if part and part.number else "")
        self.keys = RowKeys(rows, prefix)
        self.storing = Storing(
            run,
            caller,
            self.keys,
            self._survey.digest,
            options,
            part=part,
            may_repeat=may_repeat and sample is None,
        )
        self._keys_run = self.keys if sample is None else RowKeys(self.rows, prefix)
        # A sorted or joined table often starts with gaps, which cost nothing and foretell nothing.
        self._has_whole_row = any(all(cell is not None for cell in row) for row in self.rows)
        self.collected = Collected(len(self.rows))
        self.columns: dict[str, list[Any]] = {}
        """What a table of results gets beside them."""
        self.stopped_by: KediExecutionError | None = None
        self.progress = JobProgress(run, label or caller.function.__name__, len(self.rows))
        self.rounds: Callable[[Sequence[int] | None], None] | None = None
        """In place of `run_rows`, for rows that have to run more than once."""

    @watched("job", lambda self, *_: self.progress.label)
    def perform(self, plan: Plan | None = None) -> None:
        is_interrupted = True
        try:
            with self.progress:
                (plan or TableJob.ask)(self)
            failed = self.collected.errors.items()
            own = {
                self._keys_run[at]: error.cause_name for at, error in failed if not isinstance(error, SharedCallError)
            }
            unwritten = self.storing.end(own, is_stopped=self.stopped_by is not None or self._is_sample)
            self.stopped_by, is_interrupted = self.stopped_by or unwritten, False
        finally:
            self.storing.close(is_interrupted=is_interrupted)

    def ask(self, positions: Sequence[int] | None = None) -> bool:
        """Gets the results of all the rows, or of those. Says whether the job may go on."""
        if not self.options.unique:
            return self.run_round(positions)
        firsts, collected = self._first_equals, self.collected
        positions = range(len(self.rows)) if positions is None else positions
        try:
            return self.run_round(
                [one for one in dict.fromkeys(firsts[at] for at in positions) if not collected.has_ended[one]]
            )
        finally:
            for position in positions:
                if collected.has_ended[first := firsts[position]] and not collected.has_ended[position]:
                    collected.put(position, collected.results[first], error := collected.errors.get(first))
                    self.progress.advance(failed=error is not None)

    def run_round(self, positions: Sequence[int] | None) -> bool:
        (self.rounds or self.run_rows)(positions)
        return self.stopped_by is None

    def run_rows(
        self, positions: Sequence[int] | None, around: Around | None = None, *, has_trial: bool = True
    ) -> None:
        work = partial(rated_row, self.rows.caller) if self.options.confidence else self.rows.caller
        job = Job(
            self.run,
            work if around is None else partial(around, work),
            self.rows if positions is None else self.rows.at(positions),
            self._keys_run,
            self.collected,
            progress=self.progress,
            allotment=self.storing.allotment,
            is_afresh=self.storing.is_afresh,
            excuses=self._excuses if has_trial else None,
            positions=positions,
        )
        job.perform(self.options.concurrency, in_fibers=self._waits_for_models_alone)
        self.stopped_by = self.stopped_by or job.stopped_by

    def error(self, so_far: Any) -> BatchError:
        errors, count, stopped_by = self.collected.errors, len(self.rows), self.stopped_by
        position, cause = (None, stopped_by) if stopped_by else (first := min(errors), errors[first])
        advice = _STARTS_OVER if not self.storing.is_kept else _RESUMES if self.options.resume else _HALF_AFRESH
        if stopped_by is None:
            summary = f"{len(errors):,} of {count:,} rows failed. The first, at position {position}"
        elif isinstance(cause, SharedCallError):
            summary = f"stopped with {sum(self.collected.has_ended) - len(errors):,} of {count:,} rows done"
        else:
            summary = f"stopped, because the first {ROWS_THAT_MAY_FAIL_ALIKE} rows failed alike"
            advice += f" {_GOES_FURTHER}" * (self.storing.answers is not None)
        error = batch_error(summary, cause, advice, so_far, dict(sorted(errors.items())))
        error.untried = self.collected.untried()
        return error

    @cached_property
    def _first_equals(self) -> Sequence[int]:
        return first_equals(self.rows)

    @cached_property
    def _waits_for_models_alone(self) -> bool:
        """Such rows need no threads. The check is worth its time for a table, but not for each of its rows."""
        survey, session = self._survey, self.run.session
        if self.run.context.row is not None or not (survey.is_plain and survey.asks_a_model):
            return False
        return all(is_plain_row(row, session) for row in self.rows)

    def _excuses(self, key: str, error: KediExecutionError) -> bool:
        return self._has_whole_row if is_empty_cell(error) else self.storing.has_failed_before(key, error)


def key_prefix(run: Run) -> str:
    """What the keys of a job start with, if it runs within a row or a tool."""
    return f"{run.samples.row}/" if run.samples.row else ""


def _warn_if_collapsed(mapping: TableJob, watch: CollapseWatch) -> None:
    is_rated, results = mapping.options.confidence, mapping.collected.results
    values = [result.value if is_rated else result for result in results if result is not None]
    if (warning := watch.warning(mapping.rows.caller.function.__name__, values)) is not None:
        mapping.run.cell.emit(Caution(warning))


def _assembled(rows: Rows, collected: Collected, options: MapOptions, columns: Mapping[str, list[Any]]) -> Any:
    function, errors = rows.caller.function, None
    if options.errors == "keep":
        not_run = RowNotRun("the job stopped before this row", hint="Run the job again.")
        errors = dict.fromkeys(collected.untried(), not_run) | collected.errors
    if options.explode:
        return exploded(rows.library, rows.source, function, collected.results, errors, is_rated=options.confidence)
    if rows.library is None:
        return as_list(collected.results, errors)
    returns = function.__signature__.return_annotation
    results = collected.results
    if options.confidence:
        columns = {"confidence": [rated and rated.confidence for rated in results], **columns}
        results = [rated and rated.value for rated in results]
    return as_table(rows.library, rows.source, function.__name__, returns, results, errors, columns)
