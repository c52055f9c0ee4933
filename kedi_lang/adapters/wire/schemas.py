"""What a JSON Schema needs of the server that is to enforce it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from kedi_lang.model.identity import Json

_STRICT_KEYWORDS = frozenset(
    "type properties required additionalProperties items enum const anyOf $ref $defs title description pattern format "  # noqa: SIM905
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems".split()
)
_STRICT_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_MOST_CHOICES, _MANY_CHOICES, _MOST_CHARACTERS_OF_MANY = 1000, 250, 15_000
# Masking tokens leads a model to these without its being told.
_EVIDENT_KEYWORDS = frozenset({"type", "items", "additionalProperties", "uniqueItems", "title"})


class Shape:
    """One schema's facts, each worked out when it is first asked for."""

    def __init__(self, schema: Json) -> None:
        self.schema, self._nodes = schema, list(_nodes(schema))

    @cached_property
    def note(self) -> str:
        """For a model that would not see the schema otherwise."""
        written = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        return f"Answer with one JSON object that fits this JSON Schema:\n{written}"

    @cached_property
    def says_more_than_the_prompt(self) -> bool:
        """It has choices, descriptions, limits or records."""
        inner = (key for node in self._nodes[1:] for key, value in node.items() if value != {})
        return "description" in self.schema or not _EVIDENT_KEYWORDS.issuperset(inner)

    @cached_property
    def has_open_object(self) -> bool:
        return any(map(_is_open, self._nodes))

    @cached_property
    def has_too_many_choices(self) -> bool:
        enums = [node["enum"] for node in self._nodes if "enum" in node]
        return sum(map(len, enums)) > _MOST_CHOICES or any(
            len(enum) > _MANY_CHOICES and sum(len(str(one)) for one in enum) > _MOST_CHARACTERS_OF_MANY
            for enum in enums
        )

    @cached_property
    def strict(self) -> Json | None:
        """The schema as OpenAI's strict mode takes it, unless that would change which values fit."""
        if self.has_open_object or self.has_too_many_choices or not all(map(_fits_strict, self._nodes)):
            return None
        closed: Json = json.loads(json.dumps(self.schema))
        for node in _nodes(closed):
            if node.get("type") == "object":
                node["additionalProperties"] = False
        return closed


_latest: list[Shape] = []


def shape_of(schema: Json) -> Shape:
    """The rows of a table ask with one schema, so the latest is kept."""
    for shape in _latest:
        if shape.schema is schema:
            return shape
    _latest[:] = [shape := Shape(schema)]
    return shape


def _nodes(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        for keyword, inner in schema.items():
            if keyword in ("properties", "$defs", "patternProperties"):
                yield from _nodes(list(inner.values()))
            elif keyword in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
                yield from _nodes(inner)
    elif isinstance(schema, list):
        for inner in schema:
            yield from _nodes(inner)


def _is_open(node: Json) -> bool:
    others = node.get("additionalProperties")
    return node.get("type") == "object" and others is not False and (others is not None or not node.get("properties"))


def _fits_strict(node: Json) -> bool:
    if "$ref" in node:
        return len(node) == 1
    return (
        ("type" in node or "anyOf" in node)
        and _STRICT_KEYWORDS.issuperset(node)
        and node.get("format") in _STRICT_FORMATS
        and not _LOOKAROUND.search(node.get("pattern", ""))
        and set(node.get("required", ())) == set(node.get("properties", ()))
        and (node.get("type") != "array" or "items" in node)
    )
