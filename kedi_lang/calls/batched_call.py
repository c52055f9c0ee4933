"""Does for a call in a batch what the gate does for a live one: retries, prices and budgets."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kedi_lang.adapters.wire.detour import Reply, Request, taking
from kedi_lang.calls.budget import debit_request, debit_usage
from kedi_lang.calls.context import CallContext
from kedi_lang.calls.dispatcher import Dispatcher, body_digest
from kedi_lang.calls.gate import MOST_MENDS, past_mending, with_attempts
from kedi_lang.calls.pricing import at_batch_price, price_of, require_price
from kedi_lang.calls.turns import Turn
from kedi_lang.model.call_errors import InvalidReplyError, MendedRequestError, ModelCallError, TransientCallError
from kedi_lang.model.identity import digest
from kedi_lang.model.parked import Parked
from kedi_lang.model.question import Answer, Message, Question
from kedi_lang.model.usage import Usage
from kedi_lang.store.shelf import Seat

_RETRIES = 2
_BYTES_A_TOKEN, _USUAL_REPLY_TOKENS = 4, 256

_USUAL_MEDIA_TOKENS = 1500


class BatchedCall:
    """Lasts from the round that first makes a call to the one that ends it, and so holds no question."""

    __slots__ = (
        "_dispatcher",
        "_question",
        "_row",
        "_sample",
        "_server",
        "exchange",
        "recalled",
        "tool_failures",
        "turns",
    )

    def __init__(self, dispatcher: Dispatcher, seat: Seat) -> None:
        self.turns: dict[str, Turn] = {}
        self.exchange: Sequence[Message] = ()
        self.tool_failures: Counter[str] = Counter()
        self.recalled: Any = None
        self._dispatcher, self._server = dispatcher, seat.server.id
        self._question, self._row, self._sample = seat.question_id, seat.row, seat.sample

    async def is_submitted(self, question: Question) -> bool:
        return await self._dispatcher.has_item_for(self._request_id(question))

    async def send(self, question: Question, context: CallContext) -> Answer:
        require_price(question.model_name, price := await price_of(question.model_name), context.budgets)
        request = self._request_id(question)
        turn = self.turns.setdefault(request, Turn(request, self._question, self._row, self._sample))
        debit_request(self._dispatcher.own_budgets(context.budgets))
        try:
            reply = await self._generate(turn, question, context)
        except Parked:
            if turn.unsent and self._dispatcher.budgets:
                turn.forecast = at_batch_price(_forecast(question, turn.unsent[1]()), price)
            raise
        except ModelCallError as error:
            paid = at_batch_price(error.usage, price) if isinstance(error, InvalidReplyError) else None
            self._account(turn, paid, context)
            raise
        self._account(turn, at_batch_price(reply.usage, price), context)
        return reply

    async def _generate(self, turn: Turn, question: Question, context: CallContext) -> Answer:
        """The adapter makes the request as for a live call, and either reads the batch's reply to it or is parked."""
        adapter, outcome = await context.adapter_for(question), await self._dispatcher.outcome_of(turn)

        def detour(request: Request) -> Reply:
            if isinstance(outcome, Reply) and (outcome.status == 200 or not _is_mended(turn, request)):
                return outcome
            self._dispatcher.queue(turn, request, question, self._server)
            raise Parked

        retries = _RETRIES if question.recovery.retries is None else question.recovery.retries
        for _ in range(MOST_MENDS):
            try:
                if isinstance(outcome, ModelCallError):
                    raise copy_of(outcome)
                with taking(detour):
                    return await adapter.generate(question, context.channel)
            except MendedRequestError as error:
                refusal = error
            except TransientCallError as error:
                if outcome is None or turn.sendings > retries:
                    message = with_attempts(error, turn.sendings)
                    raise TransientCallError(message, hint="Run the job again later.") from None
                outcome = None
        raise past_mending(refusal)

    def _account(self, turn: Turn, usage: Usage | None, context: CallContext) -> None:
        """The round that ends the call goes through all its turns, and only that round's record is counted."""
        for _ in range(turn.sendings):
            context.channel.call.count_request()
        if usage is not None:
            context.channel.call.count_usage(usage)
            debit_usage(self._dispatcher.own_budgets(context.budgets) if turn.is_charged else context.budgets, usage)
            turn.is_charged = True

    def _request_id(self, question: Question) -> str:
        """A correction is left out, since it follows from the reply and its wording may change."""
        so_far = [
            (message.text, [(call.name, call.arguments) for call in message.tool_calls])
            for message in question.follow_up
            if message.role != "user"
        ]
        asked = self._question, self._server, question.backend.name, question.model_name, question.wants_confidence
        return digest(ascii((*asked, so_far)), 32)


def copy_of(error: ModelCallError) -> ModelCallError:
    """An error gathers frames on its way out."""
    twin = copy.copy(error)
    twin.frames, twin.python_traces = list(error.frames), list(error.python_traces)
    return twin


def _is_mended(turn: Turn, request: Request) -> bool:
    """Whether the adapter has learnt from a refusal, and would now send something else."""
    return turn.item is not None and turn.item.body != body_digest(request.body) and turn.sendings < MOST_MENDS


def _forecast(question: Question, body: bytes) -> Usage:
    # A picture is not charged by its bytes.
    media = [one.native.size or 0 for message in question.messages for one in message.attachments if one.native]
    read = max(len(body) - sum(media) * 4 // 3, 0) // _BYTES_A_TOKEN + len(media) * _USUAL_MEDIA_TOKENS
    return Usage(read, question.settings.get("max_tokens") or min(read, _USUAL_REPLY_TOKENS))
