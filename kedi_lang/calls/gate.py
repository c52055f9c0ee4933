"""The handlers that every request passes: a slot, retries, pacing and the budgets."""

from __future__ import annotations

import asyncio
import itertools
import random
import time
from dataclasses import replace

from kedi_lang.calls.budget import RunBudgetExceeded, debit_request, debit_usage
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.pricing import Price, price_of
from kedi_lang.model.call_errors import InvalidReplyError, SharedCallError, TransientCallError, UnreachableError
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.secrets import redact
from kedi_lang.model.usage import NO_USAGE, Usage

_FIRST_DELAY, _LONGEST_DELAY, _LONGEST_RETRY_AFTER = 0.25, 20.0, 300.0
_ATTEMPTS_UNREACHABLE, _ATTEMPTS, _ATTEMPTS_WHILE_ALIVE = 3, 5, 10
_CHARACTERS_A_TOKEN = 4
# Its own generator, so that a retry does not disturb a notebook's seeded random numbers.
_jitter = random.Random()


async def hold_slot(question: Question, context: CallContext, ask: Ask) -> Answer:
    throttle, model = context.throttle, question.model_name
    if await _price_of(question) is None and any(budget.limits.cost_limit is not None for budget in context.budgets):
        message = f"the price of {model} is not known, so cost_limit cannot be kept"
        raise SharedCallError(message, hint="Use token_limit or request_limit with this model.")
    await throttle.calls.take(_group_of(question))
    try:
        return await ask(question, context)
    except SharedCallError as error:
        if not isinstance(error, RunBudgetExceeded):
            throttle.fail_waiting(_group_of(question), error)
        raise
    finally:
        throttle.calls.give_back()


async def retry(question: Question, context: CallContext, ask: Ask) -> Answer:
    throttle = context.throttle
    successes = throttle.successes
    for attempt in itertools.count(1):
        await throttle.sends.take(_group_of(question))
        try:
            return await ask(question, context)
        except TransientCallError as error:
            if error.overloaded:
                throttle.overloaded()
            # A harness may have changed things before it failed.
            if question.backend.is_harness:
                raise
            if attempt >= _attempts_for(error, others_succeed=throttle.successes > successes, ever=successes > 0):
                raise _given_up(error, attempt) from None
            if (asked := error.retry_after or 0) > _LONGEST_RETRY_AFTER:
                raise SharedCallError(error.message, hint=f"Try again in {asked / 60:.0f} minutes.") from None
        finally:
            throttle.sends.give_back()
        backoff = min(_FIRST_DELAY * 2 ** (attempt - 1), _LONGEST_DELAY)
        await asyncio.sleep(max(asked + _jitter.uniform(0, _FIRST_DELAY), backoff * _jitter.uniform(0.5, 1)))
    raise AssertionError("unreachable")


async def meter(question: Question, context: CallContext, ask: Ask) -> Answer:
    """Paces the request, charges it to the budgets, and keeps keys out of its reply."""
    record, throttle, price = context.channel.call, context.throttle, await _price_of(question)
    set_aside = await throttle.pace(_prompt_tokens(question)) if throttle.is_paced else 0
    if context.budgets:
        debit_request(context.budgets)
    record.requests += 1
    record.sent_at = record.sent_at or time.monotonic()
    try:
        reply = await ask(question, context)
    except InvalidReplyError as error:
        _account(error.usage, context, price)
        raise
    finally:
        context.channel.flush()
    _account(reply.usage, context, price)
    throttle.succeeded(set_aside, reply.usage.total_tokens)
    if (text := redact(reply.text)) == reply.text:
        return reply
    # A framework's own form of the reply holds the key too; a harness's holds only ids.
    return replace(reply, text=text, native=reply.native if question.backend.is_harness else None)


def _group_of(question: Question) -> object:
    """The calls that would meet the same shared failure."""
    return question.backend.name, question.model_name


async def _price_of(question: Question) -> Price | None:
    return None if question.backend.is_harness else await price_of(question.model_name)


def _attempts_for(error: TransientCallError, *, others_succeed: bool, ever: bool) -> int:
    if error.overloaded or others_succeed:
        return _ATTEMPTS_WHILE_ALIVE
    return _ATTEMPTS_UNREACHABLE if isinstance(error, UnreachableError) and not ever else _ATTEMPTS


def _given_up(error: TransientCallError, attempts: int) -> Exception:
    message = f"{error.message} (tried {attempts} times)"
    kind = SharedCallError if isinstance(error, UnreachableError) else TransientCallError
    return kind(message, hint=error.hint)


def _prompt_tokens(question: Question) -> int:
    characters = len(question.instructions or "") + sum(len(part) for part in question.parts if isinstance(part, str))
    return characters // _CHARACTERS_A_TOKEN


def _account(usage: Usage, context: CallContext, price: Price | None) -> None:
    if usage.cost is None and price is not None:
        usage = Usage(usage.input_tokens, usage.output_tokens, usage.cached_input_tokens, price(usage))
    record = context.channel.call
    record.usage = usage if record.usage is NO_USAGE else record.usage + usage
    if context.budgets:
        debit_usage(context.budgets, usage)
