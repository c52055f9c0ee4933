"""`batch=True`: runs the rows until each waits for a model, sends what they ask in batches, and runs them again."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any

from kedi_lang.calls.batchable import UnbatchableError
from kedi_lang.calls.batched_row import BatchedRow
from kedi_lang.calls.dispatcher import Dispatcher
from kedi_lang.calls.remote_batch import RemoteBatch
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.parked import Parked
from kedi_lang.reports.figures import counted
from kedi_lang.runtime.run import CURRENT
from kedi_lang.store.job_answers import JobAnswers
from kedi_lang.tables.mapping import Plan, TableJob

_SECONDS_TO_TIDY_UP = 0.5
_IDS_SHOWN = 5


def in_batches(plan: Plan | None = None) -> Plan:
    """`plan`, with each of its rounds sent through the provider's batch API."""
    return partial(_follow, plan or TableJob.ask)


def _follow(plan: Plan, job: TableJob) -> object:
    context, choice = job.run.context, job.run.configured().cassette_choice()
    if context.batch is not None or (choice is not None and choice.mode == "replay"):
        return plan(job)
    if context.row is not None:
        raise UnbatchableError("within a row of another job", "Give batch=True to the outermost .map")
    if job.storing.answers is None:
        raise UnbatchableError("while KEDI_STORE is off, since the store keeps the batches' ids", "Unset KEDI_STORE")
    rounds, is_interrupted = _Rounds(job, job.storing.answers), True
    job.rounds = rounds.run
    try:
        result, is_interrupted = plan(job), False
        return result
    finally:
        rounds.close(is_interrupted=is_interrupted)


class _Rounds:
    def __init__(self, job: TableJob, answers: JobAnswers) -> None:
        budgets = job.run.configured().budgets + job.run.context.budgets
        self._job, self._answers, self._loop = job, answers, job.run.session.engine.loop
        self._dispatcher = Dispatcher(
            answers.worker, job.keys.has, budgets, self._show, is_afresh=job.storing.is_afresh
        )
        self._rows: dict[int, BatchedRow] = {}
        """Those that are running or parked, by position."""

    def run(self, positions: Sequence[int] | None) -> None:
        job, rows = self._job, self._rows
        job.run_rows(positions, self._as_batched)
        while rows and job.stopped_by is None and self._see_through():
            self._answers.look_again()
            # Their calls are paid for, so stopping when many fail alike would save nothing.
            job.run_rows(sorted(at for at in rows if not rows[at].waiting_turns()), self._as_batched, has_trial=False)

    def close(self, *, is_interrupted: bool) -> None:
        dispatcher = self._dispatcher
        if out := dispatcher.under_way():
            # A notice would go with the progress bar.
            logging.getLogger("kedi").warning("%s", _going_on(out))
        self._answers.flush()
        may_resume = is_interrupted or self._job.stopped_by is not None
        closing = dispatcher.close(self._answers, may_resume=may_resume)
        try:
            closed = self._loop.submit(closing)
        except RuntimeError:
            # The session was closed. What is left in the store does no harm.
            return closing.close()
        wait([closed], _SECONDS_TO_TIDY_UP if is_interrupted else None)

    def _as_batched(self, work: Callable[[Any], Any], cells: Any) -> Any:
        run = CURRENT.get()
        assert run is not None and run.samples.position is not None
        position = run.samples.position
        row = self._rows.pop(position, None) or BatchedRow(self._dispatcher)
        run.context = run.context._replace(batch=row)
        row.start_round()
        try:
            result = work(cells)
            run.tasks.join(0)
        except (Exception, Parked) as error:
            # A bare `except` in the user's Python may have turned `Parked` into anything.
            failure = run.tasks.unwind(0, error)
            if isinstance(failure, SharedCallError) or not (row.is_parked or isinstance(failure, Parked)):
                raise failure from None
        else:
            if not (row.is_parked or row.obstacle):
                return result
        finally:
            row.end_round()
        if row.obstacle is not None:
            raise row.obstacle
        if row.has_strayed or not row.is_parked:
            raise UnbatchableError(
                "with a procedure that asks something else each time that it runs",
                "Give the time or random values that its prompts hold as columns of the table",
            )
        self._rows[position] = row
        raise Parked

    def _see_through(self) -> bool:
        """Says whether the job may go on."""
        job, turns = self._job, [turn for at in sorted(self._rows) for turn in self._rows[at].waiting_turns()]
        waiting = self._loop.submit(self._dispatcher.see_through(turns))
        try:
            job.run.cell.wait(waiting)
        finally:
            waiting.cancel()
            job.progress.wait_for(None)
        if waiting.cancelled():
            hint = "Run the job again in an open one; it waits for the same batches."
            raise KediExecutionError("the session was closed while the job waited for its batches", hint=hint)
        try:
            waiting.result()
        except SharedCallError as error:
            job.stopped_by = error.with_traceback(None)
        return job.stopped_by is None

    def _show(self, batches: Sequence[RemoteBatch]) -> None:
        done, size = sum(batch.done for batch in batches), sum(batch.stored.size for batch in batches)
        trouble = next((f"; {batch.trouble}" for batch in batches if batch.trouble), "")
        self._job.progress.wait_for(f"{_at_providers(batches)}: {done:,} of {size:,} requests done{trouble}")


def _at_providers(batches: Sequence[RemoteBatch]) -> str:
    providers = " and ".join(sorted({batch.api.provider for batch in batches}))
    return f"{counted(len(batches), 'batch', 'batches')} at {providers}"


def _going_on(batches: Sequence[RemoteBatch]) -> str:
    ids = [batch.stored.provider_id or "one that was being submitted" for batch in batches]
    listed = ", ".join(ids[:_IDS_SHOWN]) + ", ..." * (len(ids) > _IDS_SHOWN)
    goes, them = ("goes", "it") if len(batches) == 1 else ("go", "them")
    return (
        f"{_at_providers(batches)} {goes} on, and will be charged: {listed}. To pick {them} up, run the same .map "
        f"again, also after a restart. To stop {them}, cancel {them} in the provider's console."
    )
