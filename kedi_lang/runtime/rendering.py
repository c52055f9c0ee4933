"""A value as text: `str()`, except that sets are sorted and tables are whole.

What deals with tables and sizes is imported when a value needs it, which keeps start-up short.
"""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import methodcaller
from types import SimpleNamespace
from typing import Any

from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.limits import MAX_PROMPT_BYTES

FAR_PAST_THE_LIMIT = MAX_PROMPT_BYTES * 3 // 2
"""A shorter text is built, and measured exactly before it is sent."""

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_DICT_VALUES: type = type({}.values())
_DICT_ITEMS: type = type({}.items())


def render(value: Any) -> str:
    """With a table's numbers as its library rounds them. The keys of rows are made of this, so it can never change."""
    if type(value) in _SCALARS:
        return str(value)
    survey = _Survey()
    steady = survey.steadied(value)
    if not survey.tables:
        return str(steady)
    from kedi_lang.runtime.table_text import printed_whole

    return printed_whole(steady, survey.tables)


def render_exactly(value: Any, *, is_for_a_model: bool = False) -> str:
    """As `render`, unless that would leave out digits or rows of a table, or the text of a page in a list."""
    if type(value) in _SCALARS:
        return str(value)
    survey = _Survey(text_of=methodcaller("__kedi_text__") if is_for_a_model else str)
    steady = survey.steadied(value)
    if not survey.tables:
        return str(steady)
    from kedi_lang.runtime.table_text import exact_twin, loses_something, printed_whole

    if not loses_something(text := printed_whole(steady, survey.tables), survey.tables):
        return text
    return printed_whole(_Survey(exact_twin).steadied(value), survey.tables, every_digit=True)


def render_for_model(value: Any) -> str:
    if type(value) in _SCALARS and type(value) is not bytes:
        return str(value)
    refuse_oversized(value)
    return render_exactly(value, is_for_a_model=True)


def with_tables_whole(value: Any) -> Any:
    """A tool's result, or its text if it holds a table, of which `str()` would leave rows out. A scan is refused."""
    if type(value) in _SCALARS:
        return value
    refuse_oversized(value)
    survey = _Survey(text_of=methodcaller("__kedi_text__"))
    survey.steadied(value)
    if not survey.tables:
        return value
    from kedi_lang.model.media.references import holds_media

    return value if holds_media(value) else render_exactly(value)


def oversized(subject: str, size: int) -> ModelCallError:
    return ModelCallError(
        f"{subject} is at least {size // 1_000_000} MB, past the limit of {MAX_PROMPT_BYTES // 1_000_000} MB",
        hint="Send less, or make one call a row with .map().",
    )


def refuse_oversized(value: Any) -> None:
    from kedi_lang.runtime.columns import table_library_of
    from kedi_lang.runtime.sizes import least_size
    from kedi_lang.runtime.table_text import oversized_table

    if (size := least_size(value, FAR_PAST_THE_LIMIT)) > FAR_PAST_THE_LIMIT:
        is_table = table_library_of(value) is not None
        raise oversized_table("at least", size) if is_table else oversized(f"this {type(value).__name__} as text", size)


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
    """One walk through a value: finds its tables, and copies just the parts that hold a set or a replaced table."""

    def __init__(
        self, replace_table: Callable[[Any], Any] | None = None, text_of: Callable[[Any], str] | None = None
    ) -> None:
        """`text_of` is for an object with `__kedi_text__`, a method that gives its text for a model or refuses."""
        self._replace_table, self._text_of = replace_table, text_of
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
        if self._text_of and hasattr(type(value), "__kedi_text__"):
            return self._text_of(value)
        from kedi_lang.runtime.columns import table_library_of

        if table_library_of(value):
            self.tables.append(value)
            return self._replace_table(value) if self._replace_table else value
        return self._with_steady_fields(value) if _shows_its_fields(value) else value

    def _changed(self, items: list[Any]) -> list[Any] | None:
        steady = [self.steadied(item) for item in items]
        return steady if any(new is not old for new, old in zip(steady, items, strict=True)) else None

    def _sorted(self, value: set[Any] | frozenset[Any]) -> _SortedSet:
        items = [self.steadied(item) for item in value]
        stand_in = _SortedSet(value)
        stand_in.type_name = type(value).__name__
        # Sorting by text first settles the order of items that `<` ranks only in part, such as sets.
        stand_in.items = sorted(items, key=repr)
        with suppress(TypeError):
            stand_in.items = sorted(stand_in.items)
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
