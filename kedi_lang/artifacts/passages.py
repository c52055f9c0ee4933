"""`query_artifact`: cuts an artifact into passages, and ranks them for a query."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kedi_lang.artifacts.bodies import Body
from kedi_lang.artifacts.holdings import Artifact
from kedi_lang.artifacts.reading import within
from kedi_lang.model.artifact_errors import ArtifactInputError

_MOST_PASSAGES, _QUERY_CHARS, _QUERY_TERMS = 10, 2048, 64
_SHORT_PASSAGE, _LONG_PASSAGE = 200, 1200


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
