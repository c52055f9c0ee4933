"""Finds comments, names and brackets in a line without parsing it. Every search is linear in the line's length."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

STRING = r""""(?:\\.|[^"\\]+)*"?|'(?:\\.|[^'\\]+)*'?"""
PYTHON_SPAN = re.compile(r"`[^`]*+`")

_COMMENT = r"(?<=\s)\#(?![\d<\[])"
_NAME_LIKE = re.compile(r"[^\s\x00-/:-@\[-^`{-\x7f]*")
_IN_TEXT = re.compile(rf"\\.|`[^`]*+`|\[|{_COMMENT}")
_IN_CODE = re.compile(rf"{STRING}|`[^`]*+`|[\[\]()]|{_COMMENT}")
_CAPTURE_FOLLOWER = re.compile(r"\s*([\]:])")


def name_end(text: str, start: int) -> int:
    """Where the Python identifier at `start` ends, which is `start` if there is none."""
    word = _NAME_LIKE.match(text, start)[0]  # type: ignore[index]
    if word.isidentifier():
        return start + len(word)
    if not word[:1].isidentifier():
        return start
    return start + next(index for index, character in enumerate(word) if not f"a{character}".isidentifier())


def normalized(name: str) -> str:
    return name if name.isascii() else unicodedata.normalize("NFKC", name)


def capture_end(text: str, start: int) -> int | None:
    """Where the `[name]` or `[name: T]` at `start` ends. One that is never closed takes the rest of the line."""
    after_name = name_end(text, start + 1)
    follower = _CAPTURE_FOLLOWER.match(text, after_name)
    if after_name == start + 1 or not follower:
        return None
    if follower[1] == "]":
        return follower.end()
    depth = 1
    for mark in _IN_CODE.finditer(text, follower.end()):
        depth += (mark[0] == "[") - (mark[0] == "]")
        if not depth:
            return mark.end()
    return len(text)


def _text_marks(text: str, position: int) -> Iterator[tuple[str, int]]:
    """The `[` of each capture and the `#` of each comment."""
    while mark := _IN_TEXT.search(text, position):
        position = mark.end()
        if mark[0] == "#":
            yield "#", mark.start()
        elif mark[0] == "[" and (end := capture_end(text, mark.start())):
            yield "[", mark.start()
            position = end


def capture_starts(text: str) -> Iterator[int]:
    return (at for mark, at in _text_marks(text, 0) if mark == "[")


def captured_names(text: str) -> Iterator[str]:
    return (normalized(text[at + 1 : name_end(text, at + 1)]) for at in capture_starts(text))


def unclosed_capture(text: str) -> str | None:
    """The name of the `[name: T` that runs to the end of the line, if one does."""
    at = max(capture_starts(text), default=len(text))
    depth = 0
    for bracket, _ in brackets(text, at, len(text)):
        depth += (bracket == "[") - (bracket == "]")
        if not depth:
            return None
    return text[at + 1 : name_end(text, at + 1)] if depth else None


def text_comment(text: str, start: int) -> int:
    """Where the comment of a line of text starts, or the line's length. The character at `start` opens none."""
    if "#" not in text:
        return len(text)
    return next((at for mark, at in _text_marks(text, start) if mark == "#" and at > start), len(text))


def code_comment(text: str, start: int) -> int:
    """The same for a line in which quotes make strings."""
    if "#" not in text:
        return len(text)
    return next((mark.start() for mark in _IN_CODE.finditer(text, start) if mark[0] == "#"), len(text))


def brackets(text: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    """The round and square brackets outside strings and backticks."""
    return ((mark[0], mark.start()) for mark in _IN_CODE.finditer(text, start, end) if mark[0] in "[]()")
