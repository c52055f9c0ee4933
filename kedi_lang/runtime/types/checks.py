"""Strict, deep validation that converts nothing.

Pydantic's strict mode is not strict enough here: it takes a dict for a model and `True` for `Literal[1]`.
"""

from __future__ import annotations

import ast
import functools
import reprlib
import typing
from collections import abc
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from enum import Enum
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args, get_origin

from kedi_lang.model.cited import Cited
from kedi_lang.model.errors import wrong_type
from kedi_lang.runtime.types.metadata import UNENFORCED
from kedi_lang.runtime.types.names import type_text
from kedi_lang.runtime.types.reruns import as_held_by, classes_in, stands_for

if TYPE_CHECKING:
    from pydantic import ValidationError

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80

# Python makes these subclasses, but nobody who asks for the key means the value.
_NOT_ACCEPTED: dict[type, type | tuple[type, ...]] = {
    int: bool,
    float: bool,
    date: datetime,
    abc.Sequence: (str, bytes),
}


class Mismatch(NamedTuple):
    value: object
    path: str = ""
    """Where `value` sits inside the checked value, as in `['a'][1]`."""
    reason: str = ""


_Inspect = Callable[[Any], Mismatch | None]


class TypeCheck:
    """The type of a binding, parameter or result. Hot paths skip `require` when `type(value) is check.exact`."""

    __slots__ = ("annotation", "exact", "fault_in", "label_sources")

    def __init__(self, annotation: Any, label_sources: dict[str, Callable[[], set[str]]] | None = None) -> None:
        self.label_sources = label_sources or {}
        """The top-level variables that gave it its choices, and how to get the `repr`s of what they hold now."""
        self.annotation = NoneType if annotation is None else annotation
        self.exact: type | None = self.annotation if _is_plain_class(self.annotation) else None
        self.fault_in = _inspector(self.annotation)

    def __repr__(self) -> str:
        return type_text(self.annotation)

    def __reduce__(self) -> tuple[Any, ...]:
        return TypeCheck, (self.annotation,)

    def require(self, value: object, subject: str) -> None:
        """`subject` says what the value is for, as in `the result of fare`."""
        if (fault := self.fault_in(value)) is not None:
            message = f"{subject} {self.explain(fault)}"
            raise wrong_type(message, self._hint(fault))

    def explain(self, fault: Mismatch) -> str:
        found = f"holds {describe(fault.value)} at {fault.path}" if fault.path else f"is {describe(fault.value)}"
        return f"must be {self!r}, but {found}" + (f" ({fault.reason})" if fault.reason else "")

    def _hint(self, fault: Mismatch) -> str:
        for name, labels_now in self.label_sources.items():
            if isinstance(fault.value, str | int) and repr(fault.value) in labels_now():
                return f"{name} has changed since this type was made from it. Run the definition with this type again."
        if fault.value is None and not fault.path:
            return f"If the value may be missing, write the type as {self!r} | None."
        if type(fault.value).__name__ in ("Series", "DataFrame") and not fault.path:
            return "To call a procedure once for each row, use its .map()."
        if self.exact in (date, datetime) and isinstance(fault.value, str):
            return f"Parse the text first, with {self!r}.fromisoformat() or, for a column, pandas' to_datetime()."
        if isinstance(fault.value, Cited) and get_origin(self.annotation) is not Cited:
            return "For the value without its quote, read .value. To keep the quote, write the type as Cited[...]."
        if self.exact is str:
            return "Without an annotation, a parameter or result is str. Annotate it, or convert the value with str()."
        bare = get_args(self.annotation)[0] if get_origin(self.annotation) is Annotated else self.annotation
        if fault.reason or get_origin(bare) is Literal:
            return "Give a value that the type allows, or widen the type."
        if isinstance(fault.value, str) and not fault.path:
            return f"Plain text and <name> are a str, which is never converted. {self._instead_of(fault.value)}"
        if type(fault.value).__module__ == "numpy":
            return "Convert a NumPy value with .item() or .tolist()."
        return "Kedi converts nothing: convert the value in Python, or change the type."

    def _instead_of(self, text: str) -> str:
        """Offers the value that the text spells, if the type takes that."""
        if len(text) <= _BRIEF.maxstring and "`" not in text:
            with suppress(ValueError, TypeError, SyntaxError):
                value = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
                if self.fault_in(value) is None:
                    return f"For the value, write `{value!r}` or `name`; in Python, {value!r} without quotes."
        return "For a value, write Python in backticks, as in `name`."


def is_missing(value: object) -> bool:
    """Whether `value` is one of the ways in which a table marks a gap: `NaN`, `NA` or `NaT`."""
    return value != value if isinstance(value, float) else type(value).__name__ in ("NAType", "NaTType")


def describe(value: object) -> str:
    return "None" if value is None else f"the {type(value).__name__} {_BRIEF.repr(value)}"


