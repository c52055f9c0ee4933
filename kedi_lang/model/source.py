"""Source text and places in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple


class Span(NamedTuple):
    """A stretch of text. Lines count from 1, columns from 0 in characters, and the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int

    def shifted(self, lines: int) -> Span:
        return Span(self.line + lines, self.column, self.end_line + lines, self.end_column)


@dataclass(frozen=True)
class Source:
    """The text of one file, cell or fragment. Line ends become LF and a byte order mark is dropped."""

    text: str
    name: str = "<source>"
    """What messages call it: a path as the user gave it, `<interactive:2>` or `In[3]`."""
    path: Path | None = None
    """The absolute path, when the text is a file's."""
    is_cell: bool = False
    cell_id: str | None = None
    """What stays the same when a notebook's cell is edited, if the front end tells it."""

    def __post_init__(self) -> None:
        text = self.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        object.__setattr__(self, "text", text)

    @cached_property
    def lines(self) -> list[str]:
        # Not splitlines(), which also splits at form feeds and Unicode separators inside a prompt.
        return self.text.split("\n")

    @property
    def title(self) -> str:
        """How a trace introduces this source."""
        return f"Cell {self.name}" if self.is_cell else f'File "{self.name}"'

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""

    def lines_of(self, span: Span) -> str:
        """The whole lines that `span` touches."""
        return "\n".join(self.lines[span.line - 1 : span.end_line])


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A fault found without running anything: its place, its cause and a next step."""

    span: Span
    message: str
    hint: str

    def shifted(self, lines: int) -> Diagnostic:
        return Diagnostic(self.span.shifted(lines), self.message, self.hint)
