"""A logical line: what one statement, row or entry is written on."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum, auto

from kedi_lang.model.source import Span
from kedi_lang.syntax.faults import Fault
from kedi_lang.syntax.tokens import Token

TAB_WIDTH = 4


def indentation(margin: str) -> int:
    return len(margin) + (TAB_WIDTH - 1) * margin.count("\t") - margin.count("\f")


def dedented(raw: str, column: int, width: int) -> str:
    """A source line whose text starts at `column`, with up to `width` of its indentation removed."""
    if not width:
        return raw
    removed = 0
    for index in range(column):
        removed += indentation(raw[index])
        if removed >= width:
            return " " * (removed - width) + raw[index + 1 :]
    return raw[column:]


class Kind(Enum):
    COMMENT = auto()
    """A block comment. Other comments and blank lines make no logical line."""
    PROMPT = auto()
    ROW = auto()
    BARE = auto()
    PYTHON = auto()
    FENCE = auto()
    BINDING = auto()
    RETURN = auto()
    PROCEDURE = auto()
    SUITE = auto()
    TYPE = auto()
    DIRECTIVE = auto()
    ITEM = auto()
    """A line below a directive whose body holds no statements."""


Piece = tuple[int, int, int]
"""Where one source line's share of a logical line starts: its offset there, then its line and column in the source."""


@dataclass(slots=True)
class Line:
    kind: Kind
    indent: int
    """The width of the indentation, with a tab counted as 4."""
    text: str
    """Without indentation and comments. Continued lines are joined by one space."""
    pieces: list[Piece]
    blanks: int
    """The number of blank lines since the logical line above."""
    name: str = ""
    """The name of a directive or suite."""
    head: int = 0
    """The offset just past a directive's name or a binding's target."""
    fence: Token | None = None
    """The code of the fence that this line opens, or the text of a block comment."""
    closer_end: int = 0
    """The column just past the backticks that close the fence."""
    last: int = 0
    """The number of the last source line."""
    fault: Fault | None = None
    unfinished: bool = False
    """Whether the source ended before this line could."""

    @property
    def first(self) -> int:
        return self.pieces[0][1]

    def span(self, start: int, end: int) -> Span:
        """The place in the source of `text[start:end]`."""
        if len(self.pieces) == 1:
            _, line, column = self.pieces[0]
            return Span(line, column + start, line, column + end)
        line, column = self._place(start)
        if end <= start:
            return Span(line, column, line, column)
        end_line, end_column = self._place(end - 1)
        return Span(line, column, end_line, end_column + (self.text[end - 1] != " "))

    def whole(self) -> Span:
        return self.span(0, len(self.text))

    def token(self, kind: str, start: int, end: int) -> Token:
        return Token(kind, self.text[start:end], self.span(start, end))

    def _place(self, offset: int) -> tuple[int, int]:
        start, line, column = self.pieces[bisect_right(self.pieces, offset, key=lambda piece: piece[0]) - 1]
        return line, column + offset - start
