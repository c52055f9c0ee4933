"""Knows a Python class again after its cell was run a second time, which makes a new class of the same definition."""

from __future__ import annotations

import copy
import functools
import inspect
import re
from enum import Enum
from types import CodeType, FunctionType
from typing import Any, get_args, get_origin

_LIBRARIES = ("builtins", "datetime", "typing", "collections.abc")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# The tables in which pydantic, dataclasses and named tuples keep their fields and defaults.
_FIELD_TABLES = ("__pydantic_fields__", "__dataclass_fields__", "_field_defaults", "_member_map_")
_MACHINERY = re.compile(r"_abc_.*|_.*_")
_SEQUENCES = (list, tuple, set, frozenset)


def classes_in(annotation: Any) -> list[type]:
    """Those that a user may have defined."""
    if get_origin(annotation) is not None:
        return [found for argument in get_args(annotation) for found in classes_in(argument)]
    return [annotation] if isinstance(annotation, type) and annotation.__module__ not in _LIBRARIES else []


def stands_for(kind: type, held: type) -> bool:
    """Whether `kind` is, or derives from, another run of the definition of `held`."""
    if not any(_is_rerun(base, held) for base in kind.__mro__ if base.__name__ == held.__name__):
        return False
    # An older enum's member would pass, and then be unequal to each member that the code names.
    siblings: list[type] = type.__subclasses__(held.__bases__[0]) if issubclass(held, Enum) else []
    return kind not in siblings or siblings.index(kind) > siblings.index(held)


def as_held_by(annotation: Any, value: Any) -> Any:
    """For pydantic, which knows no reruns: a copy of `value` with the annotation's own classes, or `value` itself."""
    return _recast(value, _reached_classes(annotation))


@functools.lru_cache(maxsize=256)
def _is_rerun(kind: type, held: type) -> bool:
    return kind is not held and _definition(kind, ()) == _definition(held, ())


def _definition(kind: type, within: tuple[type, ...]) -> object:
    """Its name, bases, fields, defaults and code, and the same for the classes of its fields."""
    name, own = (kind.__module__, kind.__qualname__), vars(kind)
    if kind in within or "__kedi_shape__" in own:
        return name, own.get("__kedi_shape__")
    hints = inspect.get_annotations(kind)
    bases = [base for base in kind.__bases__ if base.__module__ == kind.__module__]
    parts = [*bases, *(found for hint in hints.values() for found in classes_in(hint))]
    members = {key: _code_of(member) or (None if _MACHINERY.fullmatch(key) else member) for key, member in own.items()}
    # Python adds some of its own later, as when an instance is first copied.
    written = {key: member for key, member in members.items() if member is not None}
    facts = kind.__bases__, hints, written, [own.get(table) for table in _FIELD_TABLES]
    inner = [_definition(part, (*within, kind)) for part in parts if part.__module__ == kind.__module__]
    return name, _ADDRESS.sub("", repr(facts)), inner


def _code_of(member: object) -> object:
    """Without its place, which another cell changes."""
    for wrapper, attribute in (
        (classmethod | staticmethod, "__func__"),
        (property, "fget"),
        (FunctionType, "__code__"),
    ):
        if isinstance(member, wrapper):
            member = getattr(member, attribute)
    if not isinstance(member, CodeType):
        return None
    return member.co_code, member.co_names, [_code_of(constant) or constant for constant in member.co_consts]


def _reached_classes(annotation: Any) -> set[type]:
    waiting, found = [annotation], set[type]()
    while waiting:
        waiting += get_args(part := waiting.pop())
        for kind in {*classes_in(type(part) if isinstance(part, Enum) else part)} - found:
            found.add(kind)
            waiting += _fields_of(kind).values()
    return found


def _fields_of(kind: type) -> dict[str, Any]:
    own = (base for base in kind.__mro__ if base.__module__ == kind.__module__)
    return {name: hint for base in own for name, hint in inspect.get_annotations(base).items()}


def _recast(value: Any, classes: set[type]) -> Any:
    if type(value) in (*_SEQUENCES, dict):
        items = list(value.items() if type(value) is dict else value)
        recast = [_recast(item, classes) for item in items]
        return value if all(new is old for new, old in zip(recast, items, strict=True)) else type(value)(recast)
    runs = (
        kind
        for base in type(value).__mro__
        for kind in classes
        if base.__name__ == kind.__name__ and _is_rerun(base, kind)
    )
    if type(value) in classes or (held := next(runs, None)) is None:
        return value
    if isinstance(value, Enum):
        return held(value.value)
    if isinstance(value, tuple):
        return tuple.__new__(held, _recast(list(value), classes))
    object.__setattr__(twin := copy.copy(value), "__class__", held)
    for name in _fields_of(held):
        if (inner := _recast(field := getattr(value, name, None), classes)) is not field:
            object.__setattr__(twin, name, inner)
    return twin
