"""Works out a model's probability for the values in its reply, from the log-probabilities of its tokens."""

from __future__ import annotations

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from kedi_lang.adapters.reasoning import CLOSING
from kedi_lang.model.json_parts import enums_in
from kedi_lang.model.question import Answer, Question

# The most that some compatible servers allow.
RIVALS_ASKED_FOR = 5

_LEXEME = re.compile(rb'"(?P<text>(?:[^"\\]|\\.)*)"(?P<colon>\s*:)?|[-+.\w]+|[\[\]{}]', re.DOTALL)
_PUNCTUATION = b'":,[{ \t\r\n'
_MORE_OF_A_NUMBER = re.compile(rb"[\d.eE]")


class _Token(NamedTuple):
    text: bytes
    chance: float
    rivals: Mapping[bytes, float]


class _Value(NamedTuple):
    """Where a scalar stands in the reply, without its quotes, or the bracket that ends a list."""

    capture: str
    start: int
    end: int
    is_text: bool


def rated(answer: Answer, question: Question, entries: Any) -> Answer:
    """`entries` are as OpenAI lists them. Without any that can be read, `answer` stays as it is."""
    try:
        tokens = list(map(_token, entries or ())) if question.wants_confidence else []
    except (LookupError, TypeError, AttributeError, ValueError):
        return answer
    if not tokens or answer.tool_calls:
        return answer
    if (chance := (reply := _Reply(tokens)).chance(question)) is None:
        return answer
    names = question.output.fields if question.output and question.purpose.rates_captures else ()
    each = {name: _share(own) for name in names if (own := reply.chance(question, name)) is not None}
    return replace(answer, confidence=_share(chance), confidences=each or None)


def _share(chance: float) -> float:
    return round(min(max(chance, 0.0), 1.0), 6)


def from_gemini(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    def entry(candidate: Mapping[str, Any]) -> dict[str, Any]:
        return {"token": candidate["token"], "logprob": candidate["log_probability"] or 0.0}

    tops: Iterator[Mapping[str, Any]] = iter(result.get("top_candidates") or ())
    return [
        entry(chosen) | {"top_logprobs": list(map(entry, next(tops, {}).get("candidates") or ()))}
        for chosen in result.get("chosen_candidates") or ()
    ]


class _Reply:
    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens, self._text = tokens, b"".join(token.text for token in tokens)
        self._starts = [0, *accumulate(len(token.text) for token in tokens)]

    def chance(self, question: Question, capture: str | None = None) -> float | None:
        """Beside a choice, a capture of free text is left out: an explanation has many equally good wordings."""
        start = len(self._text) - len(self._text.rpartition(CLOSING.encode())[2])
        if question.output is None:
            return math.prod(token.chance for token in self._tokens[bisect_left(self._starts, start) :])
        schema = question.output.json_schema
        captures, options = schema.get("properties", {}), set(_options_in(schema))
        values = list(_values_in(self._text, max(self._text.find(b"{", start), start)))
        values = values or (list(_values_in(self._text, 0)) if start else [])
        values = [value for value in values if capture in (None, value.capture)]
        is_choice = any(self._text[value.start : value.end] in (*options, b"true", b"false") for value in values)
        counted = [value for value in values if not (is_choice and _is_free_text(captures.get(value.capture, {})))]
        seen: set[int] = set()
        return math.prod(self._chance_of(value, options, seen) for value in counted) if counted else None

    def _chance_of(self, value: _Value, options: set[bytes], seen: set[int]) -> float:
        """`seen` has the tokens that were counted already, since one can reach into two values."""
        written, first = self._text[value.start : value.end], bisect_right(self._starts, value.start) - 1
        after = max(bisect_left(self._starts, value.end), first + 1)
        others = options - {written} if written in options else None
        path, by_other_paths = 1.0, 0.0
        if first and self._starts[first] == value.start and written != b"]":
            rivals = self._tokens[first - 1].rivals.items()
            path -= sum(chance for rival, chance in rivals if _starts_another(rival, written) and first - 1 not in seen)
        for at in range(first, min(after, len(self._tokens))):
            if at not in seen:
                seen.add(at)
                for rival, chance in self._tokens[at].rivals.items():
                    so_far = (self._text[min(self._starts[at], value.start) : self._starts[at]] + rival).strip()
                    by_other_paths += path * chance * _settles(so_far.lstrip(_PUNCTUATION), written, others)
                path *= self._tokens[at].chance
        if after < len(self._tokens) and self._starts[after] == value.end:
            path *= _chance_of_ending(self._tokens[after], value, any(one.startswith(written) for one in others or ()))
        return path + by_other_paths


def _token(entry: Mapping[str, Any]) -> _Token:
    text, rivals = _bytes_of(entry), {_bytes_of(one): _chance(one) for one in entry.get("top_logprobs") or ()}
    rivals.pop(text, None)
    return _Token(text, _chance(entry), rivals)


def _chance(entry: Mapping[str, Any]) -> float:
    return math.exp(min(0.0, entry["logprob"]))


def _bytes_of(entry: Mapping[str, Any]) -> bytes:
    """A token may be half a character, which only its bytes can say."""
    return bytes(entry["bytes"]) if entry.get("bytes") else entry["token"].encode(errors="replace")


def _values_in(text: bytes, start: int) -> Iterator[_Value]:
    depth, capture = 0, ""
    for found in _LEXEME.finditer(text, start):
        if found[0] in b"[{":
            depth += 1
        elif found["colon"]:
            capture = found["text"].decode(errors="replace") if depth == 1 else capture
        elif depth and found[0] != b"}":
            is_text = found["text"] is not None
            yield _Value(capture, *found.span("text" if is_text else 0), is_text)
        if found[0] in b"]}" and (depth := depth - 1) <= 0:
            return


def _options_in(schema: object) -> Iterator[bytes]:
    for options in enums_in(schema):
        yield from (json.dumps(one, ensure_ascii=False).encode(errors="replace").strip(b'"') for one in options)


def _is_free_text(schema: Mapping[str, Any]) -> bool:
    return schema.get("type") == "string" and schema.keys().isdisjoint(("enum", "const", "format", "pattern"))


def _starts_another(rival: bytes, written: bytes) -> bool:
    """For a rival of the punctuation before a value, such as `":null`."""
    return rival[:1] in _PUNCTUATION and not written.startswith(rival.lstrip(_PUNCTUATION))


def _settles(so_far: bytes, written: bytes, others: set[bytes] | None) -> bool:
    """Whether a rival token would have led to the same value, only cut into other tokens."""
    if so_far.startswith(written + b'"') or (written in (b"true", b"false", b"null") and so_far == written):
        return True
    is_a_start = bool(so_far) and written.startswith(so_far)
    return is_a_start and others is not None and not any(one.startswith(so_far) for one in others)


def _chance_of_ending(token: _Token, value: _Value, has_longer_option: bool) -> float:
    """Rivals that end the value too differ only in their punctuation."""
    if has_longer_option:
        ends = (chance for rival, chance in token.rivals.items() if rival[:1] == token.text[:1])
        return token.chance + sum(ends)
    goes_on = (lambda rival: rival[:1] != b'"') if value.is_text else _MORE_OF_A_NUMBER.match
    return 1 - sum(chance for rival, chance in token.rivals.items() if goes_on(rival))
