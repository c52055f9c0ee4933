"""What is noted on the turns of a shortened conversation, as their `Message.native`.

A kept answer brings back its notes, so a processor sees the same groups in a replay as it did in the recording.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from kedi_lang.adapters.transcripts import Transcript
from kedi_lang.calls.fallback import BackupsOwn
from kedi_lang.model.question import Message


class PromptNote(NamedTuple):
    run_id: str
    source_location: str
    cache_epoch: int
    """That of the conversation when the call ended."""


class ReplyNote(NamedTuple):
    is_signed: bool
    checkpoint: dict[str, Any] | None
    reply: object = None
    """The adapter's own, if that is still to be had and can be sent back."""


def note_on(message: Message) -> ReplyNote | None:
    """Whichever model gave the reply."""
    native = message.native.native if isinstance(message.native, BackupsOwn) else message.native
    return native if isinstance(native, ReplyNote) else None


def for_adapter(message: Message, transcript: Transcript) -> Message:
    """With the `native` that its framework takes."""
    if not isinstance(note := message.native, ReplyNote):
        return message
    if note.reply is None and note.checkpoint is not None:
        return replace(message, native=transcript.with_checkpoint(note.checkpoint, message))
    return replace(message, native=note.reply)


def without_continuation(message: Message, transcript: Transcript) -> Message:
    def cut(native: object) -> object:
        if isinstance(native, BackupsOwn):
            return native._replace(native=cut(native.native))
        if isinstance(native, ReplyNote):
            return native._replace(reply=cut(native.reply))
        return transcript.without_continuation(native)

    return replace(message, native=cut(message.native)) if message.role == "assistant" else message
