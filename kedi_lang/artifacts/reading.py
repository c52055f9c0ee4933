"""Ways to look inside one artifact: a window, a JSON Pointer, a literal, and the best passages for a query."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from kedi_lang.artifacts.bodies import Body
from kedi_lang.artifacts.holdings import Artifact
from kedi_lang.artifacts.streams import canonical
from kedi_lang.model.artifact_errors import ArtifactInputError

_MOST_MATCHES, _PATTERN_CHARS = 100, 2048
_MOST_PASSAGES, _QUERY_CHARS, _QUERY_TERMS = 10, 2048, 64
_SHORT_PASSAGE, _LONG_PASSAGE = 200, 1200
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


def best_passages(artifact: Artifact, query: str, chars: int, top_k: int) -> list[dict[str, Any]]:
    import sqlite3

    within("top_k", top_k, 1, _MOST_PASSAGES)
    terms = re.findall(r"[^\W_]+", query[:_QUERY_CHARS])
    if len(query) > _QUERY_CHARS or not 1 <= len(terms) <= _QUERY_TERMS:
        raise ArtifactInputError(f"query must have 1 to {_QUERY_TERMS} words, in {_QUERY_CHARS} characters at most")
    if artifact.kind == "bytes":
        raise ArtifactInputError(f"{artifact.ref_id} holds bytes, which have no words")
    length = max(min(chars // top_k, _LONG_PASSAGE), min(chars, _SHORT_PASSAGE))
    with closing(sqlite3.connect(":memory:")) as index:
        if (kept := artifact.index) is not None and kept[0] == length:
            index.deserialize(kept[1])
        else:
            index.execute("CREATE VIRTUAL TABLE passages USING fts5(text, content='', tokenize='porter unicode61')")
            index.executemany("INSERT INTO passages(rowid, text) VALUES (?, ?)", _passages(artifact.body, length))
            index.commit()
            artifact.index = length, index.serialize()
        ranked = index.execute(
            "SELECT rowid, -rank FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?",
            (" OR ".join(f'"{term}"' for term in terms), min(top_k, chars // length)),
        ).fetchall()
    found = []
    for start, score in ranked:
        text = _first_passage(artifact.body.text(start, start + length + 1), length)
        found.append(
            {"content": text, "offset": start, "end_offset": start + len(text), "score": float(f"{score:.4g}")}
        )
    return found


def _places(body: Body, pattern: str) -> Iterator[int]:
    text, start = "", 0
    for block in body.blocks():
        text, after = text + block, 0
        while (place := text.find(pattern, after)) >= 0:
            yield start + place
            after = place + len(pattern)
        done = max(after, len(text) - len(pattern) + 1)
        text, start = text[done:], start + done


def _passages(body: Body, length: int) -> Iterator[tuple[int, str]]:
    text, start = "", 0
    for block in body.blocks():
        text, at = text + block, 0
        while len(text) - at > length:
            yield start + at, (passage := _first_passage(text[at : at + length + 1], length))
            at += len(passage)
        text, start = text[at:], start + at
    if text:
        yield start, text


def _first_passage(text: str, length: int) -> str:
    """It ends with a line or a word, where one ends in its second half."""
    if len(text) <= length:
        return text
    ends = (text.rfind(mark, length // 2, length) + 1 for mark in ("\n", " ", ","))
    return text[: next(filter(None, ends), length)]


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
