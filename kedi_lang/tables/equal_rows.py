"""`unique=True`: finds the rows that can share one result."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable
from typing import Any

from kedi_lang.runtime.rendering import render


def first_equals(rows: Iterable[tuple[Any, ...]]) -> array[int]:
    """For each row, the position of the first one that is equal to it. `1`, `1.0` and `True` make other prompts."""
    firsts = array("q")
    plain: dict[Hashable, int] = {}
    by_text: dict[str, tuple[int, tuple[Any, ...]]] = {}
    for position, row in enumerate(rows):
        if all(type(cell) in (str, int) for cell in row):
            firsts.append(plain.setdefault(row, position))
        else:
            first, its_row = by_text.setdefault(render([row]), (position, row))
            firsts.append(first if first == position or _are_equal(row, its_row) else position)
    return firsts


def _are_equal(row: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    try:
        return row == other
    except (TypeError, ValueError):
        # An array will not say yes or no, and its text may leave out the middle.
        return False
