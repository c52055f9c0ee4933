"""Runs a function over the rows of a file."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import KediError, KediExecutionError
from kedi_lang.model.events import Caution
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables.collapse import CollapseWatch
from kedi_lang.tables.errors import DONE_ROWS, BatchError, is_empty_cell
from kedi_lang.tables.files.arguments import CellCaller, columns_for, reader_for
from kedi_lang.tables.files.output import Output
from kedi_lang.tables.files.spool import Row, Spool
from kedi_lang.tables.files.table import Table
from kedi_lang.tables.inputs import Arguments, parameters_of
from kedi_lang.tables.job import Job
from kedi_lang.tables.outputs import Unassembled
from kedi_lang.tables.rolling import Rolling
from kedi_lang.tables.trial import ROWS_THAT_MAY_FAIL_ALIKE

_RESULTS_WATCHED = 1000
_NOT_WRITTEN = "No output was written."


class FileJob:
    def __init__(
        self, function: Mappable, table: Table, constants: Mapping[str, Any], options: MapOptions, limit: int | None
    ) -> None:
        """Fails if a column is missing."""
        self._function, self._table, self._options, self._limit = function, table, options, limit
        parameters = parameters_of(function)
        self._columns = columns_for(function, constants, table.columns, table.path)
        if not self._columns:
            hint = f"Its parameters are ({', '.join(parameters)}). Name a column after one that has no --NAME VALUE."
            raise KediError(f"no column of {table.path} is an argument of {function.__name__}", hint=hint)
        self._caller = CellCaller.of(function, list(self._columns), constants)
        self._readers = [reader_for(parameters[name]) for name in self._caller.names]
        self.added = ["confidence"] * options.confidence + ["source"] * (options.agreement is not None)
        """The columns that the options add to the results."""
        self.needs_all_rows = options.keyword_needing_all_rows is not None
        self.failed = 0
        self.first_failure: tuple[int, KediExecutionError] | None = None

    def estimate(self, sample: int) -> Any:
        function = self._function
        return function.jobs.estimate(function, self._whole(), self._caller.constants, self._options, sample)

    def fill(self, run: Run, output: Output) -> None:
        """Raises if the job stops before every row has run."""
        if self.needs_all_rows:
            self._fill_from_memory(output)
        else:
            self._fill_as_rows_end(run, output)

    def _fill_as_rows_end(self, run: Run, output: Output) -> None:
        spool, watch = Spool(self._cells(), self._arguments_of, run.session), CollapseWatch()
        run.context = run.context.told(watch.note)
        rolling = Rolling(run, self._caller, self._options, spool.keys, len(spool.keys))
        sink, storing = _Sink(self, rolling, output), rolling.storing

        def excuses(key: str, error: KediExecutionError) -> bool:
            return spool.has_whole_row if is_empty_cell(error) else storing.has_failed_before(key, error)

        job = Job(
            run,
            rolling.work,
            spool,
            spool.keys,
            sink,
            progress=rolling.progress,
            allotment=storing.allotment,
            is_afresh=storing.is_afresh,
            excuses=excuses,
        )
        with rolling.under_way():
            in_fibers = spool.is_plain and rolling.survey.is_plain and rolling.survey.asks_a_model
            job.perform(self._options.concurrency, in_fibers=in_fibers)
            stopped_by = rolling.end(job.stopped_by)
        if isinstance(stopped_by, SharedCallError):
            summary = f"stopped with {job.done - job.failed:,} of {job.count:,} rows done"
            raise rolling.error(summary, stopped_by, _NOT_WRITTEN)
        if stopped_by is not None:
            summary = f"stopped, because the first {ROWS_THAT_MAY_FAIL_ALIKE} rows failed alike"
            raise rolling.error(summary, stopped_by, _NOT_WRITTEN)
        if (warning := watch.warning(self._function.__name__, sink.sample)) is not None:
            run.cell.emit(Caution("In a sample, " * (job.count > _RESULTS_WATCHED) + warning))

    def _fill_from_memory(self, output: Output) -> None:
        function, options = self._function, replace(self._options, errors="keep")
        try:
            found: Unassembled = function.jobs.map(function, self._whole(), self._caller.constants, options)
        except BatchError as error:
            error.hint = (error.hint or "").replace(DONE_ROWS, _NOT_WRITTEN[:-1])
            raise
        for position, result in enumerate(found.results):
            self.note(position, error_of_row := found.errors.get(position))
            output.put(result, [found.added[name][position] for name in self.added], error_of_row)

    def note(self, position: int, error: KediExecutionError | None) -> None:
        if error is not None:
            self.failed, self.first_failure = self.failed + 1, self.first_failure or (position, error)

    def _whole(self) -> Arguments:
        return Arguments(self._caller, map(self._arguments_of, self._cells()))

    def _cells(self) -> Iterator[Row]:
        return islice(self._table.cells([self._columns[name] for name in self._caller.names]), self._limit)

    def _arguments_of(self, cells: Row) -> Row:
        return tuple([read(cell) for read, cell in zip(self._readers, cells, strict=True)])


class _Sink:
    def __init__(self, job: FileJob, rolling: Rolling, output: Output) -> None:
        self._job, self._rolling, self._output, count = job, rolling, output, len(rolling.keys)
        self._watched = set(random.Random(0).sample(range(count), min(count, _RESULTS_WATCHED)))
        self.sample: list[Any] = []

    def put(self, position: int, result: Any, error: KediExecutionError | None) -> None:
        added = []
        if self._rolling.options.confidence:
            result, *added = result or (None, None)
        if error is not None:
            self._rolling.note_failure(position, error)
            self._job.note(position, error)
        elif position in self._watched and result is not None:
            self.sample.append(result)
        self._output.put(result, added, error)
