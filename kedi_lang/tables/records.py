"""The kinds of record that a result can be, and their form in a table library that has no objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from enum import Enum
from typing import Any, get_args, get_origin, get_type_hints

from kedi_lang.model.cited import Cited
from kedi_lang.model.media import Media
from kedi_lang.runtime.types.checks import TypeCheck


def fields_of(kind: Any) -> dict[str, Any] | None:
    """The annotations of a `~Type`, a Pydantic model, a dataclass, a NamedTuple, a TypedDict or a citation."""
    if (get_origin(kind) or kind) is Cited:
        return {"value": next(iter(get_args(kind)), Any), "quote": str, "start": int, "end": int}
    if hasattr(kind, "model_fields"):
        return {name: info.annotation for name, info in kind.model_fields.items()}
    if not isinstance(kind, type) or not (names := _field_names(kind)):
        return None
    try:
        hints = get_type_hints(kind)
    except (NameError, AttributeError, TypeError):
        hints = {}
    return {name: hints.get(name, Any) for name in names}


def is_instance(value: object, record: type) -> bool:
    if get_origin(record) is Cited:
        return isinstance(value, Cited)
    if _is_typed_dict(record):
        return isinstance(value, Mapping) and value.keys() <= record.__annotations__.keys()
    # A class that was run again unchanged passes for its earlier self.
    return isinstance(value, record) or TypeCheck(record).fault_in(value) is None


def field_of(record: Any, name: str) -> Any:
    if record is None:
        return None
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name)


def as_data(value: Any, *, keeps_enums: bool = False) -> Any:
    """With records as dicts, sets as sorted lists and members of enums as their values, at any depth."""

    def convert(part: Any) -> Any:
        if isinstance(part, Enum):
            return part if keeps_enums else convert(part.value)
        if hasattr(type(part), "model_fields"):
            return {name: convert(item) for name, item in part}
        if names := _field_names(type(part)):
            return {name: convert(getattr(part, name)) for name in names}
        if isinstance(part, dict):
            return {key: convert(item) for key, item in part.items()}
        if isinstance(part, set | frozenset):
            return [convert(item) for item in sorted(part, key=repr)]
        if isinstance(part, tuple):
            return tuple(map(convert, part))
        return list(map(convert, part)) if isinstance(part, list) else part

    return convert(value)


def holds_record(value: Any) -> bool:
    """Or a member of an enum that is neither text nor a number, for which Arrow has no type either."""
    waiting, seen = [value], set[int]()
    while waiting:
        if (part := waiting.pop()) is None or isinstance(part, str | int | float) or id(part) in seen:
            continue
        if isinstance(part, Enum) or hasattr(type(part), "model_fields") or _field_names(type(part)):
            return True
        seen.add(id(part))
        if isinstance(part, dict | list | tuple | set | frozenset):
            waiting += part.values() if isinstance(part, dict) else part
    return False


def _field_names(kind: type) -> list[str]:
    if kind is Cited:
        return list(Cited.__match_args__)
    if dataclasses.is_dataclass(kind):
        return [] if issubclass(kind, Media) else [field.name for field in dataclasses.fields(kind)]
    if issubclass(kind, tuple):
        return list(getattr(kind, "_fields", ()))
    return list(kind.__annotations__) if _is_typed_dict(kind) else []


def _is_typed_dict(kind: type) -> bool:
    """`typing.is_typeddict` does not know those of typing_extensions."""
    return issubclass(kind, dict) and hasattr(kind, "__total__")
