"""`kedi.chunks`: a long text in pieces that know where they stood."""

from __future__ import annotations

import re
from collections.abc import Iterator
from numbers import Integral
from typing import Any

from kedi_lang.model.errors import ConfigurationError, wrong_type
from kedi_lang.system.compiled import require

_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
# The splitter's time is quadratic in the length of a line, so it is shown only enough to place one cut.
_CHUNKS_IN_SIGHT = 2


class Chunk(str):
    """A piece of a text, as `kedi.chunks` gives it. It is a `str` that equals `text[chunk.start:chunk.end]`."""

    start: int
    end: int

    def __new__(cls, piece: str, start: int = 0) -> Chunk:
        chunk = super().__new__(cls, piece)
        chunk.start, chunk.end = start, start + len(piece)
        return chunk


def chunks(text: str, size: int = 2000, overlap: int = 0) -> list[Chunk]:
    """Pieces of at most `size` characters that cover `text`, cut at paragraphs, else at sentences, else at words.

    Each may begin with up to `overlap` characters of the one before.
    """
    if not isinstance(text, str):
        message = f"chunks takes a str, not {type(text).__name__}"
        raise wrong_type(message, "Give one text, such as page.text.")
    if not _is_whole(size) or size < 1:
        raise ConfigurationError(f"size cannot be {size!r}", hint="Give a whole number of characters, 1 or more.")
    if not _is_whole(overlap) or not 0 <= overlap < size:
        raise ConfigurationError(f"overlap cannot be {overlap!r}", hint=f"Give a whole number from 0 to {size - 1}.")
    require("semantic_text_splitter", "kedi.chunks")
    return [Chunk(text[start:end], start) for start, end in _spans(text, int(size), int(overlap))]


def _is_whole(number: Any) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)


def _spans(text: str, size: int, overlap: int) -> Iterator[tuple[int, int]]:
    start = covered = 0
    while covered < len(text):
        end, following = _cut(text, start, size, overlap)
        if end > covered and (start == covered or not text[covered:end].isspace() or end == len(text)):
            yield start, end
            start, covered = following, end
        else:
            # The overlap left no room for anything new.
            start = covered


def _cut(text: str, start: int, size: int, overlap: int) -> tuple[int, int]:
    """Where the chunk at `start` ends, and where the next one starts. White space goes with the words beside it."""
    from semantic_text_splitter import TextSplitter

    limit = start + size
    if limit >= len(text):
        return len(text), len(text)
    words = _after_space(text, start, limit)
    if words - start > size // 2:
        return words, words
    room = limit - words
    # The splitter takes only what UTF-8 can hold.
    sight = _SURROGATE.sub("\ufffd", text[words : words + _CHUNKS_IN_SIGHT * size + 1])
    (_, first), *later = TextSplitter(room, overlap=min(overlap, room - 1)).chunk_indices(sight)
    end = words + len(first)
    if later and 0 < later[0][0] < len(first):
        return end, words + later[0][0]
    return (end := _after_space(text, end, limit)), end


def _after_space(text: str, start: int, limit: int) -> int:
    return _SPACE.match(text, start, limit).end()  # type: ignore[union-attr]
