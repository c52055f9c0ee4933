"""How long the text of a value is at least, without making it."""

from __future__ import annotations

import dataclasses
import math
from array import array
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from types import MappingProxyType, SimpleNamespace
from typing import Any

from kedi_lang.runtime.columns import columns_of, is_column, is_frame, stretch_of, table_library_of, values_of

_TEXTS = (str, bytes, bytearray)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_SEQUENCES: tuple[Any, ...] = (list, tuple, set, frozenset, deque, array, UserList, *_VIEWS)
_MAPPINGS = (dict, UserDict, ChainMap, MappingProxyType)
_KNOWN_PRINTERS = ("builtins", "collections", "types", "array", "pydantic")
_SEPARATOR = len(", ")
_MOST_CELLS_AT_ONCE = 1024
# Polars wraps a wider frame.
_WIDEST_POLARS_FRAME = 60_000


def least_size(value: Any, enough: int) -> int:
    """In characters. Counting stops past `enough`. An object that prints in its own way counts as nothing."""
    return _Measure(enough).of(value) if table_library_of(value) or _prints_as_usual(value, "__str__") else 0


class _Measure:
    def __init__(self, enough: int) -> None:
        self._enough = enough
        self._known: dict[int, tuple[int, object]] = {}
        """A list may hold one list twice, and that one another. Each is kept so that its id is not used again."""

    def of(self, value: Any) -> int:
        kind = type(value)
        if kind in _TEXTS:
            return len(value)
        if kind is int:
            return value.bit_length() * 3 // 10 or 1
        if kind is float or kind is bool or value is None:
            return 3
        if id(value) not in self._known:
            self._known[id(value)] = 0, value
            self._known[id(value)] = self._of_holder(value), value
        return self._known[id(value)][0]

    def _of_holder(self, value: Any) -> int:
        if library := table_library_of(value):
            return self._of_table(value, library)
        if not _prints_as_usual(value, "__repr__"):
            return 0
        if isinstance(value, _TEXTS):
            return len(value)
        if isinstance(value, _MAPPINGS):
            return self._of_parts(chain.from_iterable(value.items()), 2 * len(value))
        if isinstance(value, _SEQUENCES):
            return self._of_parts(value, len(value))
        fields = _printed_fields(value)
        return self._of_parts(fields, len(fields))

    def _of_parts(self, parts: Iterable[Any], count: int, separator: int = _SEPARATOR) -> int:
        size = separator * count
        for part in parts:
            if size > self._enough:
                break
            size += self.of(part)
        return size

    def _of_table(self, table: Any, library: str) -> int:
        cells = math.prod(getattr(table, "shape", None) or [len(table)])
        if 2 * cells > self._enough or not cells:
            return 2 * cells
        if library == "numpy":
            return self._of_parts(table.flat, cells, separator=1) if table.dtype.kind in "OSUT" else 2 * cells
        columns = [column for _, column in columns_of(table)] if is_frame(table) else [table] * is_column(table)
        is_padded = hasattr(table, "iloc") or (library == "polars" and is_frame(table))
        widest = _WIDEST_POLARS_FRAME // max(len(columns), 1) if library == "polars" else self._enough
        size = 0
        for column in columns:
            if size <= self._enough:
                size += self._of_column(column, widest if is_padded else 0, wraps=library == "polars")
        return size

    def _of_column(self, column: Any, widest: int, *, wraps: bool) -> int:
        """Every cell is padded to the width of the longest, up to `widest`, so one long text counts in each row."""
        total = width = 0
        for cells in _stretches(column):
            if (kinds := set(map(type, cells))) <= {int, float, bool}:
                sizes = lines = [1] * len(cells)
            else:
                sizes = lines = list(map(len if kinds == {str} else self.of, cells))
            if wraps:
                lines = [len(cell.partition("\n")[0]) for cell in cells if type(cell) is str]
            total, width = total + sum(sizes), min(max([width, *lines]), widest)
            if max(total, width * len(column)) > self._enough:
                break
        return len(column) + max(total, width * len(column))


def _stretches(column: Any) -> Iterator[list[Any]]:
    """Short ones first, since a single cell may be large."""
    start, count = 0, 1
    while start < len(column):
        yield values_of(stretch_of(column, start, start + count))
        start, count = start + count, min(2 * count, _MOST_CELLS_AT_ONCE)


def _prints_as_usual(value: Any, method: str) -> bool:
    kind = type(value)
    owner = next(base for base in kind.__mro__ if method in vars(base))
    if owner is object:
        return method == "__str__"
    printer = vars(owner)[method]
    is_generated = dataclasses.is_dataclass(owner) and hasattr(printer, "__wrapped__")
    return is_generated or getattr(printer, "__module__", owner.__module__).partition(".")[0] in _KNOWN_PRINTERS


def printed_members(value: Any) -> Iterable[Any]:
    """The items or fields that its text shows."""
    if not _prints_as_usual(value, "__repr__"):
        return ()
    return value if isinstance(value, _SEQUENCES) else _printed_fields(value)


def _printed_fields(value: Any) -> list[Any]:
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr]
    if hasattr(type(value), "model_fields"):
        return [item for _, item in value.__repr_args__()]
    return list(vars(value).values()) if isinstance(value, SimpleNamespace) else []
