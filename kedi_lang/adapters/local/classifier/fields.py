"""The single values that a reply is made of, however they are nested in records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from kedi_lang.adapters.local.grammar import Schema, keywords, resolve
from kedi_lang.model.labels import Choices, choices_in

Path = tuple[str, ...]
"""A capture's name, and then those of the fields that lead to the value."""

_DEEPEST = 4
_ANNOTATIONS = {"title", "description", "default", "examples"}


class Field(NamedTuple):
    path: Path
    choices: Choices | None
    is_text: bool
    """Any string will do, or if `is_list` any strings."""
    is_list: bool
    if_absent: tuple[Any, ...]
    """Holds what stands for no value, if anything does."""


def fields_of(root: Schema) -> list[Field]:
    return [field for name, part in root["properties"].items() for field in _fields((name,), part, root)]


def value_at(reply: Any, path: Path) -> Any:
    for name in path:
        reply = reply.get(name) if isinstance(reply, dict) else None
    return reply


def put(reply: dict[str, Any], path: Path, value: Any) -> None:
    for name in path[:-1]:
        reply = reply.setdefault(name, {})
    reply[path[-1]] = value


def _fields(path: Path, given: Schema | bool, root: Schema) -> Iterator[Field]:
    schema = resolve(given, root)
    if schema.get("properties") and len(path) < _DEEPEST:
        for name, part in schema["properties"].items():
            yield from _fields((*path, name), part, root)
        return
    members = [keywords(member) for member in schema.get("anyOf", [schema])]
    kinds = [member for member in members if member.get("type") != "null"]
    kind = kinds[0] if len(kinds) == 1 else {}
    is_list = kind.get("type") == "array" and kind.keys() - _ANNOTATIONS == {"type", "items"}
    item = keywords(kind["items"]) if is_list else kind
    is_text = item.get("type") == "string" and item.keys() - _ANNOTATIONS == {"type"}
    nothing: tuple[Any, ...] = (
        (None,) if len(kinds) < len(members) else ([],) if is_list else ("",) * (schema.get("default") == "")
    )
    yield Field(path, choices_in(given, root), is_text, is_list, nothing)
