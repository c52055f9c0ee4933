"""The media values. Each is immutable, and equal to any other with the same content."""

from __future__ import annotations

import base64
import binascii
import hashlib
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Protocol, Self, cast, runtime_checkable
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from kedi_lang.model.errors import wrong_type
from kedi_lang.model.lazy import lazy
from kedi_lang.model.media import contents, files, formats
from kedi_lang.model.media.errors import MediaError
from kedi_lang.model.media.formats import Format, Kind

_SCHEMES = ("http", "https", "s3", "gs")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_YOUTUBE = ("youtu.be", "youtube.com", "www.youtube.com", "m.youtube.com")
_TYPES_OF_UNNAMED_URLS = {"image": "image/jpeg", "audio": "audio/mpeg", "video": "video/mp4", "document": formats.PDF}
_LONGEST_SIDE_SHOWN = 800
_KEEP: Any = object()


@runtime_checkable
class Referable(Protocol):
    """An object that says what `<<x>>` sends for it, also from inside a list or a record. `<x>` stays its `str()`."""

    def __kedi_reference__(self) -> object:
        """Media, text, or anything else that a reference takes."""


@dataclass(frozen=True, eq=False, repr=False)
class Media:
    """A picture, audio, a video or a document. Make one with `from_path`, `from_url`, `from_bytes` or `coerce`."""

    kind: ClassVar[Any] = None

    media_type: str
    fingerprint: str
    """A digest of what it was made from, which names it in the store and in cassettes.

    That is `sha256`, except where Kedi encodes the bytes, since two machines may not encode them alike.
    """
    _content: bytes | Callable[[], bytes] | None = None
    url: str | None = None
    name: str | None = None
    """Its ID in a prompt."""
    filename: str | None = None
    """For labels and errors. No model is sent it."""
    uploaded_to: str | None = None
    """The provider that holds it. `url` is then the file's ID."""

    @classmethod
    def from_path(cls, path: files.Location, name: str | None = None, *, encoding: str | None = None) -> Self:
        """Read and check a file. `name` is its ID in a prompt, and `encoding` that of a text which is not UTF-8."""
        data, filename = files.read(path), Path(path).name
        return cls._read(data, formats.format_of_name(filename), str(path), name, filename, encoding)

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str | None = None, name: str | None = None) -> Self:
        """Check and hold bytes. They decide the media type of anything but text."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"from_bytes takes bytes, not {type(data).__name__}")
        return cls._read(bytes(data), formats.format_of_type(media_type or ""), name or "the data", name)

    @classmethod
    def from_url(cls, url: str, name: str | None = None, *, media_type: str | None = None) -> Self:
        """Refer to a URL. Nothing is fetched until a model that takes no URLs is asked."""
        if url[:5].lower() == "data:":
            return cls._from_data_uri(url, name)
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise MediaError(f"{url.rpartition('@')[2].partition('?')[0][:200]} is not a URL: {error}") from None
        if parts.scheme not in _SCHEMES or not parts.hostname or parts.username is not None:
            shown = f"{parts.scheme}://{parts.hostname or ''}{parts.path}"[:200] if parts.scheme else url[:200]
            raise MediaError(f"{shown} is not a URL of media", hint="Give an http or https URL without a password.")
        filename = PurePosixPath(unquote(parts.path)).name or parts.hostname
        found = formats.format_of_type(media_type) if media_type else formats.format_of_name(filename)
        kind = cls.kind or (found.kind if found else "video" if parts.hostname in _YOUTUBE else None)
        if kind is None:
            raise MediaError(f"the URL of {filename} does not tell its kind", hint="Use Image.from_url or its like.")
        if found and found.start:
            contents.check_kind(found.kind, kind, filename)
        media_type = found.media_type if found and found.kind == kind else _TYPES_OF_UNNAMED_URLS[kind]
        return cast(Self, CLASSES[kind](media_type, _sha256(url.encode()), None, url, name, filename))

    @classmethod
    def coerce(cls, source: object) -> Self:
        """From a path under the working directory, a URL, a `data:` URI, bytes, or anything that holds media."""
        if isinstance(source, str) and (_URL.match(source) or source[:5].lower() == "data:"):
            return cls.from_url(source)
        if isinstance(source, str | os.PathLike):
            return cls.from_path(source)
        if isinstance(source, bytes | bytearray):
            return cls.from_bytes(bytes(source))
        found = as_media(source.__kedi_reference__() if isinstance(source, Referable) else source)
        if found is None:
            shown = repr(source) if source is None or isinstance(source, float) else f"a {type(source).__name__}"
            raise MediaError(f"{shown} is not a source of media", hint="Give a path, a URL, bytes or a media value.")
        contents.check_kind(found.kind, cls.kind, str(found))
        return cast(Self, found)

    @classmethod
    def deferred(
        cls, make: Callable[[], bytes], media_type: str, fingerprint: str, filename: str | None = None
    ) -> Self:
        """One whose bytes are made each time that they are read, and never kept.

        `fingerprint` must change whenever they would. `make` may be called from any thread, is pickled with the value,
        and is not called for an answer that is stored.
        """
        made = CLASSES[formats.kind_of(media_type)](media_type, _sha256(fingerprint.encode()), make, filename=filename)
        return cast(Self, made)

    @classmethod
    def _read(
        cls,
        data: bytes,
        claimed: Format | None,
        subject: str,
        name: str | None,
        filename: str | None = None,
        encoding: str | None = None,
    ) -> Self:
        ready, media_type = contents.checked(data, cls.kind, claimed, subject, encoding)
        kind = formats.kind_of(media_type)
        fingerprint = _sha256(data if kind == "image" or media_type == formats.PDF else ready)
        return cast(Self, CLASSES[kind](media_type, fingerprint, ready, None, name, filename))

    @classmethod
    def _from_data_uri(cls, uri: str, name: str | None) -> Self:
        head, _, body = uri[len("data:") :].partition(",")
        contents.check_length(len(body) // 4, "the data: URI")
        data = unquote_to_bytes(body)
        try:
            data = base64.b64decode(b"".join(data.split()), validate=True) if head.endswith(";base64") else data
        except binascii.Error as error:
            raise MediaError(f"the data: URI is cut short or damaged: {error}") from None
        return cls._read(data, formats.format_of_type(head), "the data: URI", name)

    @property
    def data(self) -> bytes:
        """Its bytes. A value that is only a URL has none."""
        if self._content is None:
            raise MediaError(f"{self} is not on this machine, so it has no bytes", hint="Download it first.")
        return self._content if isinstance(self._content, bytes) else self._content()

    @lazy
    def size(self) -> int | None:
        """In bytes. A URL has none."""
        return None if self.url else len(self.data)

    @lazy
    def sha256(self) -> str | None:
        return None if self.url else _sha256(self.data)

    @property
    def is_deferred(self) -> bool:
        return callable(self._content)

    @property
    def is_text(self) -> bool:
        return self.kind == "document" and self.media_type != formats.PDF

    @property
    def is_fetchable(self) -> bool:
        parts = urlsplit(self.url or "")
        return parts.scheme in ("http", "https") and parts.hostname not in _YOUTUBE and not self.uploaded_to

    @property
    def options(self) -> dict[str, Any]:
        return {}

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def uri(self) -> str:
        """Its URL, or else a `data:` URI."""
        return self.url or f"data:{self.media_type};base64,{self.base64}"

    def loaded(self) -> Self:
        """A copy that keeps its bytes."""
        if not self.is_deferred:
            return self
        contents.check_length(len(data := self.data), str(self))
        return replace(self, _content=data)

    def fetched(self, data: bytes, media_type: str) -> Self:
        """A copy that holds what its URL gave."""
        claimed = formats.format_of_type(media_type) or formats.format_of_name(self.filename or "")
        if self.filename and (named := formats.format_of_name(self.filename)) and named.start:
            claimed = named
        data, media_type = contents.checked(data, self.kind, claimed, str(self))
        return replace(self, media_type=media_type, _content=data, url=None)

    def save(self, path: files.Location) -> str:
        """Write its bytes to a file, and give the path. This creates folders and overwrites."""
        files.write(path, self.data)
        return os.fspath(path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Media) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[object, ...]:
        return self.media_type, self.fingerprint, *self.options.items()

    def __str__(self) -> str:
        title = " ".join(filter(None, (self.kind, self.filename or self.name)))
        size = "" if self.url or self.is_deferred else f" · {binary_size(len(self.data))}"
        return f"<{title} · {self.media_type}{size}>"

    def __repr__(self) -> str:
        # The keys of a table's rows are made of this, so it tells contents apart and can never change.
        options = "".join(f" · {name}={value}" for name, value in self.options.items())
        title = " ".join(filter(None, (self.kind, self.filename or self.name)))
        return f"<{title} · {self.media_type}{options} · {self.fingerprint[:12]}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def as_json(self) -> dict[str, str | None]:
        where = {"url": self.url} if self.url else {"data": self.base64}
        return {"kind": self.kind, "media_type": self.media_type, "name": self.name, **where}

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        # No JSON validates as media, so a model's reply can never make Kedi read a path or fetch a URL.
        as_json = core_schema.plain_serializer_function_ser_schema(Media.as_json, when_used="json")
        return core_schema.is_instance_schema(cls, serialization=as_json)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: object) -> Any:
        message = f"a model cannot give {cls.__name__}: generating media is an upstream feature that is not supported"
        hint = "Ask for text or data. To send media to a model, write <<name>>."
        raise wrong_type(message, hint)


@dataclass(frozen=True, eq=False, repr=False)
class Image(Media):
    """A picture: PNG, JPEG, GIF or WebP."""

    kind = "image"

    def thumbnail(self, longest_side: int) -> bytes:
        """A small copy, as the bytes of a JPEG."""
        from kedi_lang.model.media import pictures

        return pictures.thumbnail(self.data, self.media_type, longest_side)

    def _repr_jpeg_(self) -> bytes | None:
        # Scaled down, or each photo would add megabytes to the notebook.
        return None if self.url else self.thumbnail(_LONGEST_SIDE_SHOWN)


@dataclass(frozen=True, eq=False, repr=False)
class Audio(Media):
    """A recording: WAV, MP3, OGG, FLAC, AIFF or AAC."""

    kind = "audio"

    def _repr_html_(self) -> str | None:
        return None if self.url else f'<audio controls src="{self.uri}"></audio>'


@dataclass(frozen=True, eq=False, repr=False)
class Video(Media):
    """A video file, or a YouTube URL."""

    kind = "video"

    start: float | None = None
    end: float | None = None
    fps: float | None = None
    resolution: str | None = None

    def __post_init__(self) -> None:
        for name in ("start", "end", "fps"):
            value = getattr(self, name)
            if value is not None and (type(value) not in (int, float) or not 0 <= value < math.inf):
                raise MediaError(f"{name} cannot be {value!r}", hint="Give a number, zero or more.")
        if self.end is not None and self.end <= (self.start or 0):
            raise MediaError(f"end is {self.end}, which is not after the start")
        if self.fps is not None and not 0 < self.fps <= 24:
            raise MediaError(f"fps cannot be {self.fps}", hint="Give more than 0 and at most 24.")
        if self.resolution not in (None, "low", "medium", "high"):
            raise MediaError(f"resolution cannot be {self.resolution!r}", hint="Give low, medium or high.")

    @property
    def options(self) -> dict[str, Any]:
        given = {"start": self.start, "end": self.end, "fps": self.fps, "resolution": self.resolution}
        return {name: float(v) if type(v) is int else v for name, v in given.items() if v is not None}

    def with_settings(
        self,
        *,
        start: float | None = _KEEP,
        end: float | None = _KEEP,
        fps: float | None = _KEEP,
        resolution: str | None = _KEEP,
    ) -> Self:
        """A copy. An option that is left out stays, and `None` clears one."""
        given: dict[str, Any] = {"start": start, "end": end, "fps": fps, "resolution": resolution}
        return replace(self, **{name: value for name, value in given.items() if value is not _KEEP})


@dataclass(frozen=True, eq=False, repr=False)
class Document(Media):
    """A PDF or a text file."""

    kind = "document"


CLASSES: dict[Kind, type[Media]] = {"image": Image, "audio": Audio, "video": Video, "document": Document}
_FOREIGN_URLS: dict[str, type[Media]] = {f"{cls.__name__}Url": cls for cls in CLASSES.values()}


def is_media(value: object) -> bool:
    """Whether it is ours, Pillow's or Pydantic AI's. This converts nothing and imports neither."""
    return isinstance(value, Media) or _foreign_class(type(value)) is not None


def as_media(value: Any) -> Media | None:
    match _foreign_class(type(value)):
        case None:
            return value if isinstance(value, Media) else None
        case "Image":
            return _from_pillow(value)
        case "BinaryContent":
            return Media.from_bytes(value.data, value.media_type)
        case "UploadedFile":
            cls, fingerprint = CLASSES[formats.kind_of(value.media_type)], _sha256(value.file_id.encode())
            return cls(value.media_type, fingerprint, url=value.file_id, uploaded_to=value.provider_name)
        case name:
            return _FOREIGN_URLS[name].from_url(value.url, media_type=value._media_type)


def _foreign_class(kind: type) -> str | None:
    for base in kind.__mro__:
        if (base.__module__, base.__name__) == ("PIL.Image", "Image") or (
            base.__module__ == "pydantic_ai.messages"
            and base.__name__ in ("BinaryContent", "UploadedFile", *_FOREIGN_URLS)
        ):
            return base.__name__
    return None


def _from_pillow(picture: Any) -> Image:
    from kedi_lang.model.media import pictures

    pictures.check_pixels(picture.size, "the PIL image")
    # A photo as PNG is ten times the size.
    media_type = "image/jpeg" if picture.format in ("JPEG", "MPO") and picture.mode in ("L", "RGB") else "image/png"
    still = pictures.snapshot(picture)
    contents.check_length(len(data := pictures.encoded(still, media_type)), "the PIL image")
    return Image(media_type, _sha256(f"{still.mode}{still.size}{_sha256(still.tobytes())}".encode()), data)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def binary_size(count: int) -> str:
    """In powers of 1024, as `media_limit` counts."""
    return f"{count} B" if count < 2**10 else f"{count / 2**10:.0f} KB" if count < 2**20 else f"{count / 2**20:.1f} MB"
