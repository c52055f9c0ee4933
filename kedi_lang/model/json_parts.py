"""Walks plain JSON data, such as a schema or a tool's arguments."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def parts_of(value: object) -> Iterator[object]:
    """`value`, and all that it holds at any depth."""
    yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts_of(inner)


def enums_in(schema: object) -> Iterator[list[Any]]:
    for part in parts_of(schema):
        if isinstance(part, dict) and isinstance(choices := part.get("enum"), list):
            yield choices
