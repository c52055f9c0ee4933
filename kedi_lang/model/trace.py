"""The frames of an error's trace, and how they read as text."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from kedi_lang.model.source import Source, Span

_SNIPPET_WIDTH = 160
_REPEATS_SHOWN = 3
_LONGEST_TRACE = 30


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

    @classmethod
    def at(cls, source: Source, span: Span, kind: FrameKind, procedure_name: str | None = None) -> KediTraceFrame:
        return cls(kind, procedure_name or "<main>", span, procedure_name, source.line(span.line), source.title)


@dataclass(frozen=True, slots=True)
class Palette:
    """Wraps text in terminal colours, or leaves it alone."""

    enabled: bool

    def place(self, text: str) -> str:
        return self._paint("1", text)

    def fault(self, text: str) -> str:
        return self._paint("31", text)

    def hint(self, text: str) -> str:
        return self._paint("32", text)

    def _paint(self, code: str, text: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.enabled else text


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal or notebook does not act on them."""
    return "".join(
        ascii(char)[1:-1] if char not in "\n\t" and unicodedata.category(char) in ("Cc", "Cs") else char
        for char in text
    )


def render_frames(frames: Iterable[KediTraceFrame], palette: Palette) -> list[str]:
    """Frames outermost first, with long runs of recursion folded."""
    blocks: list[list[str]] = []
    for frame, equals in itertools.groupby(frames):
        count = len(list(equals))
        heading = f"  {palette.place(frame.title)}, line {frame.span.line}, in {frame.label}"
        blocks += [[heading, *excerpt(frame.source_snippet, frame.span, palette)]] * min(count, _REPEATS_SHOWN)
        if count > _REPEATS_SHOWN:
            blocks.append([f"  [the frame above repeats {count - _REPEATS_SHOWN} more times]"])
    if len(blocks) > _LONGEST_TRACE:
        kept = _LONGEST_TRACE // 2
        blocks[kept:-kept] = [[f"  [{len(blocks) - 2 * kept} more frames]"]]
    return [line for block in blocks for line in block]


def excerpt(line: str, span: Span, palette: Palette) -> Iterator[str]:
    """The source line, cut to a window around `span`, and carets under the span."""
    line = line.rstrip()
    if not line:
        return
    indent = len(line) - len(line.lstrip())
    start = max(indent, min(span.column, len(line)))
    end = span.end_column if span.end_line == span.line else len(line)
    left = indent if len(line) - indent <= _SNIPPET_WIDTH else max(indent, start - _SNIPPET_WIDTH // 2)
    right = left + _SNIPPET_WIDTH
    before = ("..." if left > indent else "") + _shown(line[left:start])
    yield "    " + before + _shown(line[start:right]) + ("..." if right < len(line) else "")
    carets = "^" * max(1, _width(_shown(line[start : min(end, right)])))
    yield "    " + " " * _width(before) + palette.fault(carets)


def _shown(text: str) -> str:
    return printable(text).replace("\t", " ")


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
