"""Finds a quote in a text, although a model has changed its white space, case, ligatures or quotation marks."""

from __future__ import annotations

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple

_PLAIN = str.maketrans(
    dict.fromkeys('"\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f\u00ab\u00bb\u2039\u203a\u2032\u02bc', "'")
    | dict.fromkeys("\u2010\u2012\u2013\u2014\u2015\u2212", "-")
    # Turkish has an i without a dot, and a capital whose dot stays behind when its case is folded.
    | {"\u0131": "i", "\u0307": ""}
)
_HYPHEN_OF_A_BROKEN_WORD = re.compile(r"(?<=[^\W\d])[-\u2010](?=\r?\n)")
# A cut here would part a word, or the digits of one number.
_WITHIN_A_WORD = re.compile(r"(?<=\w)[\w\u0300-\u036f]|(?<=\d[.,])\d|(?<=\d)[.,]\d")
_PLACES_WEIGHED = 1000
_BLOCK = 256


class Place(NamedTuple):
    text: str
    start: int
    end: int


class Sources:
    """The texts that one reply may quote."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts

    def find(self, quote: str) -> Place | None:
        """The first place that parts no word, else the first. An exact copy comes before any other."""
        first = None
        for places in self._searches(quote.strip()):
            for place in islice(places, _PLACES_WEIGHED):
                if not any(_WITHIN_A_WORD.match(place.text, edge) for edge in (place.start, place.end)):
                    return place
                first = first or place
        return first

    def _searches(self, quote: str) -> Iterator[Iterator[Place]]:
        if not (wanted := folded(quote)):
            return
        yield (Place(text, at, at + len(quote)) for text in self.texts for at in _occurrences(quote, text))
        # A list or a record was sent with its line breaks and quotation marks escaped.
        for spelling in dict.fromkeys((wanted, folded(json.dumps(quote, ensure_ascii=False)[1:-1]))):
            yield (place for text in self._folded for place in text.places(spelling))

    @cached_property
    def _folded(self) -> list[_FoldedText]:
        mended = [(text, _HYPHEN_OF_A_BROKEN_WORD.sub(" ", text)) for text in self.texts]
        return [_FoldedText(text, reading) for text, joined in mended for reading in dict.fromkeys((text, joined))]


class _Folds(dict[int, str]):
    """A table for `str.translate`. Each character is folded alone, so that a position can be traced back."""

    def __missing__(self, code: int) -> str:
        plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold()).translate(_PLAIN)
        self[code] = "".join(one for one in plain if not one.isspace() and unicodedata.category(one) != "Cf")
        return self[code]


_FOLDS = _Folds()


def folded(text: str) -> str:
    return text.translate(_FOLDS)


class _FoldedText:
    def __init__(self, text: str, reading: str) -> None:
        """`reading` is as long as `text`."""
        blocks = [folded(reading[start : start + _BLOCK]) for start in range(0, len(reading), _BLOCK)]
        self._text, self._reading, self._folded = text, reading, "".join(blocks)
        self._starts = list(accumulate(map(len, blocks), initial=0))

    def places(self, wanted: str) -> Iterator[Place]:
        for at in _occurrences(wanted, self._folded):
            yield Place(self._text, self._origin(at), self._origin(at + len(wanted) - 1) + 1)

    def _origin(self, at: int) -> int:
        """The position of the character that gave the folded one."""
        block = bisect_right(self._starts, at) - 1
        ends = accumulate(len(_FOLDS[ord(one)]) for one in self._reading[block * _BLOCK : (block + 1) * _BLOCK])
        return block * _BLOCK + bisect_right(list(ends), at - self._starts[block])


def _occurrences(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))
