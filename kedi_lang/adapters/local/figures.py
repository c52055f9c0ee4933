"""The numbers of a text, as it spells them. A small model copies `1.234,50` well, and converts it badly."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from kedi_lang.adapters.local.grammar import whole_grammar

FIGURES = "x-figures"
"""In a number's schema: the JSON for each spelling that the model may copy."""

_FIGURE = re.compile(
    r"(?<![0-9])(?:[0-9]{1,3}(?P<mark>[.,'\u2019\u00a0\u202f])[0-9]{3}(?:(?P=mark)[0-9]{3})*"
    r"|[0-9]{1,3}(?:,[0-9]{2})+,[0-9]{3}|[0-9]+)(?P<fraction>[.,][0-9]+)?(?![0-9])"
)
# One amount, or two columns of a table, so it counts both ways.
_SPACED = re.compile(r"(?<![0-9.,])[0-9]{1,3}(?P<mark> )[0-9]{3}(?: [0-9]{3}){0,4}(?P<fraction>[.,][0-9]+)?(?![0-9])")
_COMMA_FOR_CENTS, _POINT_FOR_CENTS = (re.compile(rf"[0-9]{mark}[0-9]{{2}}(?![0-9]|[.,][0-9])") for mark in (",", r"\."))
_CURRENCY = r"([$€£¥₹] ?|[A-Z]{3} )"
_ENDING = r"\.?\n|%| ?[$€£¥₹]| [A-Za-z]{1,12}"
_WRITTEN = re.compile(rf"(-?){_CURRENCY}?(-?)(.*[0-9])")


class Figure(NamedTuple):
    start: int
    end: int
    value: Decimal


def figures_in(text: str) -> Iterator[Figure]:
    """`1.234` and `1,234` are read as the text's other amounts suggest."""
    point = "," if len(_COMMA_FOR_CENTS.findall(text)) > len(_POINT_FOR_CENTS.findall(text)) else "."
    for found in (*_FIGURE.finditer(text), *_SPACED.finditer(text)):
        whole, fraction = found[0].removesuffix(found["fraction"] or ""), (found["fraction"] or "")[1:]
        if (
            not fraction
            and found["mark"]
            and whole.count(found["mark"]) == 1
            and (found["mark"] == point or whole[0] == "0")
        ):
            whole, fraction = whole.split(found["mark"])
        yield Figure(*found.span(), Decimal(f"{re.sub('[^0-9]', '', whole)}.{fraction}"))


def spellings(texts: list[str], *, is_whole: bool) -> dict[str, str]:
    """Each figure as its text has it, and in the two ways to which a model converts."""
    found = {text[one.start : one.end]: one.value for text in texts for one in figures_in(text)}
    found = {format(value, style): value for value in found.values() for style in ("f", ",f")} | found
    if is_whole:
        return {spelling: f"{value:.0f}" for spelling, value in found.items() if value == value.to_integral_value()}
    return {spelling: f"{value:f}" for spelling, value in found.items()}


def figure_grammar(figures: Mapping[str, str], any_number: str, *, is_optional: bool) -> str:
    """Where a text gives its amounts in digits, the value is one of them. Elsewhere it may stand there in words."""
    copied = " | ".join(json.dumps(spelling, ensure_ascii=False) for spelling in figures)
    others = ['"null"'] * is_optional + [any_number] * (not any("." in value for value in figures.values()))
    return whole_grammar(
        f'" " value /{_ENDING}/\nvalue: {" | ".join(["FIGURE", *others])}\nFIGURE: /-?{_CURRENCY}?/ ({copied})'
    )


def copied_figure(written: str, figures: Mapping[str, str]) -> str | None:
    found = _WRITTEN.match(written)
    return f"{found[1] or found[3]}{figures[found[4]]}" if found and found[4] in figures else None
