"""The handler that gives a request to the next model of `> fallback:` when one has spent its retries."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import NamedTuple

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.call_errors import ModelCallError, SharedCallError, TransientCallError
from kedi_lang.model.question import Answer, Message, Question
from kedi_lang.model.secrets import for_another_provider

# What names a response or a cache that only the first model has.
_NOT_CARRIED = frozenset(
    {"previous_response_id", "prompt_cache_key", "prompt_cache_retention", "cache_control", "cached_content"}
)


class BackupsOwn(NamedTuple):
    """A `Message.native` that no other model is to be sent."""

    model: str
    native: object


def fallback(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return _ask_in_turn(question, context, ask) if question.recovery.backups else ask(question, context)


async def _ask_in_turn(question: Question, context: CallContext, ask: Ask) -> Answer:
    channel, record, primary = context.channel, context.channel.call, question.model_name
    # A call that has switched starts its later turns with the model that last answered it.
    models = list(dict.fromkeys((record.model, primary, *question.recovery.backups)))
    health = context.throttle.lane_of(question).health
    pieces, successes, failures = channel.pieces, health.successes, list[ModelCallError]()
    for model in models:
        record.switch_to(model)
        try:
            reply = await ask(_put_to(model, question, is_last=model == models[-1]), context)
        except ModelCallError as error:
            if not error.is_unavailable or channel.pieces > pieces:
                raise
            failures.append(error)
        else:
            return reply if model == primary else replace(reply, model=model, native=BackupsOwn(model, reply.native))
    record.switch_to(primary)
    attempts = "".join(f"\n  {model}: {error.message}" for model, error in zip(models, failures, strict=True))
    is_shared = isinstance(failures[-1], SharedCallError) and health.successes == successes
    raise (SharedCallError if is_shared else TransientCallError)(
        f"every model failed:{attempts}", hint=failures[0].hint
    )


def _put_to(model: str, question: Question, *, is_last: bool) -> Question:
    backup = None if model == question.model_name else model

    def carried(turns: tuple[Message, ...]) -> tuple[Message, ...]:
        return tuple(replace(turn, native=_native_for(backup, turn.native)) for turn in turns)

    question = redirected(question, backup) if backup else question
    return replace(
        question,
        history=question.history and carried(question.history),
        follow_up=carried(question.follow_up),
        # There is no point in a pause while another model could answer.
        recovery=question.recovery._replace(waits_out_outages=question.recovery.waits_out_outages and is_last),
    )


def _native_for(backup: str | None, native: object) -> object:
    if isinstance(native, BackupsOwn):
        return native.native if native.model == backup else None
    return None if backup else native


def redirected(question: Question, model: str) -> Question:
    """The same question for another model, without what only the first may be sent."""
    settings = dict(question.settings)
    if isinstance(body := settings.get("extra_body"), Mapping):
        settings["extra_body"] = {name: value for name, value in body.items() if name not in _NOT_CARRIED}
    if _provider_of(model) == _provider_of(question.model_name):
        return replace(question, model=model, settings=settings)
    recovery = question.recovery._replace(has_left_provider=True)
    return replace(question, model=model, settings=for_another_provider(settings), recovery=recovery)


def _provider_of(model: str) -> str:
    return re.split(r"[:/-]", model)[0]
