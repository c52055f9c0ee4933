"""The one way of every model call. A new behaviour of calls is a new handler in this list."""

from __future__ import annotations

from collections.abc import Awaitable
from functools import partial, reduce

from kedi_lang.calls.admission import admit
from kedi_lang.calls.carrying import carry
from kedi_lang.calls.context import Ask, CallContext, Handler
from kedi_lang.calls.conversation import converse
from kedi_lang.calls.deciding import decide
from kedi_lang.calls.disclosure import disclose
from kedi_lang.calls.fallback import fallback
from kedi_lang.calls.gate import hold_slot, meter, retry
from kedi_lang.calls.mail import attend, deliver
from kedi_lang.calls.outage import outlast_outage
from kedi_lang.calls.rating import rate
from kedi_lang.calls.recall import recall
from kedi_lang.calls.reporting import report_call, report_request
from kedi_lang.calls.shortening import compact, shorten, shorten_again
from kedi_lang.calls.submitting import submit
from kedi_lang.calls.tool_modes import apply_tool_modes
from kedi_lang.model.question import Answer, Question


async def observe(question: Question, context: CallContext, ask: Ask) -> Answer:
    record = context.channel.call
    record.question, record.model = question, question.model_name
    record.answer = answer = await ask(question, context)
    record.provenance, record.exchange = answer.provenance, record.exchange or answer.turns
    record.model = answer.model or record.model
    return answer


def divert(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return (ask if context.diversion is None else context.diversion.send)(question, context)


async def send(question: Question, context: CallContext) -> Answer:
    adapter = await context.adapter_for(question)
    return await adapter.generate(question, context.channel)


def _linked(ask: Ask, handler: Handler) -> Ask:
    return partial(handler, ask=ask)


HANDLERS: tuple[Handler, ...] = (
    submit,
    report_call,
    observe,
    decide,
    admit,
    shorten,
    attend,
    recall,
    rate,
    apply_tool_modes,
    converse,
    disclose,
    deliver,
    shorten_again,
    fallback,
    compact,
    carry,
    divert,
    hold_slot,
    outlast_outage,
    retry,
    meter,
    report_request,
)
_last: Ask = send
ask_model = reduce(_linked, reversed(HANDLERS), _last)
