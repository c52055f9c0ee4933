"""A row of `.map(batch=True)`. Its calls are parked, and get their replies when the row runs again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from traceback import clear_frames
from typing import Any, NamedTuple

from kedi_lang.calls.batchable import UnbatchableError, check_question
from kedi_lang.calls.batched_call import BatchedCall, copy_of
from kedi_lang.calls.budget import debit_request, debit_usage
from kedi_lang.calls.context import CallContext
from kedi_lang.calls.dispatcher import Dispatcher
from kedi_lang.calls.turns import Turn
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.parked import Parked
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.usage import Usage
from kedi_lang.store.shelf import Seat


class _Ended(NamedTuple):
    outcome: Answer | ModelCallError
    requests: int
    usage: Usage


class BatchedRow:
    """Lasts until the row has its result. Its calls use it on the background loop."""

    __slots__ = (
        "_awaited",
        "_calls",
        "_dispatcher",
        "_has_advanced",
        "_noted",
        "_notes",
        "_parked",
        "_repeats",
        "_signals",
        "obstacle",
    )

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.obstacle: UnbatchableError | None = None
        """Kept, since the row would raise the `Parked` of an earlier call instead."""
        self._dispatcher = dispatcher
        self._calls: dict[Hashable, BatchedCall | _Ended] = {}
        self._parked: list[BatchedCall] = []
        self._signals: list[Parked] = []
        self._awaited: frozenset[BatchedCall] = frozenset()
        self._repeats: set[CallRecord] = set()
        self._has_advanced = False
        self._notes: dict[tuple[str, int], dict[str, Any]] = {}
        self._noted: Counter[str] | None = None

    def start_round(self) -> None:
        self._awaited, self._parked, self._has_advanced = frozenset(self._parked), [], False
        self._noted = None

    def end_round(self) -> None:
        """A call's record and the frames of its `Parked` hold each other, and with them each copy of its request."""
        while self._signals:
            signal = self._signals.pop()
            # A task that ended with it keeps the traceback too.
            clear_frames(signal.__traceback__)
            signal.__traceback__ = None

    def notes_on(self, question_id: str) -> dict[str, Any]:
        self._noted = self._noted or Counter()
        self._noted[question_id] += 1
        return self._notes.setdefault((question_id, self._noted[question_id]), {})

    @property
    def is_parked(self) -> bool:
        return bool(self._parked)

    @property
    def has_strayed(self) -> bool:
        """It made none of the calls that it was parked at, so no number of rounds would answer it."""
        return bool(self._awaited) and not self._has_advanced

    def waiting_turns(self) -> list[Turn]:
        return [turn for call in self._parked for turn in call.turns.values() if turn.unsent]

    def admit(self, question: Question) -> None:
        try:
            check_question(question)
        except UnbatchableError as error:
            self.obstacle = self.obstacle or error
            raise

    def repeats(self, call: CallRecord) -> bool:
        return call in self._repeats

    def is_news(self, call: CallRecord) -> bool:
        is_repeat = call in self._repeats
        self._repeats.discard(call)
        return not (is_repeat or isinstance(call.error, Parked))

    async def answer(
        self, seat: Seat, context: CallContext, settle: Callable[[CallContext], Awaitable[Answer]]
    ) -> Answer:
        key = seat.row, seat.question_id, seat.sample, seat.server.id, seat.question.backend.name
        call, record = self._calls.get(key) or BatchedCall(self._dispatcher, seat), context.channel.call
        if isinstance(call, _Ended):
            return self._again(call, seat.question, context)
        self._calls[key] = call
        self._has_advanced |= call in self._awaited
        try:
            answer = await settle(context._replace(diversion=call))
        except Parked as signal:
            self._parked.append(call)
            self._signals.append(signal)
            call.exchange = max(call.exchange, record.exchange, key=len)
            raise
        except ModelCallError as error:
            if not isinstance(error, SharedCallError):
                self._calls[key] = _Ended(copy_of(error), record.requests, record.usage)
                self._dispatcher.reject(call.turns.values())
            raise
        self._calls[key] = _Ended(replace(answer, values={}), record.requests, record.usage)
        self._dispatcher.accept(call.turns.values())
        return answer

    def _again(self, ended: _Ended, question: Question, context: CallContext) -> Answer:
        """The values are made anew, since the row may have changed the earlier ones."""
        self._repeats.add(context.channel.call)
        own = self._dispatcher.own_budgets(context.budgets)
        for _ in range(ended.requests):
            debit_request(own)
        debit_usage(own, ended.usage)
        if isinstance(answer := ended.outcome, ModelCallError):
            raise copy_of(answer)
        return replace(answer, values=question.answered(answer.turns, answer.usage).values)
