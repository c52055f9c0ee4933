"""Messages with media, in the forms of the APIs that Kedi writes itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from kedi_lang.model.attachments import Attachment, written_out
from kedi_lang.model.question import Message

if TYPE_CHECKING:
    from kedi_lang.model.media import Media

PDF_NAME = "document.pdf"
"""OpenAI insists on a name, and the real one is never sent."""


def chat_content(message: Message) -> str | list[dict[str, Any]]:
    """For Chat Completions."""
    return list(map(_chat_part, message.content)) if message.has_media else message.text


def _chat_part(piece: str | Media) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.kind == "image":
        return {"type": "image_url", "image_url": {"url": piece.uri}}
    if piece.kind == "audio":
        encoding = "wav" if piece.media_type == "audio/wav" else "mp3"
        return {"type": "input_audio", "input_audio": {"data": piece.base64, "format": encoding}}
    return {"type": "file", "file": {"file_data": piece.uri, "filename": PDF_NAME}}


def anthropic_block(piece: str | Media) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    return {"type": piece.kind, "source": {"type": "base64", "media_type": piece.media_type, "data": piece.base64}}


def after_instructions(instructions: str | None, message: Message) -> list[str | Media]:
    """For an agent that takes no instructions apart."""
    first, *rest = message.content
    return [f"{instructions}\n\n{first}" if instructions else first, *rest]


def with_tool_media_apart(messages: Sequence[Message]) -> Iterator[Message]:
    """Moves the media of tool results to a user message after the last of them, which every provider takes."""
    held: list[Attachment] = []
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if message.role != "tool" or not (held or message.attachments):
            yield message
            continue
        held += message.attachments
        yield Message("tool", message.text, answers=message.answers)
        if following is None or following.role != "tool":
            yield Message("user", written_out(held), attachments=tuple(held))
            held = []