def first_fault(error: ValidationError, skipped: int = 0) -> str:
    """The first of pydantic's faults on one line, without the first `skipped` steps of its path."""
    fault = error.errors(include_url=False)[0]
    path = ".".join(map(str, fault["loc"][skipped:]))
    return (f"{path}: " if path else "") + fault["msg"].removeprefix("Value error, ")


def _is_plain_class(annotation: Any) -> bool:
    # A TypedDict, which has __total__, is a class that refuses isinstance().
    is_class = isinstance(annotation, type) and get_origin(annotation) is None
    return is_class and annotation is not Any and not hasattr(annotation, "__total__")


def _inspector(annotation: Any) -> _Inspect:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return lambda value: None
    if annotation is None or _is_plain_class(annotation):
        return _instance_of(annotation or NoneType)
    if origin is Literal:
        return lambda value: None if any(_is_choice(value, choice) for choice in arguments) else Mismatch(value)
    if origin in (typing.Union, UnionType):
        return _any_of([_inspector(member) for member in arguments])
    if origin is Annotated:
        shape = _inspector(arguments[0])
        if all(isinstance(item, UNENFORCED) for item in arguments[1:]):
            return shape
        bounds = _by_pydantic(annotation)
        return lambda value: shape(value) or bounds(value)
    if origin is Cited:
        outer, item = _instance_of(Cited), _inspector(arguments[0])
        return lambda value: (
            outer(value) or ((fault := item(value.value)) and fault._replace(path=f".value{fault.path}"))
        )
    if origin is tuple and arguments and arguments[-1] is not ...:
        return _tuple_of([_inspector(member) for member in arguments])
    if origin in (list, set, frozenset, tuple, abc.Sequence) and arguments:
        outer, item = _instance_of(origin), _inspector(arguments[0])
        return lambda value: outer(value) or _first(item, enumerate(value))
    if origin in (dict, abc.Mapping) and arguments:
        outer, key, item = _instance_of(origin), _inspector(arguments[0]), _inspector(arguments[1])
        return lambda value: outer(value) or _first_key(key, value) or _first(item, value.items())
    if hasattr(annotation, "__value__") or hasattr(annotation, "__supertype__"):
        # A `type` statement may refer to itself, so what it stands for is looked at only when a value comes.
        aliased = functools.cache(
            lambda: _inspector(getattr(annotation, "__supertype__", None) or annotation.__value__)
        )
        return lambda value: aliased()(value)
    return _by_pydantic(annotation)


def _instance_of(kind: type) -> _Inspect:
    accepted, refused = (int, float) if kind is float else kind, _NOT_ACCEPTED.get(kind, ())
    if classes_in(kind):
        return lambda value: None if isinstance(value, kind) or stands_for(type(value), kind) else Mismatch(value)
    return lambda value: None if isinstance(value, accepted) and not isinstance(value, refused) else Mismatch(value)


def _is_choice(value: object, choice: object) -> bool:
    if isinstance(choice, Enum) and stands_for(type(value), type(choice)):
        return value.name == choice.name  # type: ignore[attr-defined, no-any-return]
    return isinstance(value, type(choice)) and isinstance(value, bool) == isinstance(choice, bool) and value == choice


def _any_of(members: list[_Inspect]) -> _Inspect:
    def inspect(value: Any) -> Mismatch | None:
        faults = []
        for member in members:
            if (fault := member(value)) is None:
                return None
            faults.append(fault)
        return max(faults, key=lambda fault: len(fault.path + fault.reason))

    return inspect


def _tuple_of(members: list[_Inspect]) -> _Inspect:
    def inspect(value: Any) -> Mismatch | None:
        if not isinstance(value, tuple) or len(value) != len(members):
            return Mismatch(value)
        faults = (_first(member, [(index, value[index])]) for index, member in enumerate(members))
        return next(filter(None, faults), None)

    return inspect


def _first(inspect: _Inspect, items: Iterable[tuple[object, object]]) -> Mismatch | None:
    for key, item in items:
        if fault := inspect(item):
            return fault._replace(path=f"[{_BRIEF.repr(key)}]{fault.path}")
    return None


def _first_key(inspect: _Inspect, keys: Iterable[object]) -> Mismatch | None:
    return next((fault._replace(path="a key") for fault in map(inspect, keys) if fault), None)


def _by_pydantic(annotation: Any) -> _Inspect:
    from pydantic import ConfigDict, ValidationError

    from kedi_lang.model.typed_dicts import adapter_for

    # Inside a tuple, because pydantic refuses a config for a type that could have its own.
    adapter = adapter_for(tuple[annotation], ConfigDict(arbitrary_types_allowed=True))

    def inspect(value: Any) -> Mismatch | None:
        try:
            adapter.validate_python((value,), strict=True)
        except ValidationError as error:
            if (held := as_held_by(annotation, value)) is not value:
                return inspect(held)
            return Mismatch(value, reason=first_fault(error, skipped=1))
        return None

    return inspect


STR = TypeCheck(str)
