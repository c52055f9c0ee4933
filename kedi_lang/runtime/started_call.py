"""A model call that is under way on the background loop, and the captures that wait for it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from kedi_lang.calls.admission import check_size
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.events import CallFinished, CallRecord, CallStarted
from kedi_lang.model.question import Answer, Hole, Question
from kedi_lang.model.watching import watchers
from kedi_lang.runtime.engine import LEDGER, Engine
from kedi_lang.runtime.promise import KediPromise
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.tasks import RunCancelled, StartedWork

if TYPE_CHECKING:
    from kedi_lang.agents.history import ConversationState
    from kedi_lang.calls.context import Ask, CallContext
    from kedi_lang.calls.samples import Ticket
    from kedi_lang.runtime.cell import Cell
    from kedi_lang.runtime.context import Context
    from kedi_lang.runtime.failures import Place
    from kedi_lang.runtime.types.checks import TypeCheck


class Starter(Protocol):
    """What a call takes from the run that starts it."""

    tasks: StartedWork
    depth: int
    context: Context

    @property
    def cell(self) -> Cell: ...


class Attendant(Protocol):
    """Runs the tools and subagents of a call."""

    def check_finished(self) -> None: ...

    def close(self) -> None: ...


class Witness(Protocol):
    """Keeps the evidence for a call's captures."""

    def hand_over(self) -> None: ...

    def check_for(self, name: str, check: TypeCheck) -> TypeCheck: ...


class StartedCall:
    """One call, from its statement to its answer. Everything but pending substitutions is fixed when it is made."""

    answer: Answer
    """Set when the call has succeeded."""
    evidence: Witness | None = None

    def __init__(
        self, run: Starter, place: Place, question: Question, parts: list[PromptPart], host: Attendant | None
    ) -> None:
        row = run.context.row
        self.record = CallRecord(place.frame, time.monotonic(), row=None if row is None else row.position)
        self.is_awaited = False
        """Whether it must finish before the next statement starts."""
        self._tasks, self._cell, self._place, self._depth = run.tasks, run.cell, place, run.depth
        self._tallies, self._number = run.context.tallies, run.tasks.calls_reached
        run.tasks.calls_reached += 1
        self._question, self._parts, self._host, self._batch = question, parts, host, run.context.batch
        self._reason: BaseException | None = None
        self._unfinished: list[Ticket | None] = []
        """Whoever pops this finishes the call: the loop, or a thread that cancels it."""
        self._is_over = False

    def begin(self, engine: Engine, context: CallContext, conversation: ConversationState | None) -> None:
        self._errand = engine.loop.errand(self._carry_out(engine.ask, context, conversation), self._note_end)
        self._previous = conversation.queue(self.outcome) if conversation else None
        if self._batch is None:
            self._cell.emit(CallStarted(self.record))
        self._unfinished.append(context.ticket)
        # Any other backend may run the user's own code, in a model object or a callback.
        backend = self._question.backend
        is_foreign = backend.instance is not None or backend.name not in ("direct", "pydantic")
        engine.loop.start(self._errand, needs_own_context=is_foreign or bool(watchers))
        self._tasks.add(self)

    @cached_property
    def outcome(self) -> Future[Answer]:
        """For those who wait on the loop, or for several calls."""
        outcome: Future[Answer] = Future()
        # A running future cannot be cancelled, so a dependent call that is cancelled leaves this one alone.
        outcome.set_running_or_notify_cancel()
        self._errand.add_done_callback(
            lambda _: (
                outcome.set_exception(error)
                if (error := self.record.error) is not None
                else outcome.set_result(self.answer)
            )
        )
        return outcome

    def wait(self) -> Answer:
        if (failure := self.failure()) is not None:
            raise failure
        return self.answer

    def failure(self) -> BaseException | None:
        """Wait, and give the error that the call ended with."""
        if not self._is_over:
            self._cell.wait(self._errand)
            self._is_over = True
        return self.record.error

    def lies_beyond(self, horizons: Sequence[tuple[StartedWork, int]]) -> bool:
        """Whether a tool of this call or of an earlier one is asking. Waiting for it then could never end."""
        return any(tasks is self._tasks and self._number >= at for tasks, at in horizons)

    def has_succeeded(self) -> bool:
        return self._errand.done() and self.record.error is None

    def cancel(self, reason: BaseException) -> None:
        self._reason = reason
        self._errand.cancel()
        self._finish(reason)

    async def _carry_out(self, ask: Ask, context: CallContext, conversation: ConversationState | None) -> None:
        try:
            question = self._question
            if not question.parts:
                question = replace(question, parts=tuple([await _rendered(part) for part in self._parts]))
                check_size(question.instructions, question.parts)
            # Let go of, or each call with history would keep all the earlier ones alive.
            previous, self._previous = self._previous, None
            if previous is not None:
                with suppress(Exception, RunCancelled):
                    await asyncio.wrap_future(previous)
            turns = conversation.lane(question) if conversation else []
            question = replace(question, history=tuple(turns)) if conversation else question
            answer = await ask(question, context)
            if question.hooks is not None:
                # History keeps the prompt as it was sent.
                question = self.record.question or question
            if self._host is not None:
                self._host.check_finished()
            if conversation:
                # Without the media that tools gave, which a stored answer could not bring back.
                turns += (question.asked, *(replace(turn, attachments=()) for turn in answer.turns))
                if context.editor is not None:
                    context.editor.commit(turns)
        except Exception as error:
            failure = self._place.blame(error, self._depth)
            if isinstance(failure, SharedCallError):
                self._stop_others(failure)
            raise failure from None
        self.answer = answer

    def _stop_others(self, failure: SharedCallError) -> None:
        self._tasks.stopped = self._tasks.stopped or failure
        for other in reversed([call for call in self._tasks.calls() if isinstance(call, StartedCall)]):
            is_sent = other.record.sent_at is not None
            same_model = (other._question.backend, other._question.model) == (
                self._question.backend,
                self._question.model,
            )
            if other is not self and same_model and (failure.cancels_sent_calls or not is_sent):
                other.cancel(failure)

    def _note_end(self, error: BaseException | None) -> None:
        self._finish((self._reason or RunCancelled()) if type(error) is asyncio.CancelledError else error)

    def _finish(self, error: BaseException | None) -> None:
        try:
            ticket = self._unfinished.pop()
        except IndexError:
            return
        self.record.finished_at, self.record.error = time.monotonic(), error
        self.record.is_cancelled = error is not None and (error is self._reason or not isinstance(error, Exception))
        try:
            if ticket is not None:
                ticket.release()
            if self._host is not None:
                self._host.close()
            if self._batch is not None:
                if not self._batch.is_news(self.record):
                    return
                self._cell.emit(CallStarted(self.record))
            if self.evidence is not None:
                self.evidence.hand_over()
            for tally in (LEDGER.add, *self._tallies):
                tally(self.record)
            self._cell.emit(CallFinished(self.record))
        finally:
            self._errand.release()


