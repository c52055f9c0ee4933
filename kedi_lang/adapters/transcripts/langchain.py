"""The `Transcript` of LangChain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from kedi_lang.adapters.langchain import turn_of
from kedi_lang.adapters.media_parts import with_tool_media_apart
from kedi_lang.model.question import Message

_OF_A_CHECKPOINT = ("id", "content", "encrypted_content", "signature")
_COMPACTING = {"BaseChatOpenAI": "openai", "ChatAnthropic": "anthropic"}


def preamble(instructions: str | None) -> list[Any]:
    return [SystemMessage(instructions)] if instructions else []


def entries(messages: Sequence[Message], instructions: str | None) -> list[Any]:
    return list(map(turn_of, with_tool_media_apart(messages)))


def is_entry(value: object) -> bool:
    return isinstance(value, BaseMessage)


def as_text(entry: Any) -> Message | None:
    is_reply = isinstance(entry, AIMessage) and not (entry.tool_calls or entry.invalid_tool_calls)
    if not (is_reply or isinstance(entry, HumanMessage | SystemMessage)):
        return None
    if any(block.get("type") != "text" for block in _blocks(entry)):
        return None
    return Message("assistant" if is_reply else "user", str(entry.text))


def is_signed(reply: object) -> bool:
    return any(
        block.get("type") in ("thinking", "redacted_thinking", "reasoning")
        and any(map(block.get, ("signature", "data", "encrypted_content")))
        for block in _blocks(reply)
    )


def checkpoint_in(reply: object) -> dict[str, Any] | None:
    for block in reversed(_blocks(reply)):
        if block.get("type") == "compaction" and (block.get("content") or block.get("encrypted_content")):
            return {name: block[name] for name in _OF_A_CHECKPOINT if block.get(name)}
    return None


def with_checkpoint(checkpoint: Mapping[str, Any], message: Message) -> object:
    block = {"type": "compaction"} | {name: checkpoint[name] for name in _OF_A_CHECKPOINT if name in checkpoint}
    content = [block, *[{"type": "text", "text": message.text}] * bool(message.text)]
    return turn_of(replace(message, native=None)).model_copy(update={"content": content})


def without_continuation(reply: object) -> object:
    if not isinstance(reply, AIMessage):
        return reply
    details = {name: value for name, value in reply.response_metadata.items() if name != "id"}
    return reply.model_copy(update={"response_metadata": details})


def compacting_provider(model: object) -> str | None:
    if getattr(model, "use_responses_api", None) is False:
        return None
    return next(filter(None, (_COMPACTING.get(kind.__name__) for kind in type(model).__mro__)), None)


def compaction_settings(provider: str, management: object) -> dict[str, Any]:
    # Unlike Pydantic AI, LangChain does not ask for the beta by itself.
    return {"context_management": management} | ({"betas": ["compact-2026-01-12"]} if provider == "anthropic" else {})


def _blocks(message: object) -> list[dict[str, Any]]:
    content = getattr(message, "content", "")
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
