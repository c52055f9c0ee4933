"""Decides whether a tool's result is shown or stored, and makes of it the text that is stored."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from kedi_lang.adapters.tool_turns import result_text, strict_json
from kedi_lang.artifacts.streams import ArtifactStream, Kind, canonical, value_of
from kedi_lang.model.secrets import redact, split_before_secret

_KEYS_NAMED, _KEY_CHARS = 12, 40


class Inline(NamedTuple):
    result: Any


class Content(NamedTuple):
    kind: Kind
    pieces: Generator[str, None, None]
    """Without keys: a key that is read in two parts would no longer be recognized."""
    shape: str = ""


def sorted_out(result: Any, threshold: int) -> Inline | Content:
    """What is smaller than `threshold` bytes stays inline, as it would be without artifacts."""
    from kedi_lang.model.media.references import holds_media

    if isinstance(result, ArtifactStream):
        return _from_stream(result, threshold)
    if holds_media(result):
        return Inline(result)
    if isinstance(result, bytes | bytearray):
        return Inline(result) if len(result) < threshold else _whole("bytes", result.decode("latin-1"))
    text = result_text(result)
    if len(text) < threshold and _size(text, "text") < threshold:
        return Inline(text)
    if isinstance(result, str):
        return _whole("text", text)
    try:
        plain = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return _whole("object", text)
    if strict_json(result) is None:
        return _whole("object", plain if isinstance(plain, str) else text)
    return _whole("json", canonical(plain), _shape(plain))


def _whole(kind: Kind, text: str, shape: str = "") -> Content:
    return Content(kind, (piece for piece in [redact(text)]), shape)


def _from_stream(stream: ArtifactStream, threshold: int) -> Inline | Content:
    rest, head, size = stream.pieces(), [], 0
    for piece in rest:
        head.append(piece)
        if (size := size + _size(piece, stream.kind)) >= threshold:
            break
    if size < threshold:
        return Inline(value_of(stream.kind, "".join(head)))

    def pieces() -> Generator[str, None, None]:
        with closing(rest):
            yield from _without_keys(chain(head, rest))

    return Content(stream.kind, pieces(), "an array" if stream.kind == "json" else "")


def _without_keys(pieces: Iterator[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        safe, held = split_before_secret(redact(held + piece))
        yield safe
    yield held


def _size(text: str, kind: Kind) -> int:
    return len(text) if kind == "bytes" else len(text.encode(errors="replace"))


def _shape(plain: Any) -> str:
    if isinstance(plain, dict):
        keys = ", ".join(redact(key)[:_KEY_CHARS] for key in sorted(plain)[:_KEYS_NAMED])
        return f"an object with {len(plain):,} keys ({keys}{', ...' * (len(plain) > _KEYS_NAMED)})"
    if isinstance(plain, list):
        first = f", of which the first is {_shape(plain[0])}" if plain and isinstance(plain[0], dict) else ""
        return f"an array of {len(plain):,} items{first}"
    return "a single value"
