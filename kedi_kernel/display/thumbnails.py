"""Small copies of pictures, for traces and tables."""

from __future__ import annotations

import base64
import re
import secrets
import sys
from typing import Any

from kedi_lang.model.errors import KediError
from kedi_lang.reports.parts import picture_tag

LONGEST_SIDE = 96
_MOST_A_DISPLAY = 30


class Thumbnails:
    """Those of one display. They come on top of its 100 KB, at about 3 KB each, so that they cost it no rows."""

    def __init__(self) -> None:
        self._left = _MOST_A_DISPLAY

    def of(self, value: object) -> str:
        """A `data:` URI. Empty for what is no picture, for a URL, which is never loaded, and once there are enough."""
        if not (self._left and shows_a_picture(value)):
            return ""
        from kedi_lang.model.media import Image

        try:
            small = Image.coerce(value).thumbnail(LONGEST_SIDE)
        except (KediError, OSError):
            # Its file may be gone by now. The label is shown all the same.
            return ""
        self._left -= 1
        return f"data:image/jpeg;base64,{base64.b64encode(small).decode()}"


def shows_a_picture(value: object) -> bool:
    kind = type(value)
    return getattr(kind, "kind", None) == "image" or hasattr(kind, "__kedi_reference__")


def frame_with_thumbnails(value: Any) -> str | None:
    """pandas' own HTML of a frame or a column, if the rows that it shows hold pictures."""
    pandas = sys.modules.get("pandas")
    if pandas is None or "kedi_lang.model.media" not in sys.modules:
        return None
    if not isinstance(value, pandas.DataFrame | pandas.Series):
        return None
    frame = value.to_frame() if isinstance(value, pandas.Series) else value
    edge = pandas.get_option("display.max_rows") or len(frame)
    rows = sorted({*range(len(frame))[:edge], *range(len(frame))[-edge:]})
    columns = [column for column, kind in enumerate(frame.dtypes) if kind == "object"]
    places = [(row, column) for column in columns for row in rows if shows_a_picture(frame.iat[row, column])]
    if not places:
        return None
    # pandas escapes every cell, so each picture goes in as a word that no text could hold.
    marked, mark, thumbnails = frame.copy(), secrets.token_hex(8), Thumbnails()
    for row, column in places:
        marked.iat[row, column] = f"{mark}r{row}c{column}"

    def drawn(found: re.Match[str]) -> str:
        cell = frame.iat[int(found[1]), int(found[2])]
        return picture_tag(thumbnails.of(cell), label_of(cell))

    markup = marked._repr_html_()
    return markup and re.sub(rf"{mark}r(\d+)c(\d+)", drawn, markup)


def label_of(picture: object) -> str:
    """A page's `str()` is its whole text."""
    return repr(picture) if hasattr(type(picture), "__kedi_reference__") else str(picture)
