"""Learns from Pydantic AI what it sends for a form, so that none of its rules is written down here."""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, NoReturn

import httpx2

from kedi_lang.adapters.wire.transport import standing_in
from kedi_lang.model.question import CallKind, Example, Question

_MARK = re.compile(rb'"kedi-gap-(\d+)"')
# A request that depends on more than the form, such as on the length of a text or on the time, differs for these.
_AWKWARD = ' \n<think>"{}"</think> \\ \x00 \u00e9\u2028\U0001f408 ' + "long " * 4000 + "\n"


class Stencil(NamedTuple):
    """The request of one form, with a gap for the text of each turn."""

    url: str
    headers: tuple[tuple[str, str], ...]
    timeouts: dict[str, float | None]
    pieces: list[bytes]
    encode: Callable[[str], str]

    def body(self, texts: Sequence[str]) -> bytes:
        """Raises `UnicodeEncodeError` for half a character, as an SDK does."""
        filled = [self.pieces[0]]
        for text, piece in zip(texts, self.pieces[1:], strict=True):
            text.encode()
            filled += self.encode(text).encode(), piece
        return b"".join(filled)


async def learn(question: Question, ask: Callable[[Question], Awaitable[object]]) -> Stencil | None:
    """Cuts a stencil from one rehearsal, and keeps it if it foretells a second one byte for byte. Nothing is sent."""
    turns = range(len(question.messages))
    marks, others = [f"kedi-gap-{turn}" for turn in turns], [_AWKWARD.format(turn) for turn in turns]
    first, second = [await _rehearsed(_saying(question, texts), ask) for texts in (marks, others)]
    if first is None or second is None or first.method != "POST":
        return None
    parts = _MARK.split(first.read())
    if list(map(int, parts[1::2])) != list(turns) or _envelope(first) != _envelope(second):
        return None
    for encode in (json.encoder.encode_basestring_ascii, json.encoder.encode_basestring):
        stencil = Stencil(*_envelope(first), parts[::2], encode)
        if stencil.body(others) == second.read():
            return stencil
    return None


def _saying(question: Question, texts: list[str]) -> Question:
    examples = tuple(Example((asked,), reply) for asked, reply in zip(texts[:-1:2], texts[1::2], strict=True))
    return replace(question, kind=CallKind.RAW, parts=(texts[-1],), substituted=(), attachments=(), examples=examples)


async def _rehearsed(question: Question, ask: Callable[[Question], Awaitable[object]]) -> httpx2.Request | None:
    made: list[httpx2.Request] = []

    def keep(request: httpx2.Request) -> NoReturn:
        made.append(request)
        raise RuntimeError("this request was only rehearsed")

    # If it fails before it has made a request, the real call will fail too, and say why.
    with standing_in(keep), suppress(Exception):
        await ask(question)
    return made[0] if len(made) == 1 and isinstance(made[0].stream, httpx2.ByteStream) else None


def _envelope(request: httpx2.Request) -> tuple[str, tuple[tuple[str, str], ...], dict[str, float | None]]:
    """Without the length, which the sender writes."""
    headers = ((name.decode(), value.decode(errors="replace")) for name, value in request.headers.raw)
    kept = tuple(one for one in headers if one[0].lower() != "content-length")
    return str(request.url), kept, request.extensions["timeout"]
