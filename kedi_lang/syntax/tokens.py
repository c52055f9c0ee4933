"""What the lexer hands to the grammar."""

from __future__ import annotations

from dataclasses import dataclass

from kedi_lang.model.source import Span


@dataclass(slots=True)
class Token:
    type: str
    """A terminal as grammar.lark spells it: a declared name such as `NAME`, or a literal such as `> if`."""
    text: str
    span: Span
