"""Media in Pydantic AI's terms."""

from __future__ import annotations

from typing import Any

from pydantic_ai import messages as parts
from pydantic_ai.models import Model

from kedi_lang.model.call_errors import UnreadableMediaError
from kedi_lang.model.media import Media
from kedi_lang.model.question import Message, Question

_URLS: dict[str, Any] = {
    "image": parts.ImageUrl,
    "audio": parts.AudioUrl,
    "video": parts.VideoUrl,
    "document": parts.DocumentUrl,
}
_FLAGS = {"image": "image", "audio": "audio_file", "video": "video", "document": "document"}


def check_profile(question: Question, model: Model) -> None:
    """Pydantic AI would put a note in the place of a tool's media that the model cannot read."""
    profile: Any = model.profile
    for one in question.every_attachment():
        if one.native is None:
            continue
        types = profile.get(f"supported_{one.kind}_media_types") or (one.media_type,)
        if not profile.get(f"supports_{_FLAGS[one.kind]}_input", True) or one.media_type not in types:
            hint = "OpenAI's audio models take the prefix openai-chat:." if one.kind == "audio" else ""
            raise UnreadableMediaError(question.model_name, one.id, one.media_type, hint=hint or "Use another model.")


def content_of(message: Message) -> Any:
    if not (message.has_media or (message.role == "tool" and message.attachments)):
        return message.text
    return [piece if isinstance(piece, str) else _part(piece) for piece in message.content]


def _part(media: Media) -> Any:
    metadata = _video_metadata(media.options) or None
    if media.uploaded_to:
        provider: Any = media.uploaded_to
        return parts.UploadedFile(str(media.url), provider, media_type=media.media_type, vendor_metadata=metadata)
    if media.url:
        return _URLS[media.kind](media.url, media_type=media.media_type, vendor_metadata=metadata)
    return parts.BinaryContent(media.data, media_type=media.media_type, vendor_metadata=metadata)


def _video_metadata(options: dict[str, Any]) -> dict[str, Any]:
    metadata: dict[str, Any] = {f"{edge}_offset": f"{options[edge]}s" for edge in ("start", "end") if edge in options}
    if "fps" in options:
        metadata["fps"] = options["fps"]
    if "resolution" in options:
        metadata["media_resolution"] = {"level": f"MEDIA_RESOLUTION_{options['resolution'].upper()}"}
    return metadata
