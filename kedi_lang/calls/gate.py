"""The handlers that every request passes: a slot, retries, pacing and the budgets."""

from __future__ import annotations

import asyncio
import itertools
import random

from kedi_lang.calls.budget import RunBudgetExceeded, debit_request, debit_usage
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.pricing import Price, price_of, require_price
from kedi_lang.model.call_errors import (
    InvalidReplyError,
    MendedRequestError,
    ModelCallError,
    SharedCallError,
    TransientCallError,
    UnreachableError,
)
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.usage import Usage

_FIRST_DELAY, _LONGEST_DELAY, _LONGEST_RETRY_AFTER = 0.25, 20.0, 300.0
_ATTEMPTS_UNREACHABLE, _ATTEMPTS, _ATTEMPTS_WHILE_ALIVE = 3, 5, 10
_MOST_DOUBLINGS, MOST_MENDS = 20, 10
_CHARACTERS_A_TOKEN = 4
# So that a retry disturbs no notebook's seeded random numbers, and forked workers do not back off in step.
_jitter = random.SystemRandom()


async def hold_slot(question: Question, context: CallContext, ask: Ask) -> Answer:
    throttle, model = context.throttle, question.model_name
    price = None if question.backend.is_harness else await price_of(model)
    if context.budgets:
        require_price(model, price, context.budgets)
    lane, held = throttle.lane_of(question), []
    try:
        for slots in throttle.calls:
            await slots.take(lane)
            held.append(slots)
        return await ask(question, context)
    except SharedCallError as error:
        if len(held) == len(throttle.calls) and not isinstance(error, RunBudgetExceeded):
            throttle.fail_waiting(lane, error)
        raise
    finally:
        for slots in held:
            slots.give_back()


async def retry(question: Question, context: CallContext, ask: Ask) -> Answer:
    lane = context.throttle.lane_of(question)
    health, successes = lane.health, lane.health.successes
    for attempt in itertools.count(1):
        if health.is_down and question.recovery.waits_out_outages:
            await health.await_inquiry()
        await lane.sends.take(lane)
        try:
            return await _until_mended(question, context, ask)
        except TransientCallError as error:
            failure = error
        finally:
            lane.sends.give_back()
        # A harness may have changed things before it failed.
        if question.backend.is_harness:
            raise failure
        health.failed(context.channel.call)
        if (asked := failure.retry_after or 0) > _LONGEST_RETRY_AFTER:
            raise SharedCallError.unavailable(failure.message, f"Try again in {asked / 60:.0f} minutes.")
        if (retries := question.recovery.retries) is None:
            retries = _attempts_for(failure, others_succeed=health.successes > successes, ever=successes > 0) - 1
        if attempt > retries:
            raise _given_up(failure, attempt)
        context.channel.call.held_by = "rate limit" if failure.overloaded else "failure"
        await asyncio.sleep(delay_after(attempt, asked))
    raise AssertionError("unreachable")


async def _until_mended(question: Question, context: CallContext, ask: Ask) -> Answer:
    for _ in range(MOST_MENDS):
        try:
            return await ask(question, context)
        except MendedRequestError as error:
            refusal = error
    raise past_mending(refusal)


def past_mending(refusal: MendedRequestError) -> ModelCallError:
    return ModelCallError(refusal.message, hint="Check the settings and types that this model takes.")


def with_attempts(error: ModelCallError, attempts: int) -> str:
    return f"{error.message} (tried {attempts} times)" if attempts > 1 else error.message


def delay_after(attempt: int, retry_after: float | None) -> float:
    backoff = min(_FIRST_DELAY * 2 ** min(attempt - 1, _MOST_DOUBLINGS), _LONGEST_DELAY)
    return max((retry_after or 0) + _jitter.uniform(0, _FIRST_DELAY), backoff * _jitter.uniform(0.5, 1))


async def meter(question: Question, context: CallContext, ask: Ask) -> Answer:
    """Paces the request, and charges it to the budgets."""
    record, throttle = context.channel.call, context.throttle
    price = None if question.backend.is_harness else await price_of(question.model_name)
    lane = throttle.lane_of(question)
    record.held_by = "rate limit" if throttle.rates or lane.pacer.is_pacing else None
    set_aside = await throttle.pace(_prompt_tokens(question)) if throttle.rates else None
    sending = await lane.pacer.turn()
    record.held_by = None
    if context.budgets:
        debit_request(context.budgets)
    record.count_request()
    try:
        reply = await ask(question, context)
    except InvalidReplyError as error:
        _account(error.usage, context, price)
        raise
    except TransientCallError as error:
        if error.overloaded:
            lane.overloaded(sending)
        raise
    finally:
        context.channel.flush()
    _account(reply.usage, context, price)
    lane.succeeded()
    if set_aside is not None:
        throttle.correct(set_aside, reply.usage.total_tokens)
    return reply


def _attempts_for(error: TransientCallError, *, others_succeed: bool, ever: bool) -> int:
    if error.overloaded or others_succeed:
        return _ATTEMPTS_WHILE_ALIVE
    return _ATTEMPTS_UNREACHABLE if isinstance(error, UnreachableError) and not ever else _ATTEMPTS


def _given_up(error: TransientCallError, attempts: int) -> TransientCallError:
    kind = UnreachableError if isinstance(error, UnreachableError) else TransientCallError
    return kind(with_attempts(error, attempts), hint=error.hint, retry_after=error.retry_after)


def _prompt_tokens(question: Question) -> int:
    characters = len(question.instructions or "") + sum(len(part) for part in question.parts if isinstance(part, str))
    characters += sum([len(one.text or "") for one in question.attachments])
    return characters // _CHARACTERS_A_TOKEN


def _account(usage: Usage, context: CallContext, price: Price | None) -> None:
    if usage.cost is None and price is not None:
        usage = Usage(usage.input_tokens, usage.output_tokens, usage.cached_input_tokens, price(usage))
    context.channel.call.count_usage(usage)
    if context.budgets:
        debit_usage(context.budgets, usage)
