"""The frames of an error's trace."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from enum import StrEnum

from kedi_lang.model.source import Source, Span


class FrameKind(StrEnum):
    PROGRAM = "program"
    PROCEDURE = "procedure"
    TEMPLATE = "template"
    INITIALIZATION = "initialization"
    ASSIGNMENT = "assignment"
    RETURN = "return"
    FENCED_INITIALIZATION = "fenced initialization"
    FENCED_ASSIGNMENT = "fenced assignment"
    FENCED_RETURN = "fenced return"
    INLINE_PYTHON = "inline Python"
    FENCE = "fence"
    PYTHON_STATEMENT = "Python statement"
    PRELUDE = "prelude"
    TYPE_EXPRESSION = "type expression"
    PYTHON_FUNCTION = "Python function"


@dataclass(frozen=True, slots=True)
class KediTraceFrame:
    """One line that was running when an error happened."""

    kind: FrameKind
    label: str
    span: Span
    procedure_name: str | None
    source_snippet: str
    title: str
    """Where the line is: `File "main.kedi"` or `Cell In[3]`."""

    @property
    def source_name(self) -> str:
        """`main.kedi` or `In[3]`."""
        return self.title.partition(" ")[2].strip('"')

    @classmethod
    def at(cls, source: Source, span: Span, kind: FrameKind, procedure_name: str | None = None) -> KediTraceFrame:
        return cls(kind, procedure_name or "<main>", span, procedure_name, source.line(span.line), source.title)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal or notebook does not act on them."""
    return "".join(
        ascii(char)[1:-1] if char not in "\n\t" and unicodedata.category(char) in ("Cc", "Cs") else char
        for char in text
    )
