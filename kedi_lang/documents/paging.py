"""`kedi.pages`: the pages of PDFs, as rows."""

from __future__ import annotations

import glob
import logging
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedi_lang.documents.missing_text import MissingText
from kedi_lang.model.errors import wrong_type
from kedi_lang.model.media import Image, MediaError

if TYPE_CHECKING:
    from kedi_lang.documents.pdf_file import PdfFile

Location = str | os.PathLike[str]

_log = logging.getLogger("kedi")
_RENDERING_VERSION = 1
"""Raise it with any change to how a page is drawn, so that stored answers are not reused."""
_SCANS_NAMED = 3
_WILDCARD = re.compile(r"[*?[]")
_TO_READ_A_SCAN = "Send the picture as <<page>>, or transcribe it in an earlier call. page.is_scan tells which are."


class Page:
    """One page of a PDF, as `kedi.pages` gives it. In a prompt, `<page>` is its text and `<<page>>` its picture.

    It has `text`, its `number` from 1, and `is_scan`, which says that its words are only in the picture.
    """

    __slots__ = ("_file", "is_scan", "number", "text")

    def __init__(self, file: PdfFile, number: int, text: str, is_scan: bool) -> None:
        self._file, self.number, self.is_scan = file, number, is_scan
        self.text = text
        if is_scan and not text.strip():
            self.text = MissingText.because(
                f"page {number} of {file.source} is a scan, and has no text", _TO_READ_A_SCAN
            )

    @property
    def source(self) -> str:
        """The path of its file, as you gave it."""
        return self._file.source

    @property
    def image(self) -> Image:
        """Drawn when its bytes are read, and not kept. It is known by the file's content, alike on every machine."""
        fingerprint = f"page {self.number} of {self._file.digest}, drawing {_RENDERING_VERSION}"
        filename = f"{Path(self.source).name}#page={self.number}"
        return Image.deferred(partial(self._file.picture, self.number), "image/jpeg", fingerprint, filename)

    def __kedi_reference__(self) -> Image:
        return self.image

    def __kedi_text__(self) -> str:
        return self.text.__kedi_text__() if isinstance(self.text, MissingText) else self.text

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        # The keys of a table's rows are made of this, so it names no folder and can never change.
        return f"<page {self.number} of {Path(self.source).name}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Page) and self._key == other._key

    @property
    def _key(self) -> tuple[object, ...]:
        """Scans have no text to tell a replaced file by."""
        return self.source, self.number, self.text, self._file.state

    def __hash__(self) -> int:
        return hash((self.source, self.number))

    def _repr_jpeg_(self) -> Any:
        return self.image._repr_jpeg_()


def pages(source: Location | Iterable[Location]) -> list[Page]:
    """The pages of a PDF, of the PDFs in a folder, of those that a glob matches, or of a list of these."""
    from kedi_lang.documents.pdf_file import PdfFile

    is_many = isinstance(source, Iterable) and not isinstance(source, str | bytes)
    files = [PdfFile(path) for one in (source if is_many else [source]) for path in _paths(one)]  # type: ignore[union-attr]
    found = [Page(file, number, *read) for file in files for number, read in enumerate(file.texts(), 1)]
    if scans := [page for page in found if page.is_scan]:
        named = ", ".join(f"page {page.number} of {page.source}" for page in scans[:_SCANS_NAMED])
        more = f" and {len(scans) - _SCANS_NAMED:,} more" * (len(scans) > _SCANS_NAMED)
        _log.warning("Scanned pages have little or no text: %s%s. %s", named, more, _TO_READ_A_SCAN)
    return found


def _paths(source: object) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        message = f"pages takes a path or a glob, not {type(source).__name__}"
        raise wrong_type(message, "Save the PDF as a file first.")
    given = os.path.expanduser(source)
    if os.path.isdir(given):
        matches, lack = glob.glob(os.path.join(glob.escape(given), "*.[pP][dD][fF]")), f"the folder {given} has no PDF"
    elif os.path.exists(given) or not _WILDCARD.search(given):
        return [Path(given).as_posix()]
    else:
        matches, lack = glob.glob(given, recursive=True), f"no file matches {given}"
    if not (paths := [Path(match).as_posix() for match in matches if not os.path.isdir(match)]):
        raise MediaError(lack, hint=f"A relative path starts at {Path.cwd()}. A glob with ** looks in subfolders.")
    return sorted(paths, key=_in_natural_order)


def _in_natural_order(path: str) -> tuple[list[Any], str]:
    """scan-2 comes before scan-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", path))], path
