"""Asks a provider to compact, and sends it no more of the history than its last checkpoint leaves."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from kedi_lang.adapters.transcripts import Transcript
from kedi_lang.calls.shortening.notes import ReplyNote
from kedi_lang.model.call_errors import MissingAdapterCapabilityError
from kedi_lang.model.question import Message, Question

_NAMED = re.compile(r"(openai|anthropic)[:/]|(openai)-responses:")


def provider_of(question: Question, transcript: Transcript, backup: str | None = None) -> str:
    """Raises for a model that cannot compact."""
    name, own = backup or question.model_name, getattr(question.backend.instance, "model", None)
    if backup or question.model or own is None or isinstance(own, str):
        provider = (named := _NAMED.match(name)) and (named[1] or named[2])
    else:
        provider = transcript.compacting_provider(own)
    if not provider:
        hint = "Name a model that starts with openai: or anthropic:, or use a processor."
        raise MissingAdapterCapabilityError("native_compaction", name, hint=hint)
    return provider


def management(provider: str, threshold: int | None) -> Any:
    """A request's `context_management`."""
    if provider == "openai":
        return [{"type": "compaction"} | ({"compact_threshold": threshold} if threshold else {})]
    trigger = {"trigger": {"type": "input_tokens", "value": threshold}} if threshold else {}
    return {"edits": [{"type": "compact_20260112", **trigger}]}


def from_last_checkpoint(history: tuple[Message, ...]) -> tuple[Message, ...]:
    """Starts with the prompt that the checkpoint came in answer to, since a conversation starts with the user."""
    start = prompt = 0
    has_checkpoint = False
    for at, message in enumerate(history):
        if message.role == "user":
            prompt = at
        elif isinstance(message.native, ReplyNote) and message.native.checkpoint:
            start, has_checkpoint = prompt, True
    if not has_checkpoint:
        return history
    # The model no longer sees what that prompt attached, so a later one must attach it again.
    return replace(history[start], text=history[start].own_text, attachments=()), *history[start + 1 :]