class RehearsedCall(StartedCall):
    """One that a stand-in has answered on the spot. Nothing is sent, counted or shown."""

    def __init__(self, stand_in: Callable[[Question], Answer], question: Question, parts: list[PromptPart]) -> None:
        for part in parts:
            if isinstance(part, PendingCapture):
                part.call.wait()
        texts = tuple(part.text() if isinstance(part, PendingCapture) else part for part in parts)
        self.answer, self.is_awaited = stand_in(replace(question, parts=texts)), False

    def failure(self) -> None:
        return None

    def lies_beyond(self, horizons: Sequence[tuple[StartedWork, int]]) -> bool:
        return False

    def has_succeeded(self) -> bool:
        return True


class PendingCapture(KediPromise):
    def __init__(self, call: StartedCall, name: str, check: TypeCheck | None) -> None:
        self.call, self.name, self.check = call, name, check
        self.is_quoted = False
        """A later prompt waits to substitute this capture."""
        self.replaced: tuple[Any, ...] = ()
        """The value that the name had before in its scope, if any."""
        self._text: list[str] = []

    def resolve(self) -> Any:
        self.call.wait()
        if self.is_quoted:
            # The program is about to get the value and may change it; the waiting prompt must not see that.
            self.text()
        return self.value()

    def value(self) -> Any:
        """For a call that has succeeded."""
        answer = self.call.answer
        return answer.values.get(self.name, answer.text)

    def text(self) -> str:
        """The value as it was when it arrived, rendered."""
        if not self._text:
            self._text.append(render(self.value()))
        return self._text[0]


PromptPart: TypeAlias = str | Hole | PendingCapture


async def _rendered(part: PromptPart) -> str | Hole:
    if not isinstance(part, PendingCapture):
        return part
    await asyncio.wrap_future(part.call.outcome)
    return part.text()
