"""The handler that pauses a job while its model is down, so that the rows do not fail one after another."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.gate import delay_after
from kedi_lang.calls.health import Health
from kedi_lang.model.call_errors import ModelCallError, SharedCallError, TransientCallError, UnreachableError
from kedi_lang.model.events import Notice
from kedi_lang.model.question import Answer, CallKind, Question, Recovery

# As the waits after these attempts: 1, 2, 4, 8, 16 and 20 seconds. A job that has only just begun gives up sooner.
_PROBES, _PROBES_AT_THE_START = range(3, 9), range(3, 6)
_ONCE = Recovery(retries=0)


async def outlast_outage(question: Question, context: CallContext, ask: Ask) -> Answer:
    health = context.throttle.lane_of(question).health
    while True:
        outages, answer = health.outages - health.is_down, None
        try:
            answer = await ask(question, context)
        except TransientCallError as error:
            if question.backend.is_harness:
                raise
            # An address that has never been reached is more likely wrong than down.
            waits = question.recovery.waits_out_outages and (
                health.successes or not isinstance(error, UnreachableError)
            )
            if waits and health.inquiry is not None:
                await health.await_inquiry()
            elif waits and health.is_suspect:
                answer = await _inquire(health, question, context, ask, error)
            # A number of retries that the user has set is never exceeded.
            if answer is None and (health.outages == outages or question.recovery.retries is not None):
                raise _as_final(error) from None
        if answer is not None:
            health.succeeded(question)
            return answer


async def _inquire(
    health: Health, question: Question, context: CallContext, ask: Ask, error: TransientCallError
) -> Answer | None:
    """Returns once the model is known to be up, with the answer if it was `question` that showed it."""
    inquiry = health.inquiry = asyncio.get_running_loop().create_future()
    successes, verdict = health.successes, None
    # Rows that the provider chokes on look like an outage, until a harmless request tells the two apart.
    harmless = replace(health.known_good or _greeting(question), recovery=_ONCE)
    try:
        if await _is_answered(harmless, context, ask) or health.successes > successes:
            health.cleared()
            return None
        health.is_down, health.outages = True, health.outages + 1
        context.channel.emit(Notice(f"{question.model_name} is not answering. The job is paused, and keeps trying."))
        for attempt in _PROBES if successes else _PROBES_AT_THE_START:
            await asyncio.sleep(delay_after(attempt, error.retry_after))
            if question.recovery.retries is None:
                try:
                    return await ask(replace(question, recovery=_ONCE), context)
                except TransientCallError as latest:
                    error = latest
            elif await _is_answered(harmless, context, ask):
                break
            if health.successes > successes:
                break
        else:
            if not await _is_answered(harmless, context, ask):
                message = f"{question.model_name} still failed every request after a pause: {error.message}"
                raise (verdict := SharedCallError.unavailable(message, error.hint))
        health.cleared()
        return None
    finally:
        health.inquiry, health.is_down = None, False
        inquiry.set_result(verdict)


async def _is_answered(question: Question, context: CallContext, ask: Ask) -> bool:
    try:
        await ask(question, context)
    except SharedCallError:
        raise
    except ModelCallError as error:
        return not isinstance(error, TransientCallError)
    return True


def _greeting(like: Question) -> Question:
    return Question(CallKind.RAW, ("Reply with OK.",), None, like.backend, like.model, settings=like.settings)


def _as_final(error: TransientCallError) -> ModelCallError:
    """No row is to blame for a connection that cannot be made."""
    return SharedCallError.unavailable(error.message, error.hint) if isinstance(error, UnreachableError) else error
