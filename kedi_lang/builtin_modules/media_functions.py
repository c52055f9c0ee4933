"""The functions of `> import: media`."""

from __future__ import annotations

from typing import Any

from kedi_lang.model.media import Audio, Document, Image, Media, MediaError, Video


def image(source: Any) -> Image:
    """A PNG, JPEG, GIF or WebP picture, from a path, a URL or a data: URI."""
    return Image.coerce(source)


def audio(source: Any) -> Audio:
    """WAV, MP3, OGG, FLAC, AIFF or AAC, from a path, a URL or a data: URI."""
    return Audio.coerce(source)


def video(
    source: Any,
    start: float | None = None,
    end: float | None = None,
    fps: float | None = None,
    resolution: str | None = None,
) -> Video:
    """A video from a path, a URL or a data: URI. Only Gemini takes the options; start and end are in seconds."""
    given: dict[str, Any] = {name: _number(value) for name, value in (("start", start), ("end", end), ("fps", fps))}
    given["resolution"] = resolution
    return Video.coerce(source).with_settings(**{name: value for name, value in given.items() if value is not None})


def document(source: Any) -> Document:
    """A PDF or a UTF-8 text, from a path, a URL or a data: URI."""
    return Document.coerce(source)


def save(media: Media, path: str) -> str:
    """Write the bytes to a file, with any missing folders, and give its path."""
    if not isinstance(media, Media):
        raise MediaError(f"save takes a media value, not a {type(media).__name__}", hint="Pass it in backticks.")
    return media.save(path)


def _number(value: Any) -> Any:
    """In `<<video(clip.mp4, 5, 20)>>` the numbers are text."""
    return float(value) if isinstance(value, str) and value.replace(".", "", 1).isdecimal() else value
