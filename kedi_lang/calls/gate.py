"""What every generation passes: a slot, retries, pacing and the budgets."""

from __future__ import annotations

import asyncio
import itertools
import random
import time
from dataclasses import replace

from kedi_lang.calls.adapter import Adapter
from kedi_lang.calls.admission import is_harness
from kedi_lang.calls.budget import RunBudgetExceeded, debit_request, debit_usage
from kedi_lang.calls.context import CallContext
from kedi_lang.calls.errors import InvalidReplyError, SharedCallError, TransientCallError, UnreachableError
from kedi_lang.calls.pricing import Price, price_of
from kedi_lang.calls.request import Reply, Request
from kedi_lang.calls.usage import NO_USAGE, Usage
from kedi_lang.secrets import redact

_FIRST_DELAY, _LONGEST_DELAY, _LONGEST_RETRY_AFTER = 0.25, 20.0, 300.0
_ATTEMPTS_UNREACHABLE, _ATTEMPTS, _ATTEMPTS_WHILE_ALIVE = 3, 5, 10
_CHARACTERS_A_TOKEN = 4
# Its own generator, so that a retry does not disturb a notebook's seeded random numbers.
_jitter = random.Random()


async def generate(adapter: Adapter, request: Request, context: CallContext) -> Reply:
    throttle, model = context.throttle, context.channel.call.model
    price = None if is_harness(request.backend) else await price_of(model)
    if price is None and context.budgets and any(budget.limits.cost_limit is not None for budget in context.budgets):
        message = f"the price of {model} is not known, so cost_limit cannot be kept"
        raise SharedCallError(message, hint="Use token_limit or request_limit with this model.")
    group = request.backend.name, model
    await throttle.calls.take(group)
    try:
        return await _with_retries(adapter, request, context, price, group)
    except SharedCallError as error:
        if not isinstance(error, RunBudgetExceeded):
            throttle.fail_waiting(group, error)
        raise
    finally:
        throttle.calls.give_back()


async def _with_retries(
    adapter: Adapter, request: Request, context: CallContext, price: Price | None, group: object
) -> Reply:
    throttle = context.throttle
    successes = throttle.successes
    for attempt in itertools.count(1):
        await throttle.sends.take(group)
        try:
            return await _send(adapter, request, context, price)
        except TransientCallError as error:
            if error.overloaded:
                throttle.overloaded()
            # A harness may have changed things before it failed.
            if is_harness(request.backend):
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


def _attempts_for(error: TransientCallError, *, others_succeed: bool, ever: bool) -> int:
    if error.overloaded or others_succeed:
        return _ATTEMPTS_WHILE_ALIVE
    return _ATTEMPTS_UNREACHABLE if isinstance(error, UnreachableError) and not ever else _ATTEMPTS


def _given_up(error: TransientCallError, attempts: int) -> Exception:
    message = f"{error.message} (tried {attempts} times)"
    kind = SharedCallError if isinstance(error, UnreachableError) else TransientCallError
    return kind(message, hint=error.hint)


async def _send(adapter: Adapter, request: Request, context: CallContext, price: Price | None) -> Reply:
    record, throttle = context.channel.call, context.throttle
    set_aside = await throttle.pace(_prompt_tokens(request)) if throttle.is_paced else 0
    if context.budgets:
        debit_request(context.budgets)
    record.requests += 1
    record.sent_at = record.sent_at or time.monotonic()
    try:
        reply = await adapter.generate(request, context.channel)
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
    return replace(reply, text=text, native=reply.native if is_harness(request.backend) else None)


def _prompt_tokens(request: Request) -> int:
    characters = len(request.instructions or "") + sum(len(part) for part in request.parts if isinstance(part, str))
    return characters // _CHARACTERS_A_TOKEN


def _account(usage: Usage, context: CallContext, price: Price | None) -> None:
    if usage.cost is None and price is not None:
        usage = Usage(usage.input_tokens, usage.output_tokens, usage.cached_input_tokens, price(usage))
    record = context.channel.call
    record.usage = usage if record.usage is NO_USAGE else record.usage + usage
    if context.budgets:
        debit_usage(context.budgets, usage)
