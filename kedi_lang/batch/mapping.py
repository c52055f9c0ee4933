"""`.map` in this process."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kedi_lang import latest
from kedi_lang.batch.blocking import waits_for_models_alone
from kedi_lang.batch.errors import BatchError, blank_batch_error
from kedi_lang.batch.inputs import Rows
from kedi_lang.batch.journals import clear_finished, open_journal
from kedi_lang.batch.options import MapOptions
from kedi_lang.batch.outputs import as_list, as_table, check_room_for_errors
from kedi_lang.batch.rows import ROWS_THAT_MAY_FAIL_ALIKE, RowJob
from kedi_lang.calls.errors import SharedCallError
from kedi_lang.calls.throttle import Throttle
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run

_ADVICE = "The rows that are done are in kedi.last_map, and running again pays only for the others."


def map_rows(function: Mappable, source: Any, constants: Mapping[str, Any], **keywords: Any) -> Any:
    options = MapOptions(**keywords)
    if hasattr(source, "__dask_graph__"):
        from kedi_lang.batch.clusters import map_lazily

        return map_lazily(function, source, constants, options)
    run = Run.within_current(function.session)
    return run.perform(map_here, run, Rows(function, source, constants), options)


def map_here(run: Run, rows: Rows, options: MapOptions, partition: int | None = None) -> Any:
    function = rows.caller.function
    if options.errors == "keep" and rows.library:
        check_room_for_errors(function.__signature__.return_annotation)
    job = row_job(run, rows, rows, len(rows), options, partition)
    with journalled(run, function.__name__, options, partition) as owns_journal:
        try:
            job.perform(options.concurrency)
        finally:
            result = _assembled(rows, job, options)
            if run.row is None and partition is None:
                latest.last_map = result
        if owns_journal and run.journal and not job.errors and partition is None:
            clear_finished(run.journal, job)
    if job.stopped_by is not None and job.stopped_by.is_runaway and run.row is not None:
        # As it is, so that each job that it passes on its way out stops too.
        raise job.stopped_by
    if job.stopped_by is not None or (job.errors and options.errors == "raise"):
        raise batch_error(job, result)
    return result


def row_job(
    run: Run, rows: Rows, taken: Iterable[Any], count: int, options: MapOptions, partition: int | None = None
) -> RowJob:
    if run.row is None or run.throttle is None:
        # A `.map` inside a row shares the limits of the outer one, which would otherwise be multiplied.
        run.throttle = Throttle(options.concurrency, rpm=options.rpm, tpm=options.tpm)
    label, prefix = rows.caller.function.__name__, f"{partition}." if partition else ""
    # A sorted or joined table often starts with gaps, which cost nothing and foretell nothing.
    has_whole_row = any(all(cell is not None for cell in row) for row in taken)
    # The check is worth its time once for a table, but not once for each of its rows.
    in_fibers = run.row is None and waits_for_models_alone(rows.caller)
    return RowJob(
        run,
        rows.caller,
        taken,
        count,
        label=label,
        key_prefix=prefix,
        overlooks_gaps=has_whole_row,
        in_fibers=in_fibers,
    )


@contextmanager
def journalled(run: Run, name: str, options: MapOptions, partition: int | None = None) -> Iterator[bool]:
    """Gives the run a journal, and says so, unless it has an outer job's. A cassette gets one only to copy from."""
    journal = open_journal(name, resume=options.resume, partition=partition) if run.journal is None else None
    cassette = run.configured().cassette_choice()
    if journal is None or (cassette and not (cassette.mode == journal.mode == "auto" and os.path.exists(journal.path))):
        yield False
        return
    run.journal = journal
    try:
        yield True
    finally:
        journal.close()


def batch_error(job: RowJob, partial: Any) -> BatchError:
    errors = dict(sorted(job.errors.items()))
    position, cause = next(item for item in errors.items() if job.stopped_by in (None, item[1]))
    is_shared = isinstance(job.stopped_by, SharedCallError)
    succeeded = sum(job.has_run) - len(errors)
    if job.stopped_by is None:
        summary = f"{len(errors):,} of {job.count:,} rows failed. The first, at position {position}"
    elif is_shared:
        summary = f"stopped with {succeeded:,} of {job.count:,} rows done"
    else:
        summary = f"stopped, because the first {ROWS_THAT_MAY_FAIL_ALIKE} rows failed alike"
    message = f"{summary}: {cause.cause_name}: {cause.message}"
    error = blank_batch_error(type(cause) if is_shared else None, message)
    vars(error).update(vars(cause))
    error.message = message
    # The failure of a `.map` inside a row has the advice already.
    error.hint = f"{(cause.hint or '').removesuffix(_ADVICE).rstrip()} {_ADVICE}".lstrip()
    error.original, error.traced_depth = cause, sys.maxsize
    error.frames, error.partial, error.errors = list(cause.frames), partial, errors
    return error


def _assembled(rows: Rows, job: RowJob, options: MapOptions) -> Any:
    function = rows.caller.function
    # Copies, because after an interrupt some rows are still ending.
    results, errors = list(job.results), dict(job.errors) if options.errors == "keep" else None
    if rows.library is None:
        return as_list(results, errors)
    returns = function.__signature__.return_annotation
    return as_table(rows.library, rows.source, function.__name__, returns, results, errors)
