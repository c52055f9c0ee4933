"""Ways to look inside one artifact: a window, a JSON Pointer and a literal."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from kedi_lang.artifacts.bodies import Body
from kedi_lang.artifacts.holdings import Artifact
from kedi_lang.artifacts.streams import canonical
from kedi_lang.model.artifact_errors import ArtifactInputError

_MOST_MATCHES, _PATTERN_CHARS = 100, 2048
_POINTER = re.compile(r"(/([^~/]|~[01])*)*")
_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")


def within(name: str, value: object, least: int, most: int | None = None) -> None:
    if type(value) is not int or value < least or (most is not None and value > most):
        raise ArtifactInputError(f"{name} must be a whole number from {least}" + f" to {most}" * (most is not None))


def clamped(max_chars: int, most: int) -> int:
    if type(max_chars) is not int or (max_chars < 1 and max_chars != -1):
        raise ArtifactInputError("max_chars must be positive, or -1 for as many as are allowed")
    return most if max_chars == -1 else min(max_chars, most)


def window(artifact: Artifact, chars: int, offset: int, offset_from: str, path: str | None = None) -> dict[str, Any]:
    """From the end, the window stops `offset` characters before it, and the next one lies further up."""
    within("offset", offset, 0)
    if offset_from not in ("start", "end"):
        raise ArtifactInputError("offset_from must be start or end")
    part = _pointed_at(artifact, path) if path else None
    total = artifact.body.chars if part is None else len(part)
    near, far = min(offset, total), min(offset + chars, total)
    start, end = (near, far) if offset_from == "start" else (total - far, total - near)
    return {
        "content": artifact.body.text(start, end) if part is None else part[start:end],
        "offset": offset,
        "offset_from": offset_from,
        "next_offset": None if far == total else far,
        "complete": far == total,
        "returned_chars": end - start,
    }


def matches(body: Body, pattern: str, most: int, context_chars: int) -> tuple[list[dict[str, Any]], bool]:
    """The places of a literal with their surroundings, and whether those are all."""
    within("max_matches", most, 1, _MOST_MATCHES)
    if not (isinstance(pattern, str) and 1 <= len(pattern) <= _PATTERN_CHARS):
        raise ArtifactInputError(f"pattern must be text of 1 to {_PATTERN_CHARS} characters")
    places, found = list(islice(_places(body, pattern), most + 1)), []
    for place in places[:most]:
        start = max(place - context_chars, 0)
        content = body.text(start, place + len(pattern) + context_chars)
        found.append({"match_offset": place, "offset": start, "content": content})
    return found, len(places) <= most


def _places(body: Body, pattern: str) -> Iterator[int]:
    text, start = "", 0
    for block in body.blocks():
        text, after = text + block, 0
        while (place := text.find(pattern, after)) >= 0:
            yield start + place
            after = place + len(pattern)
        done = max(after, len(text) - len(pattern) + 1)
        text, start = text[done:], start + done


def _pointed_at(artifact: Artifact, path: str) -> str:
    if not _POINTER.fullmatch(path):
        raise ArtifactInputError("path must be a JSON Pointer, such as /rows/0/name")
    try:
        # Text may be JSON too, as that of an MCP tool often is.
        value = json.loads(artifact.body.text())
    except (ValueError, RecursionError):
        raise ArtifactInputError(f"{artifact.ref_id} is not JSON, so it has no path") from None
    for number, step in enumerate(path.split("/")[1:], 1):
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and _INDEX.fullmatch(key) and int(key) < len(value):
            value = value[int(key)]
        else:
            raise ArtifactInputError(f"{artifact.ref_id} has nothing at step {number} of that path")
    return canonical(value)
