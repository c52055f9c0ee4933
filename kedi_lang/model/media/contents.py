"""Checks bytes before they become a value, so that nobody pays for a request that holds a broken file."""

from __future__ import annotations

import codecs

from kedi_lang.model.limits import MAX_MEDIA_BYTES
from kedi_lang.model.media import formats
from kedi_lang.model.media.errors import MediaError
from kedi_lang.model.media.formats import PDF, PLAIN_TEXT, Format, Kind

_A_KIND = {"image": "a picture", "audio": "audio", "video": "a video", "document": "a document"}
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def check_length(length: int, subject: str) -> None:
    if length > MAX_MEDIA_BYTES:
        hint = "Scale it down, or split it. For a PDF, kedi.pages gives one page at a time."
        raise MediaError(f"{subject} is past the limit of {MAX_MEDIA_BYTES // 2**20} MB for one value", hint=hint)


def checked(
    data: bytes, kind: Kind | None, claimed: Format | None, subject: str, encoding: str | None = None
) -> tuple[bytes, str]:
    """The bytes to send, and their media type. `claimed` is what the name or the sender says that they are."""
    check_length(len(data), subject)
    if not data:
        raise MediaError(f"{subject} is empty", hint="Copy or export it again.")
    found = formats.format_of_bytes(data)
    if found is None and claimed and claimed.media_type == PDF and b"%PDF-" in data[:1024]:
        found = claimed
    if found is None:
        if refused := formats.refused_format(data):
            raise MediaError(f"{subject} is {refused[0]}, which is not read", hint=f"Convert it to {refused[1]}.")
        if kind not in (None, "document") or (claimed and claimed.start):
            wanted = kind or (claimed.kind if claimed else "document")
            what = "a PDF" if wanted == "document" else _A_KIND[wanted]
            raise MediaError(
                f"{subject} is not {what}: it starts with {data[:16]!r}",
                hint=f"These formats are read: {formats.titles(wanted)}.",
            )
        return _as_utf8(data, encoding, subject), claimed.media_type if claimed else PLAIN_TEXT
    check_kind(found.kind, kind, f"{subject}, which holds {found.title},")
    if found.kind == "image":
        from kedi_lang.model.media.pictures import checked_and_upright

        data = checked_and_upright(data, found.media_type, subject)
    elif found.media_type == PDF:
        from kedi_lang.model.media.pdfs import checked_and_unencrypted

        data = checked_and_unencrypted(data, subject)
    return data, found.media_type


def check_kind(found: Kind, wanted: Kind | None, subject: str) -> None:
    if wanted not in (None, found):
        hint = f"Read it with {found}()." + " For the pictures of a PDF's pages, use kedi.pages." * (
            (found, wanted) == ("document", "image")
        )
        raise MediaError(f"{subject} is {_A_KIND[found]}, not {_A_KIND[wanted or found]}", hint=hint)


def _as_utf8(data: bytes, encoding: str | None, subject: str) -> bytes:
    encoding = encoding or ("utf-16" if data.startswith(_WIDE_MARKS) else "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        hint = 'Name its encoding, as in Document.from_path(path, encoding="cp1252").'
        raise MediaError(f"{subject} is not {encoding.upper()} text: see byte {error.start:,}", hint=hint) from None
    except LookupError:
        raise MediaError(f"cannot read {subject}: there is no encoding {encoding!r}") from None
    if "\0" in text:
        hint = f"These formats are read: {formats.titles(None)}."
        raise MediaError(f"{subject} is neither text nor a known kind of media", hint=hint)
    return text.removeprefix("\ufeff").encode()
