"""A value as text: `str()`, except that sets are sorted and tables are whole."""

from __future__ import annotations

import copy
import dataclasses
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from types import SimpleNamespace
from typing import Any, cast

from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.model.limits import MAX_PROMPT_BYTES

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_DICT_VALUES: type = type({}.values())
_DICT_ITEMS: type = type({}.items())
_TABLE_LIBRARIES = ("pandas", "polars", "numpy")
_SAMPLED_ROWS = 200
# pandas and Polars keep display options in globals.
_display_options = threading.RLock()


def render(value: Any) -> str:
    if type(value) in _SCALARS:
        return str(value)
    survey = _Survey()
    steady = survey.steadied(value)
    if not survey.tables:
        return str(steady)
    with _display_options, ExitStack() as options:
        for library in {_library_of(table) for table in survey.tables} | {"numpy"} & sys.modules.keys():
            options.enter_context(_unabridged(library))
        _refuse_oversized(survey.tables)
        return str(steady)


def with_tables_whole(value: Any) -> Any:
    """`value`, or its text if it holds a table, of which `str()` would leave rows out."""
    survey = _Survey()
    survey.steadied(value)
    return render(value) if survey.tables else value


class _SortedSet(frozenset[Any]):
    """Stands in for a set while its holder is printed."""

    items: list[Any]
    type_name: str

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __repr__(self) -> str:
        listed = "{" + ", ".join(map(repr, self.items)) + "}"
        return listed if self.type_name == "set" else f"{self.type_name}({listed})"


class _Survey:
    """One walk through a value: finds its tables, and copies just the parts that hold a set."""

    def __init__(self) -> None:
        self.tables: list[Any] = []
        self._open: set[int] = set()

    def steadied(self, value: Any) -> Any:
        if type(value) in _SCALARS or id(value) in self._open:
            return value
        self._open.add(id(value))
        try:
            return self._steadied(value)
        finally:
            self._open.discard(id(value))

    def _steadied(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return self._sorted(value) if value else value
        if isinstance(value, list | tuple):
            if (items := self._changed(list(value))) is None:
                return value
            return getattr(type(value), "_make", type(value))(items)
        if type(value) is deque:
            return value if (items := self._changed(list(value))) is None else deque(items, value.maxlen)
        if type(value) in (_DICT_VALUES, _DICT_ITEMS):
            if (items := self._changed(list(value))) is None:
                return value
            return dict(items).items() if type(value) is _DICT_ITEMS else dict(enumerate(items)).values()
        if isinstance(value, dict):
            if (flat := self._changed([*value, *value.values()])) is None:
                return value
            twin = copy.copy(value)
            twin.clear()
            for key, item in zip(flat[: len(value)], flat[len(value) :], strict=True):
                twin[key] = item
            return twin
        if _library_of(value) in _TABLE_LIBRARIES and len(getattr(value, "shape", "")) > 0:
            self.tables.append(value)
        elif _shows_its_fields(value):
            return self._with_steady_fields(value)
        return value

    def _changed(self, items: list[Any]) -> list[Any] | None:
        steady = [self.steadied(item) for item in items]
        return steady if any(new is not old for new, old in zip(steady, items, strict=True)) else None

    def _sorted(self, value: set[Any] | frozenset[Any]) -> _SortedSet:
        items = [self.steadied(item) for item in value]
        stand_in = _SortedSet(value)
        stand_in.type_name = type(value).__name__
        # Sorting by text first settles the order of items that `<` ranks only in part, such as sets.
        stand_in.items = sorted(items, key=repr)
        try:
            stand_in.items = sorted(stand_in.items)
        except TypeError:
            return stand_in
        return stand_in

    def _with_steady_fields(self, value: Any) -> Any:
        names = (
            [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else [*vars(value)]
        )
        if (items := self._changed([getattr(value, name, None) for name in names])) is None:
            return value
        twin = copy.copy(value)
        for name, item in zip(names, items, strict=True):
            object.__setattr__(twin, name, item)
        return twin


def _shows_its_fields(value: object) -> bool:
    kind = type(value)
    return dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields") or isinstance(value, SimpleNamespace)


def _library_of(value: object) -> str:
    """The table library that the value's class, or a base of it, comes from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((package for package in packages if package in _TABLE_LIBRARIES), "")


def _unabridged(library: str) -> AbstractContextManager[Any]:
    module = sys.modules[library]
    if library == "numpy":
        options = module.printoptions(threshold=sys.maxsize)
    elif library == "polars":
        options = module.Config(
            tbl_rows=-1, tbl_cols=-1, tbl_width_chars=-1, fmt_str_lengths=MAX_PROMPT_BYTES, fmt_table_cell_list_len=-1
        )
    else:
        unlimited = dict.fromkeys(("max_rows", "max_columns", "max_colwidth", "max_seq_items"))
        settings = unlimited | {"expand_frame_repr": False, "large_repr": "truncate"}
        options = module.option_context(*(part for name in settings for part in (f"display.{name}", settings[name])))
    return cast(AbstractContextManager[Any], options)


def _refuse_oversized(tables: list[Any]) -> None:
    """Printing millions of rows takes minutes, so a sample tells first whether the text could ever be sent."""
    long_tables = [table for table in tables if len(table) > _SAMPLED_ROWS]
    estimate = 0
    for table in long_tables:
        sample = getattr(table, "iloc", table)[:: len(table) // _SAMPLED_ROWS]
        estimate += len(str(sample)) * len(table) // len(sample)
    if estimate > 1.5 * MAX_PROMPT_BYTES:
        size, limit = estimate // 1_000_000, MAX_PROMPT_BYTES // 1_000_000
        raise KediValueExecutionError(
            f"this table is about {size} MB as text, past the limit of {limit} MB",
            hint="Select the rows and columns that matter, or make one call a row with .map().",
        )
