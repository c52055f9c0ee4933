"""Reads a CSV file as text, and gives DuckDB a copy in one fixed dialect.

DuckDB's sniffer may take rows for comments or a title and drop them without a word, and its parser refuses line ends
that differ. The header is the line that names the procedure's parameters, and it shows the delimiter.
"""

from __future__ import annotations

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from kedi_lang.reports.figures import counted
from kedi_lang.tables.files.arguments import plain_name
from kedi_lang.tables.files.table import Column, Table, lines_of, size_for, unreadable
from kedi_lang.tables.files.workspace import Workspace

_DELIMITERS = ",;\t|"
_BLANK = f'{_DELIMITERS}" \r\n'
# With one column, a comma is part of the text.
_NO_DELIMITER = "\x1f"
_LINES_SEARCHED = 50
_LONGEST_CELL = 16_000_000
_QUOTING = (
    'Put a cell in "quotes" if it holds the delimiter, a line break or a quote, and write each quote in it twice.'
)


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    starts_at: int
    ends_before: int


def read_csv(space: Workspace, path: Path, encoding: str, parameters: Collection[str], limit: int | None) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    lines = lines_of(path, encoding)
    head = list(islice(lines, _LINES_SEARCHED))
    if (header := _header_of(head, set(map(plain_name, parameters)))) is None:
        raise unreadable(path, "it has no header", "The first line must name the columns.")
    table = Table(space, path, [Column(name, f"c{at}", f"c{at}") for at, name in enumerate(header.names)])
    table.title_lines = sum(bool(line.strip(_BLANK)) for line in head[: header.starts_at])
    rows = islice(_rows(chain(head[header.ends_before :], lines), header, table), limit)
    with (space.folder / "input").open("w", encoding="utf-8", newline="") as copy:
        size = size_for(map(csv.writer(copy, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow, rows))
    table.rows = space.reader(
        "read_csv",
        "input",
        "auto_detect = false, header = false, delim = ',', quote = '\"', escape = '\"', new_line = '\\n'",
        f"max_line_size = {size}, buffer_size = {2 * size}",
        "columns = {" + ", ".join(f"{column.value}: 'VARCHAR'" for column in table.columns) + "}",
    )
    return table


def _rows(lines: Iterable[str], header: _Header, table: Table) -> Iterator[list[str]]:
    names, line = header.names, header.ends_before + 1
    is_spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    delimiter = header.delimiter if len(names) > 1 else _NO_DELIMITER
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    try:
        for cells in reader:
            if not "".join(cells).strip():
                table.empty_rows += 1
            elif len(cells) == len(names):
                yield cells
            elif not _filled(cells[len(names) :] or names[len(cells) :]):
                # Only delimiters at the end of the row or the header differ.
                yield (cells + [""] * len(names))[: len(names)]
            else:
                cause = f"line {line:,} has {counted(len(cells), 'cell')}, and the header has {len(names)}"
                raise unreadable(table.path, cause, f"Mend or remove the row. {_QUOTING}")
            line = header.ends_before + reader.line_num + 1
    except csv.Error as error:
        fault = "a quoted cell that does not end at a delimiter"
        fault = f"a cell of more than {_LONGEST_CELL:,} characters" if "limit" in str(error) else fault
        raise unreadable(table.path, f"the row at line {line:,} has {fault}", _QUOTING) from None


def _header_of(head: list[str], wanted: set[str]) -> _Header | None:
    """The first line that names the most parameters, unless it is their name alone above a wider table."""

    def merit(header: _Header) -> tuple[int, bool, int, int]:
        named, filled = len(wanted.intersection(map(plain_name, header.names))), _filled(header.names)
        below = next((line for line in head[header.ends_before :] if line.strip(_BLANK)), "")
        is_wide = filled > 1 and (header.delimiter in below or '"' in below)
        return named, named > 0 and is_wide, -header.starts_at, filled

    return max(
        (header for delimiter in _DELIMITERS for header in _candidates(head, delimiter)), key=merit, default=None
    )


def _candidates(head: list[str], delimiter: str) -> Iterator[_Header]:
    """A title has one cell, fewer than the header, or an empty line below it. What follows any other row is data."""
    reader, starts_at, fullest = csv.reader(head, delimiter=delimiter), 0, 0
    with suppress(csv.Error):
        for names in reader:
            is_set_apart = fullest <= 1 or not head[starts_at - 1].strip(_BLANK)
            if _filled(names) > (0 if is_set_apart else fullest):
                yield _Header(names, delimiter, starts_at, reader.line_num)
            starts_at, fullest = reader.line_num, max(fullest, _filled(names))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
