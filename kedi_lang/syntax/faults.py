"""How the stages of the parser report a fault."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable

from kedi_lang.model.limits import MAX_NESTING
from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.model.suggest import did_you_mean

_LONGEST_QUOTE = 60


class Fault(Exception):
    """Stops the parse of one block."""

    def __init__(self, span: Span, message: str, hint: str) -> None:
        super().__init__(message)
        self.diagnostic = Diagnostic(span, message, hint)


def too_deep(span: Span, what: str) -> Fault:
    return Fault(
        span,
        f"{what} are nested more than {MAX_NESTING} levels deep, which is the limit",
        "Give an inner part a name of its own and use that name here.",
    )


def brief(text: str) -> str:
    """Source text, short enough to stand in a message."""
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def describe_character(character: str) -> str:
    if character.isascii() and character.isprintable():
        return repr(character)
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()


def either(words: Iterable[str]) -> str:
    *rest, last = words
    return f"{', '.join(rest)} or {last}" if rest else last


def choose_from(word: str, choices: Iterable[str]) -> str:
    """A hint for a word that is not one of `choices`."""
    names = list(choices)
    return did_you_mean(brief(word).lower(), names) or f"Use {either(names)}."
