"""Described labels: a `Literal` whose choices each have a description.

They travel in the `description` of the JSON Schema. Every backend shows that to its model, strict modes accept it,
and it counts in a question's identity.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

_LEAD = "What each choice means:\n"
_LINE = re.compile(r'^("(?:[^"\\]|\\.)*"|[^":]+): (.*)$', re.MULTILINE)


@dataclass(frozen=True)
class Meanings:
    """The metadata of `Annotated[Literal[...], Meanings(...)]`."""

    pairs: tuple[tuple[Any, str], ...]

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), "description": self.text}

    @property
    def text(self) -> str:
        return _LEAD + "\n".join(f"{_written(label)}: {' '.join(meaning.split())}" for label, meaning in self.pairs)


class Choices(NamedTuple):
    options: dict[Any, str]
    """Each value that JSON may hold, in the author's order, with its description or else `""`."""
    note: str
    """What the author said about the value as a whole."""


def with_note(note: str, description: str) -> str:
    """`note` takes the place of an earlier one in `description`, and the meanings stay."""
    _, lead, meanings = description.rpartition(_LEAD)
    return f"{note}\n{lead}{meanings}" if lead else note


def choices_in(node: Any, root: Mapping[str, Any]) -> Choices | None:
    """Those of a part of the JSON Schema `root` that is a `Literal`, an enum, a boolean or a union of them."""
    if not isinstance(node, Mapping):
        return None
    note, lead, meanings = node.get("description", "").rpartition(_LEAD)
    note = note.rstrip("\n") if lead else meanings
    if "$ref" in node or "anyOf" in node:
        members = node.get("anyOf") or [root.get("$defs", {}).get(node["$ref"].rpartition("/")[2])]
        inner = [found for member in members if (found := choices_in(member, root))]
        if len(inner) < len(members):
            return None
        options = {label: meaning for found in inner for label, meaning in found.options.items()}
        return Choices(options, note or next((found.note for found in inner if found.note), ""))
    of_type: Any = [True, False] if node.get("type") == "boolean" else [None] if node.get("type") == "null" else []
    labels = [node["const"]] if "const" in node else node.get("enum", of_type)
    if not labels or any(isinstance(label, list | dict) for label in labels):
        return None
    lines = dict(_LINE.findall(meanings)) if lead else {}
    return Choices({label: lines.get(_written(label), "") for label in labels}, note)


def _written(label: Any) -> str:
    return json.dumps(label.value if isinstance(label, Enum) else label, ensure_ascii=False, default=str)
