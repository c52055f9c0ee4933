"""Starts a model call on the background loop and keeps track of it until it is over."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from kedi_lang.agents.requests import request_for
from kedi_lang.agents.selection import settle
from kedi_lang.calls.adapter import Channel
from kedi_lang.calls.admission import changes_things, check_size
from kedi_lang.calls.context import CallContext
from kedi_lang.calls.errors import SharedCallError
from kedi_lang.calls.events import CallFinished, CallRecord, CallStarted
from kedi_lang.calls.path import perform
from kedi_lang.calls.request import Answer, CallKind, Hole, Request
from kedi_lang.calls.throttle import Throttle
from kedi_lang.runtime.configuration import Configuration, Scheduling
from kedi_lang.runtime.engine import LEDGER, Engine
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.hosting import CallHost, needs_host
from kedi_lang.runtime.promise import PendingCapture
from kedi_lang.runtime.run import CURRENT, Run, RunCancelled

if TYPE_CHECKING:
    from kedi_lang.agents.history import ConversationState
    from kedi_lang.calls.cassette import Take
    from kedi_lang.calls.loop import BackgroundLoop, Errand
    from kedi_lang.calls.schema import OutputSchema

PromptPart: TypeAlias = str | Hole | PendingCapture


class StartedCall:
    """One call, from its statement to its answer. Everything but pending substitutions is fixed when it is made."""

    answer: Answer
    """Set when the call has succeeded."""

    def __init__(
        self, run: Run, place: Place, request: Request, parts: list[PromptPart], host: CallHost | None
    ) -> None:
        self.record = CallRecord(place.frame, time.monotonic())
        self.is_awaited = False
        """Whether it must finish before the next statement starts."""
        self.outcome: Future[Answer] = Future()
        # A running future cannot be cancelled, so a dependent call that is cancelled leaves this one alone.
        self.outcome.set_running_or_notify_cancel()
        self._run, self._cell, self._place, self._depth = run, run.cell, place, run.depth
        self._number, run.calls_reached = run.calls_reached, run.calls_reached + 1
        self._request, self._parts, self._host = request, parts, host
        self._reason: BaseException | None = None
        self._unfinished: list[Take | None] = []
        """Whoever pops this finishes the call: the loop, or a thread that cancels it."""
        self._errand: Errand | None = None
        self._is_over = False

    def begin(self, loop: BackgroundLoop, context: CallContext, conversation: ConversationState | None) -> None:
        previous = conversation.queue(self.outcome) if conversation else None
        self._cell.emit(CallStarted(self.record))
        self._unfinished.append(context.take)
        self._errand = loop.start(self._carry_out(context, conversation, previous), self._note_end)
        self._run.started.append(self)

    def wait(self) -> Answer:
        if (failure := self.failure()) is not None:
            raise failure
        return self.answer

    def failure(self) -> BaseException | None:
        """Wait, and give the error that the call ended with."""
        if not self._is_over:
            self._cell.wait(self.outcome)
            self._is_over = True
        return self.record.error

    def lies_ahead(self) -> bool:
        """Whether this thread runs a tool of this call or of an earlier one. Waiting for it then could never end."""
        current = CURRENT.get()
        if current is None or not current.horizons:
            return False
        return any(run is self._run and self._number >= at for run, at in current.horizons)

    def has_succeeded(self) -> bool:
        return self.outcome.done() and self.outcome.exception() is None

    def cancel(self, reason: BaseException) -> None:
        self._reason = reason
        if (errand := self._errand) is not None:
            errand.cancel()
            self._finish(reason)

    async def _carry_out(
        self, context: CallContext, conversation: ConversationState | None, previous: Future[Answer] | None
    ) -> None:
        try:
            request = self._request
            if not request.parts:
                request = replace(request, parts=tuple([await _rendered(part) for part in self._parts]))
            if previous is not None:
                await asyncio.gather(asyncio.wrap_future(previous), return_exceptions=True)
            turns = conversation.lane(request) if conversation else []
            answer = await perform(replace(request, history=tuple(turns)) if conversation else request, context)
            if self._host is not None:
                self._host.check_finished()
            turns += answer.turn
        except Exception as error:
            failure = self._place.blame(error, self._depth)
            if isinstance(failure, SharedCallError):
                self._stop_others(failure)
            raise failure from None
        self.answer = answer

    def _stop_others(self, failure: SharedCallError) -> None:
        run = self._run
        run.stopped = run.stopped or failure
        for other in reversed([call for call in run.calls() if isinstance(call, StartedCall)]):
            is_sent = other.record.sent_at is not None
            same_model = (other._request.backend, other._request.model) == (self._request.backend, self._request.model)
            if other is not self and same_model and (failure.cancels_sent_calls or not is_sent):
                other.cancel(failure)

    def _note_end(self, task: asyncio.Task[None]) -> None:
        self._finish((self._reason or RunCancelled()) if task.cancelled() else task.exception())

    def _finish(self, error: BaseException | None) -> None:
        try:
            take = self._unfinished.pop()
        except IndexError:
            return
        self.record.finished_at, self.record.error = time.monotonic(), error
        try:
            if take is not None:
                take.release()
            if self._host is not None:
                self._host.close()
            for tally in (LEDGER.add, *self._run.tallies):
                tally(self.record)
            self._cell.emit(CallFinished(self.record))
        finally:
            if error is None:
                self.outcome.set_result(self.answer)
            else:
                self.outcome.set_exception(error)


def start_call(
    run: Run, place: Place, kind: CallKind, parts: list[PromptPart], output: OutputSchema | None
) -> StartedCall:
    """Start a call with the state in force."""
    if run.stopped is not None:
        raise run.stopped
    configuration = run.configured()
    scheduling = configuration.scheduling()
    state = settle(configuration.agent, run.agent.overlaid(run.overrides), run.lender)
    known = [part for part in parts if not isinstance(part, PendingCapture)]
    # Before a cassette joins the parts, which may be one large value many times over.
    check_size(None, known)
    request = request_for(state, kind, tuple(known) if len(known) == len(parts) else (), output)
    host = CallHost(run, place, state, start_call) if needs_host(state, request) else None
    request = host.equip(request) if host else request
    conversation = run.conversation or configuration.conversation or run.session.conversation
    keeps_history = state.history if isinstance(state.history, bool) else configuration.conversation is not None

    call, engine = StartedCall(run, place, request, parts, host), run.session.engine
    context = _context_for(call, parts, run, engine, configuration, scheduling)
    context = replace(context, mcp_tools=host.mcp_tools) if host else context
    call.begin(engine.loop, context, conversation if keeps_history else None)
    if isinstance(run.stopped, RunCancelled):
        # Another thread cancelled the run before this call was on its list.
        call.cancel(run.stopped)
    call.is_awaited = not scheduling.is_parallel or (changes_things(request) and not scheduling.is_explicit)
    run.cell.serve()
    return call


def _context_for(
    call: StartedCall,
    parts: list[PromptPart],
    run: Run,
    engine: Engine,
    configuration: Configuration,
    scheduling: Scheduling,
) -> CallContext:
    cell, choice = run.cell, configuration.cassette_choice()
    cassette, lender = (engine.cassette(choice), run.journal) if choice else (run.journal, None)
    sketch = [None if isinstance(part, PendingCapture) else part for part in parts]
    return CallContext(
        channel=Channel(call.record, cell.emit, streaming=cell.observer.streaming and run.row is None),
        adapter_for=engine.adapters.adapter_for,
        throttle=run.throttle or _own_throttle(run, scheduling.workers),
        budgets=configuration.budgets + run.budgets,
        take=None if cassette is None else (run.samples or cell.samples).reserve(cassette, sketch, lender),
    )


def _own_throttle(run: Run, workers: int) -> Throttle:
    if run.own_throttle is None or run.own_throttle[0] != workers:
        run.own_throttle = workers, Throttle(workers)
    return run.own_throttle[1]


async def _rendered(part: PromptPart) -> str | Hole:
    if not isinstance(part, PendingCapture):
        return part
    await asyncio.wrap_future(part.call.outcome)
    return part.text()
