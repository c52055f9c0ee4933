"""The `Transcript` of Pydantic AI."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as parts

from kedi_lang.adapters.pydantic.messages import turns_of
from kedi_lang.model.question import Message

_OF_A_CHECKPOINT = ("id", "content", "encrypted_content", "kind", "provider_name", "provider_details")
_COMPACTING = {"OpenAIResponsesModel": "openai", "AnthropicModel": "anthropic"}


def preamble(instructions: str | None) -> list[Any]:
    """Instructions are a member of each request."""
    return []


def entries(messages: Sequence[Message], instructions: str | None) -> list[Any]:
    return turns_of(messages, instructions)


def is_entry(value: object) -> bool:
    return isinstance(value, parts.ModelRequest | parts.ModelResponse)


def as_text(entry: Any) -> Message | None:
    is_reply = isinstance(entry, parts.ModelResponse)
    textual = parts.TextPart if is_reply else (parts.UserPromptPart, parts.SystemPromptPart)
    texts: list[Any] = [part.content if isinstance(part, textual) else None for part in entry.parts]
    if not all(isinstance(text, str) for text in texts):
        return None
    return Message("assistant" if is_reply else "user", "\n\n".join(texts))


def is_signed(reply: object) -> bool:
    return any(isinstance(part, parts.ThinkingPart) and part.signature for part in getattr(reply, "parts", ()))


def checkpoint_in(reply: object) -> dict[str, Any] | None:
    for part in reversed(getattr(reply, "parts", ())):
        # One with neither is a compaction that failed.
        if isinstance(part, parts.CompactionPart) and (part.content or part.encrypted_content):
            return {name: value for name in _OF_A_CHECKPOINT if (value := getattr(part, name))}
    return None


def with_checkpoint(checkpoint: Mapping[str, Any], message: Message) -> object:
    (reply,) = turns_of([replace(message, native=None)], None)
    part = parts.CompactionPart(**{name: checkpoint[name] for name in _OF_A_CHECKPOINT if name in checkpoint})
    assert isinstance(reply, parts.ModelResponse)
    return parts.ModelResponse([part, *reply.parts], provider_name=part.provider_name)


def without_continuation(reply: object) -> object:
    return replace(reply, provider_response_id=None) if isinstance(reply, parts.ModelResponse) else reply


def compacting_provider(model: object) -> str | None:
    return next(filter(None, (_COMPACTING.get(kind.__name__) for kind in type(model).__mro__)), None)


def compaction_settings(provider: str, management: object) -> dict[str, Any]:
    return {f"{provider}_context_management": management}
