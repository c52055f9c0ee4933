"""Follows the messages of one Claude Code turn to its reply or its failure."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from claude_agent_sdk import AssistantMessage, Message, ResultMessage, StreamEvent, SystemMessage

from kedi_lang.adapters.claude.options import OUTPUT_TOOL
from kedi_lang.adapters.harness.turn import Turn
from kedi_lang.adapters.http_errors import detail_of, refused
from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError, SharedCallError, TransientCallError
from kedi_lang.model.question import Answer
from kedi_lang.model.usage import Usage

_KEY = "ANTHROPIC_API_KEY"
_ADVICE = {
    "error_max_turns": "Raise max_turns under > settings:.",
    "error_max_budget_usd": "Raise max_budget_usd under > settings:.",
    "error_max_structured_output_retries": "Say more exactly what the prompt wants, or widen the type.",
}


async def reply_from(messages: AsyncIterator[Message], turn: Turn, *, is_structured: bool) -> Answer | None:
    """`None` if the messages end before the result."""
    written: list[str] = []
    is_writing_output = lacks_login = False
    async for message in messages:
        match message:
            case StreamEvent(parent_tool_use_id=None, event={"content_block": block}):
                turn.end_message()
                if is_writing_output := block.get("name") == OUTPUT_TOOL:
                    written.clear()
                elif block["type"] == "text":
                    turn.begin_message()
            case StreamEvent(parent_tool_use_id=None, event={"delta": {"text": text}}):
                turn.show_text(text)
            case StreamEvent(parent_tool_use_id=None, event={"delta": {"partial_json": piece}}) if is_writing_output:
                written.append(piece)
            case SystemMessage(subtype="api_retry", data={"error_status": int(status)} as data):
                # Claude Code would go on retrying a wrong key for minutes.
                if not isinstance(
                    error := refused(status, data.get("error"), None, "claude", _KEY), TransientCallError
                ):
                    raise error
            case AssistantMessage(error="authentication_failed"):
                lacks_login = True
            case ResultMessage(is_error=True):
                raise _failure(message, lacks_login)
            case ResultMessage():
                text = message.result or ""
                if is_structured and message.structured_output is not None:
                    text = _exact(message.structured_output, "".join(written))
                return Answer(text, _usage(message), native=message.session_id)
    return None


def _exact(output: Any, written: str) -> str:
    """JavaScript has rounded the large integers of `output`, so the model's own text is better where they agree."""
    text = json.dumps(output, ensure_ascii=False)
    with suppress(ValueError):
        if json.loads(written, parse_int=float) == json.loads(text, parse_int=float):
            return written
    return text


def _failure(result: ResultMessage, lacks_login: bool) -> ModelCallError:
    detail = detail_of(result.result or "; ".join(result.errors or ()) or result.subtype)
    if result.api_error_status:
        return refused(result.api_error_status, detail, None, "claude", _KEY)
    if lacks_login:
        hint = f"Sign in to Claude Code, or set {_KEY}; in a notebook, run %kedi key {_KEY}"
        return SharedCallError(f"claude has no credentials: {detail}", hint=hint)
    hint = _ADVICE.get(result.subtype, "Check the connection and the settings, and try again.")
    return InvalidReplyError(f"claude gave no answer: {detail}", hint=hint, usage=_usage(result))


def _usage(result: ResultMessage) -> Usage:
    counts = result.usage or {}
    cached = counts.get("cache_read_input_tokens", 0)
    read = counts.get("input_tokens", 0) + counts.get("cache_creation_input_tokens", 0) + cached
    return Usage(read, counts.get("output_tokens", 0), cached, result.total_cost_usd)
