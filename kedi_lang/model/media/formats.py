"""Tells a format by its first bytes, since names are often wrong. Only the kind of a text goes by its name."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, cast

Kind = Literal["image", "audio", "video", "document"]
PDF = "application/pdf"
PLAIN_TEXT = "text/plain"


class Format(NamedTuple):
    title: str
    media_type: str
    suffixes: str
    start: bytes | None = None
    """A pattern. A text has none."""

    @property
    def kind(self) -> Kind:
        return kind_of(self.media_type)


FORMATS = (
    Format("PNG", "image/png", "png", rb"\x89PNG\r\n\x1a\n"),
    Format("JPEG", "image/jpeg", "jpg jpeg", rb"\xff\xd8\xff"),
    Format("GIF", "image/gif", "gif", rb"GIF8[79]a"),
    Format("WebP", "image/webp", "webp", rb"RIFF....WEBP"),
    Format("WAV", "audio/wav", "wav", rb"RIFF....WAVE"),
    Format("MP3", "audio/mpeg", "mp3", rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    Format("OGG", "audio/ogg", "ogg oga opus", rb"OggS\x00"),
    Format("FLAC", "audio/flac", "flac", rb"fLaC[\x00\x80]"),
    Format("AIFF", "audio/aiff", "aiff aif", rb"FORM....AIF[FC]"),
    Format("AAC", "audio/aac", "aac", rb"\xff[\xf0\xf1\xf8\xf9]"),
    Format("MOV", "video/quicktime", "mov", rb"....ftypqt|\x00...(moov|mdat|wide)"),
    Format("3GP", "video/3gpp", "3gp", rb"....ftyp3g"),
    Format("MP4", "video/mp4", "mp4 m4v", rb"\x00...ftyp(?!hei|hev|mif1|msf1|avi[fs]|M4[AB] )"),
    Format("WebM", "video/webm", "webm", rb"\x1aE\xdf\xa3.{,60}webm"),
    Format("MKV", "video/x-matroska", "mkv", rb"\x1aE\xdf\xa3"),
    Format("FLV", "video/x-flv", "flv", rb"FLV\x01"),
    Format("MPEG", "video/mpeg", "mpeg mpg", rb"\x00\x00\x01[\xb3\xba]"),
    Format("WMV", "video/x-ms-wmv", "wmv", rb"0&\xb2u\x8ef\xcf\x11"),
    Format("PDF", PDF, "pdf", rb"(\xef\xbb\xbf)?\s{,64}%PDF-\d"),
    Format("plain text", PLAIN_TEXT, "txt"),
    Format("Markdown", "text/markdown", "md markdown"),
    Format("CSV", "text/csv", "csv"),
    Format("HTML", "text/html", "html htm"),
    Format("JSON", "application/json", "json"),
    Format("XML", "application/xml", "xml"),
    Format("YAML", "application/yaml", "yaml yml"),
    Format("TOML", "application/toml", "toml"),
)
_OTHER_SPELLINGS = {
    "image/jpg": "image/jpeg",
    "audio/mp3": "audio/mpeg",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "text/xml": "application/xml",
    "text/yaml": "application/yaml",
}
# What people have at hand and no provider takes, each with what to convert it to.
_REFUSED = (
    (rb"....ftyp(hei|hev|mif1|msf1)", "a HEIC picture", "JPEG"),
    (rb"....ftypavi[fs]", "an AVIF picture", "JPEG"),
    (rb"II\*\x00|MM\x00\*", "a TIFF picture", "PNG"),
    (rb"BM....\x00\x00\x00\x00", "a BMP picture", "PNG"),
    (rb"....ftypM4[AB] ", "M4A audio", "MP3"),
    (rb"RIFF....AVI ", "an AVI video", "MP4"),
)
_ARCHIVE = (rb"PK\x03\x04|\xd0\xcf\x11\xe0", "an Office file or a ZIP archive", "PDF")


def kind_of(media_type: str) -> Kind:
    family = media_type.partition("/")[0]
    return cast(Kind, family) if family in ("image", "audio", "video") else "document"


def format_of_bytes(data: bytes | bytearray) -> Format | None:
    return next((one for one in FORMATS if one.start and re.match(one.start, data, re.DOTALL)), None)


def format_of_name(name: str) -> Format | None:
    suffix = PurePosixPath(name).suffix[1:].lower()
    return next((one for one in FORMATS if suffix in one.suffixes.split()), None)


def format_of_type(media_type: str) -> Format | None:
    plain = media_type.partition(";")[0].strip().lower()
    return next((one for one in FORMATS if one.media_type == _OTHER_SPELLINGS.get(plain, plain)), None)


def refused_format(data: bytes) -> tuple[str, str] | None:
    """What it is, and what it should be converted to."""
    found = (one[1:] for one in (*_REFUSED, _ARCHIVE) if re.match(one[0], data, re.DOTALL))
    return next(found, None)


def are_of_media(data: bytes | bytearray) -> bool:
    """Also in a format that is refused."""
    return bool(format_of_bytes(data) or any(re.match(start, data, re.DOTALL) for start, _, _ in _REFUSED))


def titles(kind: Kind | None) -> str:
    return ", ".join(one.title for one in FORMATS if kind in (None, one.kind))
