"""Goes back and forth with the model, through tool turns and repairs, until there is a valid answer."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from kedi_lang.adapters.tool_turns import ToolRunner
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError, SharedCallError
from kedi_lang.model.events import Notice
from kedi_lang.model.question import Answer, Message, Question, ToolCall
from kedi_lang.model.secrets import redact

_REPAIRS = 2
_MOST_TURNS = 50
_SECONDS_FOR_AN_ABANDONED_TOOL = 60
_UNFIT_HINT = "Say more exactly what the prompt wants, widen the type, or try a larger model."

_abandoned: dict[asyncio.Task[Message], str] = {}
"""Tools that are still running for calls which were cancelled, each with its question's text."""


async def converse(question: Question, context: CallContext, ask: Ask) -> Answer:
    """Goes on from `question.follow_up`, which holds the tool turns of a call that was stopped."""
    record, adapter = context.channel.call, await context.adapter_for(question)
    if adapter.retries_by_itself and any(budget.limits.request_limit is not None for budget in context.budgets):
        message = "the model's client retries by itself, so request_limit cannot be kept"
        raise SharedCallError(message, hint="Build the client with max_retries=0; Kedi does the retrying.")
    if question.mcp_servers and not (question.backend.is_harness or adapter.runs_its_own_tools):
        question = replace(question, tools=(*question.tools, *await context.mcp_tools(question)), mcp_servers=())
    tools: ToolRunner | None = None
    batched = context.diversion
    repairs_left = 0 if question.backend.is_harness else _REPAIRS
    record.exchange = tool_turns = question.follow_up
    for _ in range(_MOST_TURNS):
        for call in unanswered(tool_turns):
            if batched and len(batched.exchange) > len(record.exchange):
                heard = replace(batched.exchange[len(record.exchange)], answers=call)
            else:
                failures = batched.tool_failures if batched else None
                tools = tools or ToolRunner(question.tools, context.channel, adapter.tool_corrections, failures)
                using = _use(tools, call, tool_turns, question, context)
                heard = await (
                    _to_its_end(using, question, context) if context.keep_turns or context.attempt else using
                )
            tool_turns += (heard,)
            record.exchange += (heard,)
        reply = await ask(replace(question, follow_up=record.exchange) if record.exchange else question, context)
        record.exchange += (said := Message("assistant", reply.text, reply.tool_calls, native=reply.native),)
        if reply.tool_calls:
            tool_turns += (said,)
            continue
        try:
            rating = reply.confidence, reply.confidences
            return question.answered((*tool_turns, said), record.usage, "model", reply.model, *rating)
        except InvalidReplyError as error:
            fault = _without_keys(error, question, reply.text)
            if not repairs_left:
                raise InvalidReplyError(f"the reply does not fit: {fault}", hint=_UNFIT_HINT) from None
            repairs_left -= 1
            record.exchange += (Message("user", f"That reply does not fit: {fault}. Answer again, corrected."),)
    raise ModelCallError(
        f"the model still called tools after {_MOST_TURNS} turns", hint="Ask for less at once, or try a larger model."
    )


def _without_keys(error: InvalidReplyError, question: Question, reply: str) -> str:
    """A fault quotes the reply in part, and a part of a key is no longer recognized."""
    if question.output is None or (hidden := redact(reply)) == reply:
        return error.message
    try:
        question.values_in(hidden)
    except InvalidReplyError as same:
        return same.message
    return "a value that holds a key is not of its type"


def unanswered(tool_turns: tuple[Message, ...]) -> tuple[ToolCall, ...]:
    for results, message in enumerate(reversed(tool_turns)):
        if message.role == "assistant":
            return message.tool_calls[results:]
    return ()


async def _use(
    tools: ToolRunner, call: ToolCall, earlier: tuple[Message, ...], question: Question, context: CallContext
) -> Message:
    taken = [one.id for turn in (question.asked, *earlier) for one in turn.attachments]
    text, has_failed, media = await tools.outcome_with_media(call.name, call.arguments, taken, call.id)
    heard = Message("tool", text, answers=call, attachments=media)
    # The bytes of media are not stored, so a call cannot be resumed from a turn that has some.
    has_media = any(turn.attachments for turn in (*earlier, heard))
    # A subagent's run ends with the process, so a turn that only names one could not be resumed.
    is_settled = not any(tool.metadata.get("is_unsettled", bool)() for tool in question.tools)
    if context.keep_turns is not None and is_settled and not (has_failed or has_media):
        await context.keep_turns((*earlier, heard))
    return heard


async def _to_its_end(using: Coroutine[Any, Any, Message], question: Question, context: CallContext) -> Message:
    """No cancellation stops a tool's thread, so what it has done is still written down."""
    task = asyncio.create_task(using)
    if context.attempt is not None:
        context.attempt.mailbox.tool_use = task
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        # Or asyncio would log its failure, which nobody waits for.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        if context.keep_turns:
            _abandoned[task] = question.text
            task.add_done_callback(_abandoned.pop)
        raise


async def outlast_abandoned_tools(question: Question, context: CallContext) -> None:
    """A job that is run again just after an interrupt would otherwise start such a tool a second time."""
    loop = asyncio.get_running_loop()
    if running := [
        task for task, text in list(_abandoned.items()) if text == question.text and task.get_loop() is loop
    ]:
        if context.attempt is None or not context.attempt.number:
            context.channel.emit(Notice("Waiting for a tool that was still running when the last job stopped."))
        await asyncio.wait(running, timeout=_SECONDS_FOR_AN_ABANDONED_TOOL)
