"""The form in which a small vision model gives each kind of value: the ones that it was trained to write."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from string import ascii_uppercase
from typing import Any, NamedTuple

from kedi_lang.adapters.local.grammar import whole_grammar, words_rule
from kedi_lang.adapters.local.prompting import Blank

_BRIEFLY = "Give a very brief answer."
_ANY_LINE = whole_grammar(r'" " /[^\n]{1,2000}/ "\n"?')
# Those that cannot be misread. With 03/04/2026, validation says that it is no date.
_DATES = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y/%m/%d")


class Form(NamedTuple):
    request: str
    """What follows the question."""
    lead: str
    """What begins the reply."""
    grammar: str
    read: Callable[[str], Any]
    write: Callable[[Any], str]
    may_loop: bool = False


def form_of(blank: Blank) -> Form:
    briefly = f"{blank.note}\n{_BRIEFLY}".strip()
    if blank.words:
        return _choice(blank, briefly)
    if blank.is_text:
        # Made to open a quotation or to write an ISO date, the model makes digits up.
        return Form(briefly, "", _ANY_LINE, lambda written: _text(written, blank), str)
    request, lead = (blank.note, f" {blank.lead}") if " as a JSON " in blank.lead else (briefly, "")
    return Form(
        request, lead, blank.grammar, lambda text: json.loads(blank.to_json(text)), blank.written, not blank.is_bounded
    )


def _choice(blank: Blank, briefly: str) -> Form:
    meanings, request, lead = dict(blank.words), briefly, ""
    if "Yes" not in meanings and len(meanings) <= len(ascii_uppercase):
        notes = [line for line in blank.note.splitlines() if not line.startswith("Options: ")]
        listed = [f"{letter}. {word}" for letter, word in zip(ascii_uppercase, meanings, strict=False)]
        request, lead = "\n".join([*notes, "Choices:", *listed, "Answer with the letter."]), " Answer:"
        meanings = dict(zip(ascii_uppercase, meanings.values(), strict=False))
    values = {word: json.loads(meant) for word, meant in meanings.items()}

    def write(value: Any) -> str:
        return next((word for word, meant in values.items() if meant == value), str(value))

    return Form(request, lead, whole_grammar(words_rule([f" {word}" for word in values])), values.__getitem__, write)


def _text(written: str, blank: Blank) -> str | None:
    text = written.removesuffix(".").strip('"')
    if text.lower() in ("null", "none") and "null if not given" in blank.note:
        return None
    for pattern in _DATES if blank.lead.endswith(" as YYYY-MM-DD:") else ():
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", ""), pattern).date().isoformat()
    return text
