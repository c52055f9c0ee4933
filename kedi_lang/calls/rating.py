"""The handler that finds out with one call whether a model gives confidences, before a table is paid for."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.throttle import Lane
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.question import Answer, Question

USE_VOTES = "Add .with_votes(5) to the procedure: its confidence is then the share of the votes."

_ADAPTERS_THAT_RATE = ("pydantic", "direct")
_NEVER_RATES = re.compile("anthropic:|bedrock:")
_REFUSAL = re.compile("log.?prob", re.IGNORECASE)


@dataclass(slots=True)
class _Finding:
    gives_confidence: bool | None = None
    may_be_asked: bool = True
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


_findings: WeakKeyDictionary[Lane, _Finding] = WeakKeyDictionary()


def rate(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return _ask_rated(question, context, ask) if question.wants_confidence else ask(question, context)


def unrated(question: Question) -> str:
    if question.backend.name not in _ADAPTERS_THAT_RATE:
        return f"there is no confidence, because the {question.backend.name} adapter gives no log-probabilities"
    where = " in a call with tools" * bool(question.tools)
    return f"there is no confidence, because {question.model_name} gives no log-probabilities{where}"


async def _ask_rated(question: Question, context: CallContext, ask: Ask) -> Answer:
    finding = _findings.setdefault(context.throttle.lane_of(question), _Finding())
    if question.backend.name not in _ADAPTERS_THAT_RATE or _NEVER_RATES.match(question.model_name):
        finding.gives_confidence = finding.may_be_asked = False
    if finding.gives_confidence is None:
        async with finding.turn:
            if finding.gives_confidence is None and (answer := await _try(question, context, ask, finding)):
                return answer
    if finding.gives_confidence:
        return await ask(question, context)
    if question.purpose.needs_confidence:
        raise SharedCallError(unrated(question), hint=USE_VOTES)
    return await ask(replace(question, wants_confidence=finding.may_be_asked), context)


async def _try(question: Question, context: CallContext, ask: Ask, finding: _Finding) -> Answer | None:
    if context.diversion is not None and await context.diversion.is_submitted(question):
        finding.gives_confidence = True
        return None
    try:
        # Not in a batch, which would keep all the other rows waiting for a whole round.
        answer = await ask(question, context._replace(diversion=None))
    except ModelCallError as error:
        if not _REFUSAL.search(error.message) or context.channel.call.exchange:
            raise
        finding.gives_confidence = finding.may_be_asked = False
        return None
    finding.gives_confidence = answer.confidence is not None or answer.model is not None
    return answer
