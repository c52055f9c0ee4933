"""Opens and checks a PDF, alike for `document()` and `kedi.pages`. Importing this module imports PDFium."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import pypdfium2 as pdfium
from pypdfium2 import raw

from kedi_lang.model.media.errors import MediaError

COPY_AGAIN = "Copy or export it again."
_HEAD, _TAIL = 1024, 1 << 20
_OBJECT = re.compile(rb"\d\s+obj\b")

LOCK = threading.Lock()
"""PDFium is not thread-safe, even for different documents. A fork waits, so that no child finds it taken for good."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def check_ends(file: BinaryIO, subject: str) -> None:
    """PDFium would search a wrong file to its end, and make what it can of a cut one without a word."""
    if not (head := file.read(_HEAD)):
        raise MediaError(f"{subject} is empty", hint=COPY_AGAIN)
    if b"%PDF-" not in head:
        hint = "Save or print it as a PDF. For a picture, use kedi.media.Image.from_path."
        raise MediaError(f"{subject} is not a PDF: it starts with {head[:16]!r}", hint=hint)
    size = file.seek(0, os.SEEK_END)
    # Some programs pad a file. One that was saved in steps has the mark after each step.
    for length in (_HEAD, _TAIL):
        file.seek(max(size - length, 0))
        _, mark, rest = file.read().rpartition(b"%%EOF")
        if mark and not _OBJECT.search(rest):
            return
    raise MediaError(f"{subject} is cut short: the end of the PDF is missing", hint=COPY_AGAIN)


@contextmanager
def opened(source: Path | bytes, subject: str) -> Iterator[Any]:
    """The caller takes the lock for each use."""
    try:
        with LOCK:
            document = pdfium.PdfDocument(source)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            hint = "Save a copy without the password, as `qpdf --decrypt` does."
            raise MediaError(f"{subject} is encrypted", hint=hint) from None
        raise MediaError(f"{subject} is damaged, or has no pages", hint=COPY_AGAIN) from None
    try:
        yield document
    finally:
        with LOCK:
            document.close()


def checked_and_unencrypted(data: bytes, subject: str) -> bytes:
    """The same bytes, unless they are encrypted and open with no password. Providers refuse even those."""
    check_ends(BytesIO(data), subject)
    with opened(data, subject) as document, LOCK:
        if raw.FPDF_GetSecurityHandlerRevision(document) < 0:
            return data
        document.save(file := BytesIO(), flags=raw.FPDF_REMOVE_SECURITY)
        return file.getvalue()
