"""A job's dealings with the answer store: opening it, counting passes, and what is written when the job ends."""

from __future__ import annotations

import os
import uuid
from collections import Counter
from concurrent.futures import Future
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

from kedi_lang.adapters.servers import Servers
from kedi_lang.calls.allotment import Allotment
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import Caution, Notice
from kedi_lang.model.identity import digest
from kedi_lang.reports.figures import counted
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.run import Run
from kedi_lang.store import records
from kedi_lang.store.database import store_path
from kedi_lang.store.errors import StoreError
from kedi_lang.store.job_answers import JobAnswers, JobFacts
from kedi_lang.store.rolling_answers import RollingAnswers
from kedi_lang.tables.inputs import Caller
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.survey import Survey

_SECONDS_AFTER_AN_INTERRUPT = 0.2
_NEW_PASS = "This job repeats a finished one, so it got another set of answers. To reuse a set, keep it in a variable."
_NO_PASSES = "With a cassette, a repeated job gets the same answers again. For several sets, repeat the rows."


class Part(NamedTuple):
    """One partition of a Dask job."""

    number: int
    of: int
    attempt: str


class Storing:
    """Gives `run` the store, unless it is off, a cassette is replaying, or an outer job has done so."""

    def __init__(
        self,
        run: Run,
        caller: Caller,
        keys: RowKeys,
        program: str,
        options: MapOptions,
        *,
        part: Part | None,
        may_repeat: bool,
        is_rolling: bool = False,
    ) -> None:
        """`is_rolling` is for a job whose memory must not grow with its rows."""
        function, choice = caller.function, run.configured().cassette_choice()
        constants = Survey(caller.constants.items(), run.session).digest
        resume, manner = options.resume, (options.confidence, options.unique, options.agreement, options.batch)
        self._run, self._keys, self._part, self._resume = run, keys, part, resume
        self._same_job = function.__name__, digest(function.workings().text), constants, keys.in_order(), manner
        self._counts_passes = may_repeat and choice is None and part is None
        self._as_recorded = (self._same_job, function) if may_repeat and choice and not run.context.row else None
        self._failed_before: Future[dict[str, str]] | None = None
        self.answers: JobAnswers | None = None
        self.is_afresh = not resume or (choice is not None and choice.mode == "refresh")
        self.is_kept = bool(choice or run.context.store or store_path())
        # A partition cannot know the others' rows, and only the store can settle their claims.
        self.allotment = Allotment((lambda row: True) if part and choice else keys.has)
        if run.context.store is not None:
            self.allotment = run.samples.allotment
            run.context.store.flush()
            if self._counts_passes and (repeats := run.samples.repeats[self._same_job]):
                keys.prefix += f"pass {repeats}/"
        elif (path := store_path()) is not None and (choice is None or choice.mode != "replay"):
            facts = JobFacts(
                function.__name__,
                digest(f"{function.__name__} {constants} {keys.in_any_order()}"),
                part.attempt if part else new_attempt(),
                program,
                len(keys),
                part=part.number if part else None,
            )
            earlier = (
                run.cell.passes.earlier(self._same_job, is_afresh=not resume) if self._counts_passes else Counter()
            )
            worker = run.session.engine.store_worker(path)
            if is_rolling:
                self.answers = RollingAnswers(worker, facts, Servers().of, keys.has)
            else:
                self.answers = JobAnswers(worker, facts, earlier, Servers().of)
            run.context = run.context._replace(store=self.answers)

    def has_failed_before(self, key: str, error: KediExecutionError) -> bool:
        if self.answers is None or not os.path.exists(self.answers.worker.path):
            return False
        read = partial(records.failed_rows, procedure=self.answers.facts.procedure)
        self._failed_before = known = self._failed_before or self.answers.worker.submit(read)
        self._run.cell.wait(known)
        return known.exception() is None and known.result().get(key) == error.cause_name

    def end(self, failures: dict[str, str], *, is_stopped: bool) -> StoreError | None:
        """`failures` names the error of each failed row. Gives the store's failure, if it had one."""
        answers, is_finished = self.answers, not (failures or is_stopped)
        if is_finished and self._as_recorded and self._run.cell.passes.repeats(self._as_recorded):
            self._run.cell.emit(Caution(_NO_PASSES))
        if answers is None:
            if is_finished and self._counts_passes:
                self._run.samples.repeats[self._same_job] += 1
            return None
        answers.flush()
        if failures or answers.worker.is_open:
            self._run.cell.wait(written := answers.worker.submit(partial(self._write_end, failures, is_stopped)))
            # Failed rows are noted for the next job's sake alone.
            if is_finished and answers.has_open_answers and isinstance(error := written.exception(), StoreError):
                answers.failure = answers.failure or error
        is_finished &= answers.failure is None
        if self._resume and answers.earlier_passes and any(map(answers.earlier_passes.get, answers.asked)):
            self._run.cell.emit(Notice(_NEW_PASS))
        if is_finished and self._counts_passes:
            self._run.cell.passes.finish(
                self._same_job, answers.asked, answers.earlier_passes, is_afresh=not self._resume
            )
        if skipped := answers.skipped_tools.total():
            text = f"Skipped {counted(skipped, 'tool call')} that an earlier run of these rows had made."
            text += " To make them again, use resume=False."
            self._run.cell.emit(Caution(text) if answers.skipped_tools[True] else Notice(text))
        return answers.failure

    def close(self, *, is_interrupted: bool) -> None:
        if self.answers is not None:
            self.answers.close()
            self.answers.worker.join(_SECONDS_AFTER_AN_INTERRUPT if is_interrupted else None)

    def _write_end(self, failures: dict[str, str], is_stopped: bool, connection: Connection) -> None:
        assert self.answers is not None
        facts, part = self.answers.facts, self._part
        if not (failures or is_stopped or self.answers.failure) and (self.answers.has_open_answers or part):
            records.finish(connection, facts.attempt, facts.part, part.of if part else 1)
        known = () if is_stopped else records.failed_rows(connection, facts.procedure)
        if (mended := [key for key in known if self._keys.has(key) and key not in failures]) or failures:
            records.note_failed_rows(connection, facts.procedure, failures, mended)


def new_attempt() -> str:
    return uuid.uuid4().hex[:16]
