"""What a report is made of: lines and tables. Each is a Rich renderable with its HTML form beside it.

Every string is taken as untrusted text: keys are hidden, control characters are spelled out, and no markup is read.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from kedi_lang.reports.text import AMBER, CODE, CUT, GREEN, QUIET, RED, ROOM, escaped, head, size

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

Tone: TypeAlias = Literal["plain", "strong", "quiet", "code", "good", "warning", "bad"]

# In a terminal, and on a page.
_LOOKS: dict[Tone, tuple[str, str]] = {
    "plain": ("", ""),
    "strong": ("bold", "font-weight:bold"),
    "quiet": ("dim", QUIET),
    "code": ("", CODE),
    "good": ("green", f"color:{GREEN}"),
    "warning": ("yellow", f"color:{AMBER}"),
    "bad": ("bold red", f"color:{RED};font-weight:bold"),
}
WIDEST_PADDING = 40


class Part(Protocol):
    def __rich__(self) -> RenderableType: ...

    def html(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Line:
    """A heading, a sentence or a table's cell. A tone only stresses: the words must do without colour."""

    text: str
    tone: Tone = "plain"
    picture: str = ""
    """For a table's cell, the `data:` URI of a thumbnail. It does not count towards the display's size."""

    def __str__(self) -> str:
        return self.text

    def __rich__(self) -> Text:
        from rich.text import Text

        return Text(self._shown(), _LOOKS[self.tone][0], overflow="fold")

    def html(self) -> str:
        style = _styles("white-space:pre-wrap;margin:0.3em 0", _LOOKS[self.tone][1])
        return f'<div style="{style}">{escaped(self._shown())}</div>'

    def _shown(self) -> str:
        shown, is_whole = head(self.text, ROOM // 2)
        return shown if is_whole else f"{shown}\n[{CUT}]"


class Table:
    """Reads `rows` only as far as they fit in a display. The columns whose positions are in `numbers` stand right."""

    def __init__(
        self, header: Sequence[str] | None, rows: Iterable[Sequence[str | Line]], *, numbers: Collection[int] = ()
    ) -> None:
        self._numbers = numbers
        self.header = [Line(name) for name in header or ()]
        self.rows: list[list[Line]] = []
        self.is_whole = self._take(rows, ROOM - (size(self._markup(self.header, "th")) if header else 0))

    def __rich__(self) -> RenderableType:
        from rich.console import Group

        return Group(*self._grids(), *(() if self.is_whole else [Line(f"[{CUT}]", "quiet")]))

    def _grids(self) -> Iterator[RenderableType]:
        from rich import table

        drawn = table.Table(box=None, padding=(0, 2, 0, 0), pad_edge=False, show_header=bool(self.header))
        for position, name in enumerate(self.header or next(iter(self.rows), ())):
            drawn.add_column(name.__rich__(), justify="right" if position in self._numbers else "left", overflow="fold")
        for row in self.rows:
            drawn.add_row(*(cell.__rich__() for cell in row))
        yield drawn

    def html(self) -> str:
        heading = f"<thead>{self._markup(self.header, 'th')}</thead>" if self.header else ""
        markup = f"<table>{heading}<tbody>{''.join(self._markup(row, 'td') for row in self.rows)}</tbody></table>"
        return markup if self.is_whole else f'{markup}<div style="{QUIET}">{CUT}</div>'

    def _take(self, rows: Iterable[Sequence[str | Line]], room: int) -> bool:
        for row in rows:
            cells = [Line(cell) if isinstance(cell, str) else cell for cell in row]
            cells = [replace(cell, text=head(cell.text, room)[0]) for cell in cells]
            if (needed := self._size_of(cells)) > room:
                # One long value is worth its start; the stump of a row among many is not.
                if room > ROOM // 2:
                    while self._size_of(cells) > room and (longest := max(len(cell.text) for cell in cells)) > 1:
                        cells = [Line(cell.text[: longest * 4 // 5], cell.tone) for cell in cells]
                    self.rows.append(cells)
                return False
            self.rows.append(cells)
            room -= needed
        return True

    def _size_of(self, row: Sequence[Line]) -> int:
        """In both forms together, with the most padding that the plain one can get."""
        padding = WIDEST_PADDING * len(row) * (1 + sum(cell.text.count("\n") for cell in row))
        return size(self._markup(row, "td")) + sum(size(cell.text) - len(cell.picture) for cell in row) + padding

    def _markup(self, row: Sequence[Line], tag: str) -> str:
        cells = []
        for position, cell in enumerate(row):
            side = "right" if position in self._numbers else "left"
            style = _styles(f"text-align:{side};vertical-align:top;white-space:pre-wrap", _LOOKS[cell.tone][1])
            cells.append(f'<{tag} style="{style}">{picture_tag(cell.picture, cell.text)}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"


class RaggedTable(Table):
    """For a notebook's plain text, which nbval compares: nothing wraps, and a long value widens its own line only."""

    def _grids(self) -> Iterator[RenderableType]:
        from rich import table
        from rich.cells import cell_len
        from rich.segment import Segment, Segments

        rows = filter(None, (self.header, *self.rows))
        lines = [line for row in rows for line in zip_longest(*(cell.text.split("\n") for cell in row), fillvalue="")]
        usual = [min(max(map(cell_len, column)), WIDEST_PADDING - 2) for column in zip(*lines, strict=True)]
        for widths, alike in groupby(lines, lambda line: list(map(max, usual, map(cell_len, line)))):
            grid = table.Table.grid(*(table.Column(width=width + 2) for width in widths))
            for line in alike:
                # Not as Text, which would turn tabs into spaces.
                grid.add_row(*(Segments([Segment(text)], new_lines=True) for text in line))
            yield grid


def picture_tag(uri: str, label: str) -> str:
    """The label, under the picture if there is one."""
    return f'<img src="{uri}" alt="" style="display:block">{escaped(label)}' if uri else escaped(label)


def _styles(*styles: str) -> str:
    return ";".join(filter(None, styles))
