"""The handlers that bring messages into a call that is under way: a parent's to its child, and a child's to its parent.

What a parent sends is part of the child's identity, but the request at which it happened to arrive is not. A replay
therefore finds the final answer whatever its timing. What a child sends is like the result of a tool.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.conversation import unanswered
from kedi_lang.calls.mailbox import Mailbox
from kedi_lang.model.backends import PROMPT_EVENT
from kedi_lang.model.call_errors import ModelCallError, PromptDenied, SharedCallError
from kedi_lang.model.question import Answer, CallKind, Message, Question, ToolSpec
from kedi_lang.system.loop import in_thread

_SECONDS_TO_STOP, _SECONDS_BETWEEN_LOOKS = 5, 0.01
_CUT_SHORT = "The tool call was interrupted, and gave no result."


class _NewMail(Exception):
    """Takes a call back to `attend`, from just before its next request."""


def attend(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    """Asks again, with the conversation so far, for as long as messages come."""
    return ask(question, context) if context.attempt is None else _attend(question, context, ask, *context.attempt)


def deliver(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    """Comes before each request."""
    if context.attempt is not None and context.attempt.mailbox.unread:
        raise _NewMail
    if context.reports is not None and (heard := context.reports()):
        record = context.channel.call
        record.exchange += tuple(Message("user", text) for text in heard)
        question = replace(question, follow_up=record.exchange)
    return ask(question, context)


async def _attend(question: Question, context: CallContext, ask: Ask, box: Mailbox, attempt: int) -> Answer:
    record = context.channel.call
    if attempt:
        await _resume(box)
        box.has_more(attempt)
        await _read(question, box, attempt)
        record.is_sequel = box.was_answered
    if (hooks := question.hooks) is not None:
        hooks.rulings[:0], box.rulings = box.rulings, hooks.rulings
    question, context = _watching_tools(question, context, box)
    box.is_in_use = True
    try:
        while True:
            asked = _next_turn(question, box) if question.backend.is_harness else replace(question, follow_up=box.turns)
            before, record.exchange = box.turns if question.backend.is_harness else (), asked.follow_up
            try:
                answer = await ask(replace(asked, received=box.read), context)
            except BaseException as error:
                box.turns = before + record.exchange
                # A cassette may lack the answer to the bare task only because a message came first.
                if not (isinstance(error, _NewMail | SharedCallError) and box.has_more(attempt)):
                    raise
            else:
                box.turns = before + answer.turns
                if not box.has_more(attempt):
                    box.was_answered = True
                    record.exchange = record.exchange if answer.provenance == "model" else answer.turns
                    return replace(answer, turns=box.turns)
            await _read(question, box, attempt)
    finally:
        box.is_in_use = False


async def _read(question: Question, box: Mailbox, attempt: int) -> None:
    """A message is a prompt too, so the child's hooks may edit or deny it."""
    while box.unread:
        text, hooks = box.unread[0], question.hooks
        if hooks is not None and hooks.sees_prompts:
            verdict = await in_thread(partial(hooks.decide, PROMPT_EVENT, {"content": text}, media=(), attachments={}))
            if "deny" in verdict:
                raise PromptDenied(f"a hook denied the message: {verdict['deny']}", hint="It was not sent.")
            text = verdict.get("edit", text)
        box.read_next(attempt, text)


async def _resume(box: Mailbox) -> None:
    """Wait for the attempt before to stop, and settle the tool calls that it left open."""
    await _outlast("its request", lambda: box.is_in_use)
    use, calls = box.tool_use, unanswered(box.turns)
    names = ", ".join(box.running_tools or [call.name for call in calls[:1]])
    await _outlast(f"its tool {names}", lambda: bool(box.running_tools or (use and not use.done())))
    heard = use.result() if use and not (use.cancelled() or use.exception()) else None
    for call in calls:
        box.turns += (heard if heard and heard.answers is call else Message("tool", _CUT_SHORT, answers=call),)


async def _outlast(what: str, goes_on: Callable[[], bool]) -> None:
    try:
        async with asyncio.timeout(_SECONDS_TO_STOP):
            while goes_on():
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
    except TimeoutError:
        raise ModelCallError(
            f"the subagent was interrupted, but {what} did not stop in {_SECONDS_TO_STOP} s",
            hint="Use send, which lets it end first, or give the tool a timeout.",
        ) from None


def _watching_tools(question: Question, context: CallContext, box: Mailbox) -> tuple[Question, CallContext]:
    """No cancellation stops a tool's thread. `tool_use` does not cover those that a harness or code has called."""
    connect = context.mcp_tools

    def run(tool: ToolSpec, /, **arguments: Any) -> Any:
        box.running_tools.append(tool.name)
        try:
            return tool.fn(**arguments)
        finally:
            box.running_tools.remove(tool.name)

    def watched(tools: Sequence[ToolSpec]) -> tuple[ToolSpec, ...]:
        return tuple(replace(tool, fn=partial(run, tool)) for tool in tools)

    async def mcp_tools(asked: Question) -> Sequence[ToolSpec]:
        return watched(await connect(asked))

    return replace(question, tools=watched(question.tools)), context._replace(mcp_tools=mcp_tools)


def _next_turn(question: Question, box: Mailbox) -> Question:
    """A harness takes one prompt a turn, so the messages are its next prompt, or join one that it never answered."""
    answered = max((at + 1 for at, turn in enumerate(box.turns) if turn.role == "assistant"), default=0)
    text = "\n\n".join(turn.text for turn in box.turns[answered:])
    if not answered:
        return replace(question, parts=(*question.parts, f"\n\n{text}")) if text else question
    history = (*(question.history or ()), question.asked, *box.turns[:answered])
    kind = CallKind.QUESTION if question.output else CallKind.RAW
    return replace(question, kind=kind, parts=(text,), history=history, substituted=(), attachments=())
