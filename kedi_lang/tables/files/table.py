"""An input file as the job and the output see it, whatever its format."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kedi_lang.model.errors import KediError
from kedi_lang.tables.files.workspace import Workspace

CSV, JSON_LINES, PARQUET = "CSV", "JSON Lines", "Parquet"
_FORMATS = {".csv": CSV, ".tsv": CSV, ".jsonl": JSON_LINES, ".ndjson": JSON_LINES, ".parquet": PARQUET}
_ROWS_A_FETCH = 1024
_BYTES_A_ROW_GROUP, _FEWEST_IN_A_GROUP, _MOST_IN_A_GROUP = 8_000_000, 2048, 50_000


class Column(NamedTuple):
    """Its members but `name` are SQL over the table's rows."""

    name: str
    value: str
    text: str
    """For a CSV cell."""
    is_json: bool = False
    """Python gets the value as JSON text."""


@dataclass
class Table:
    space: Workspace
    path: Path
    columns: list[Column]
    rows: str = ""
    """SQL for a FROM clause. Parquet that goes to Parquet has none."""
    line: str | None = None
    """SQL for a row's own JSON, which the output keeps to the letter."""
    title_lines: int = 0
    empty_rows: int = 0
    """These two count what was left out."""

    def cells(self, columns: list[Column]) -> Iterator[tuple[Any, ...]]:
        are_json = [column.is_json for column in columns]
        for cells in self.select(", ".join(column.value for column in columns)):
            if any(are_json):
                pairs = zip(cells, are_json, strict=True)
                yield tuple(json.loads(cell) if is_json and cell else cell for cell, is_json in pairs)
            else:
                yield cells

    def write_beside(self, results: Path, whole: Path) -> None:
        """For a table that has no `rows` in SQL."""
        raise NotImplementedError

    def select(self, what: str) -> Iterator[tuple[Any, ...]]:
        with self.explaining():
            found = self.space.engine.execute(f"SELECT {what} FROM {self.rows} AS input")
            while rows := found.fetchmany(_ROWS_A_FETCH):
                yield from rows

    @contextmanager
    def explaining(self) -> Iterator[None]:
        from duckdb import Error, IOException

        try:
            yield
        except Error as error:
            if isinstance(error, IOException) and "write" in str(error):
                raise
            said = str(error).replace(str(self.space.folder / "input"), str(self.path))
            raise unreadable(self.path, said.partition("\n")[0], "It is damaged, or of another format.") from None


def format_of(path: Path) -> str:
    if (found := _FORMATS.get(path.suffix.lower())) is None:
        raise KediError(f"cannot tell the format of {path}", hint=f"Its name must end in {', '.join(_FORMATS)}.")
    return found


def unreadable(path: Path, cause: str, hint: str) -> KediError:
    return KediError(f"cannot read {path}: {cause}", hint=hint)


@contextmanager
def opening(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, str(error.strerror), "Give the path of one file on this machine.") from None


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    """Without a byte order mark, and with their ends as they are."""
    number = 0
    try:
        with opening(path), path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(file, 1):
                line.encode()
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        hint = (
            "Name its encoding: --encoding cp1252 for Excel's CSV in Western Europe and America, or --encoding utf-16 "
            "for its Unicode text. Or save it as UTF-8."
        )
        raise unreadable(path, f"line {max(number, 1):,} is not {encoding} text", hint) from None


def rows_a_group(rows: int, size: int) -> int:
    """For a Parquet output of `size` bytes. A row group is held whole before it is written."""
    return min(max(_BYTES_A_ROW_GROUP * rows // (size + 1), _FEWEST_IN_A_GROUP), _MOST_IN_A_GROUP)


def size_for(lengths: Iterable[int]) -> int:
    """The bytes that DuckDB is to allow a line, given each one's characters. Its default buffers are 32 MB each."""
    return max(4 * max(lengths, default=0), 2**20)
