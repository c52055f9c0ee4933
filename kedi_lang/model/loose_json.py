"""Finds the one JSON value in a reply, among reasoning and prose and despite slips of syntax.

Libraries for loose JSON close what a cut reply left open, or pick one of several values. Both are errors here.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn, Self

_REASONING = "think|thinking|thought|reasoning"
_IN_PROSE = re.compile(
    rf"""<(?P<opens>{_REASONING})>|(?P<closes></(?:{_REASONING})>)|(?P<words>\{{\s*+\w[\w ,]*+\}})|[][{{}}]""",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"""(?P<gap>\s++|(?<![\w.])//[^\n]*+|/\*.*?(?:\*/|\Z))"""
    r"""|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|(?P<word>[\w.+-]++)|[][{}:,]""",
    re.DOTALL,
)
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_REQUOTED = {"\\'": "'", '"': '\\"'}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_NESTING = {"{": 1, "[": 1, "}": -1, "]": -1}


class SeveralReadings(ValueError):
    """The text holds JSON, but not just one value."""


class WrittenFloat(float):
    """A number with a point or an exponent, which keeps the digits that were written."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return WrittenFloat, (self.text,)


def value_in(reply: str) -> Any:
    """All of `reply` as a value, or else the one object in it. Raises `ValueError`."""
    try:
        return _DECODER.decode(reply)
    except json.JSONDecodeError:
        first, *others = _objects_in(reply)
    if any(json_text(other) != json_text(first) for other in others):
        raise SeveralReadings("it holds several JSON objects, and only one is wanted")
    return first


def parsed(text: str) -> Any:
    """The value that is all of `text`. Raises `ValueError`."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError:
        tokens, end = _tokens(text := text.strip(), 0)
        if end < len(text):
            raise
    return _DECODER.decode(" ".join(tokens))


def json_text(value: object) -> str:
    """Like `json.dumps`, with each `WrittenFloat` as it was written and any other object as pydantic writes it."""
    if isinstance(value, WrittenFloat):
        return value.text
    if isinstance(value, str | int | None):
        return json.dumps(value)
    if isinstance(value, list):
        return f"[{','.join(map(json_text, value))}]"
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return f"{{{','.join([f'{json.dumps(key)}:{json_text(item)}' for key, item in value.items()])}}}"
    from pydantic_core import to_json

    return to_json(value, fallback=str).decode()


def brief_repr(value: object) -> str:
    """A part of a reply, as a fault quotes it."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def _objects_in(reply: str) -> list[Any]:
    """Those outside the reasoning. Nothing else may look like JSON, or a part of the answer could pass for it all."""
    objects: list[Any] = []
    position, open_lists, is_broken = 0, 0, False
    while mark := _IN_PROSE.search(reply, position):
        position = mark.end()
        if mark["opens"]:
            if not (end := re.compile(f"</{mark['opens']}>", re.IGNORECASE).search(reply, position)):
                raise ValueError("it ends within its reasoning")
            position = end.end()
        elif mark["closes"]:
            # Some chat templates put the opening tag into the prompt.
            objects, open_lists, is_broken = [], 0, False
        elif mark[0] == "{":
            tokens, position = _tokens(reply, mark.start())
            depth = sum(_NESTING.get(token, 0) for token in tokens)
            if depth and reply.startswith(('"', "'"), position):
                raise ValueError("it ends within a string")
            try:
                objects.append(_DECODER.decode(" ".join(tokens)))
            except ValueError:
                is_broken = True
            is_broken |= open_lists > 0
        elif not mark["words"]:
            open_lists += _NESTING[mark[0]]
            is_broken |= mark[0] == "}" or open_lists < 0
    if is_broken or open_lists or not objects:
        raise ValueError("it holds no whole JSON object")
    return objects


def _tokens(text: str, position: int) -> tuple[list[str], int]:
    """As JSON spells them, up to the end of the value at `position` or to what is no token; and where that is."""
    tokens: list[str] = []
    depth, is_word = 0, False
    while (depth or not tokens) and (found := _TOKEN.match(text, position)):
        token, position = found[0], found.end()
        if found["gap"]:
            continue
        if token == ":" and is_word:
            tokens[-1] = json.dumps(tokens[-1])
        elif token in "]}" and tokens[-1:] == [","] and tokens[-2] not in ("[", "{"):
            tokens.pop()
        elif token[0] in "'\"":
            token = '"' + _ESCAPE_OR_QUOTE.sub(lambda part: _REQUOTED.get(part[0], part[0]), token[1:-1]) + '"'
        is_word = bool(found["word"]) and token not in _PYTHON_WORDS
        tokens.append(_PYTHON_WORDS.get(token, token))
        depth += _NESTING.get(token, 0)
    return tokens, position


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    for key, value in pairs if len(members) < len(pairs) else ():
        if json_text(value) != json_text(members[key]):
            raise SeveralReadings(f"it gives {key} several values")
    return members


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is no JSON number")


_DECODER = json.JSONDecoder(
    parse_float=WrittenFloat, parse_constant=_refuse, object_pairs_hook=_without_repeats, strict=False
)
