"""One PDF on disk: its pages' texts and pictures. Importing this module imports PDFium."""

from __future__ import annotations

import hashlib
import math
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from kedi_lang.model.media import MediaError, pdfs

PIXELS_A_PAGE = 2_200_000
"""A4 at 150 dots an inch. An area, because a scanner may call its pixels points, and a receipt is narrow."""
_LONGEST_SIDE = 7000
_MOST_CHARACTERS_OF_A_STAMP = 100
_SHARE_OF_A_SCAN = 0.8


class PdfFile:
    """Holds nothing open, so it pickles and forks, and a folder may have any number of files."""

    def __init__(self, source: str) -> None:
        self.source, self._path = source, Path(source).absolute()
        with self._reading():
            self.state = self._state_now()
            with self._path.open("rb") as file:
                pdfs.check_ends(file, source)

    def texts(self) -> list[tuple[str, bool]]:
        """Each page's text, and whether the page is a scan."""
        with self._document() as document:
            with pdfs.LOCK:
                count = len(document)
            found = []
            for number in range(1, count + 1):
                with self._page(document, number) as page, closing(page.get_textpage()) as letters:
                    # PDFium joins the halves of a hyphenated word with a mark of its own.
                    text = letters.get_text_bounded().replace("\r\n", "\n").replace("\x02", "-\n")
                    found.append((text, _is_scan(page, text)))
            return found

    def picture(self, number: int) -> bytes:
        """A JPEG. The file is opened for each, since an open document keeps what its pages have loaded."""
        from kedi_lang.model.media import pictures

        self._check_unchanged()
        with self._document() as document, self._page(document, number) as page:
            for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
                pictures.check_pixels(image.get_px_size(), f"a picture on page {number} of {self.source}")
            width, height = page.get_size()
            scale = min(math.sqrt(PIXELS_A_PAGE / (width * height)), _LONGEST_SIDE / max(width, height))
            with closing(page.render(scale, rev_byteorder=True)) as bitmap:
                # Still under the lock, so that 64 rows hold one bitmap and not 64.
                return pictures.encoded(bitmap.to_pil(), "image/jpeg")

    @cached_property
    def digest(self) -> str:
        self._check_unchanged()
        with self._reading(), self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @contextmanager
    def _document(self) -> Iterator[Any]:
        with self._reading(), pdfs.opened(self._path, self.source) as document:
            with pdfs.LOCK:
                document.init_forms()
            yield document

    @contextmanager
    def _page(self, document: Any, number: int) -> Iterator[Any]:
        """Holds the lock."""
        try:
            with pdfs.LOCK:
                if document.formenv:
                    # What was typed into a form is no part of the page until it is flattened.
                    with closing(document[number - 1]) as page:
                        page.flatten()
                with closing(document[number - 1]) as page:
                    yield page
        except pdfium.PdfiumError:
            raise MediaError(f"page {number} of {self.source} is damaged", hint=pdfs.COPY_AGAIN) from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = f"A relative path starts at {Path.cwd()}." if isinstance(error, FileNotFoundError) else None
            raise MediaError(f"{self.source} cannot be read: {error.strerror or error}", hint=hint) from None

    def _state_now(self) -> tuple[int, int]:
        facts = self._path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise MediaError(f"{self.source} is not a file", hint="Give a PDF that is saved on disk.")
        return facts.st_size, facts.st_mtime_ns

    def _check_unchanged(self) -> None:
        with self._reading():
            if self._state_now() != self.state:
                raise MediaError(f"{self.source} has changed since its pages were read", hint="Call kedi.pages again.")


def _is_scan(page: Any, text: str) -> bool:
    """It shows something and has no text, or is one picture with a stamp such as a page number."""
    if not (words := text.strip()):
        return any(one.type != raw.FPDF_PAGEOBJ_TEXT for one in page.get_objects(max_depth=1))
    if len(words) > _MOST_CHARACTERS_OF_A_STAMP:
        return False
    bounds = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered >= _SHARE_OF_A_SCAN * math.prod(page.get_size()))
