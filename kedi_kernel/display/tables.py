"""Rows of text as a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kedi_kernel.display.text import Bundle
from kedi_lang.reports.text import CUT, QUIET, ROOM, block, escaped, head, size

_CELL_STYLE = "text-align:left;vertical-align:top;white-space:pre-wrap"
_WIDEST_PADDING = 40


def table(header: Sequence[str] | None, rows: Iterable[Sequence[str]]) -> Bundle:
    """Reads `rows` only as far as they fit in a display."""
    heading = _markup(header, "th") if header else ""
    kept, is_whole = _fitting(rows, ROOM - size(heading))
    body = "".join(_markup(row, "td") for row in kept)
    markup = f"<table>{heading and f'<thead>{heading}</thead>'}<tbody>{body}</tbody></table>"
    text = _aligned([header, *kept] if header else kept)
    if not is_whole:
        text, markup = f"{head(text, ROOM)[0]}\n[{CUT}]", f'{markup}<div style="{QUIET}">{CUT}</div>'
    return {"text/plain": text, "text/html": block(markup)}


def _fitting(rows: Iterable[Sequence[str]], room: int) -> tuple[list[Sequence[str]], bool]:
    kept: list[Sequence[str]] = []
    for row in rows:
        cells = [head(cell, room)[0] for cell in row]
        if (needed := _size_of(cells)) > room:
            # One long value is worth its start; the stump of a row among many is not.
            if room > ROOM // 2:
                while _size_of(cells) > room and max(map(len, cells)) > 1:
                    longest = max(map(len, cells))
                    cells = [cell[: longest * 4 // 5] for cell in cells]
                kept.append(cells)
            return kept, False
        kept.append(cells)
        room -= needed
    return kept, True


def _size_of(row: Sequence[str]) -> int:
    """In both forms together, with the most padding that the plain one can get."""
    padding = _WIDEST_PADDING * len(row) * (1 + sum(cell.count("\n") for cell in row))
    return size(_markup(row, "td")) + sum(map(size, row)) + padding


def _markup(row: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f'<{tag} style="{_CELL_STYLE}">{escaped(cell)}</{tag}>' for cell in row) + "</tr>"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    lines = []
    for row in rows:
        cells = [cell.split("\n") for cell in row]
        lines += [[cell[at] if at < len(cell) else "" for cell in cells] for at in range(max(map(len, cells)))]
    widths = [min(max(map(len, column)), _WIDEST_PADDING - 2) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
