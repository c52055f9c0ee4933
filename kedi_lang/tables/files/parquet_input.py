"""Reads Parquet with pyarrow, and writes its columns again.

pandas and Polars keep time zones, durations, categories and the index in the file's metadata, which DuckDB ignores.
"""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from pydantic_core import to_json

from kedi_lang.tables.files.arrow_cells import arguments_in, data_in
from kedi_lang.tables.files.table import Column, Table, opening, rows_a_group, size_for, unreadable
from kedi_lang.tables.files.typed_input import json_column
from kedi_lang.tables.files.workspace import Workspace, writing

_ROWS_A_BATCH, _BUFFER = 1024, 2**16
# These list the columns, so their readers would not see the results.
_SCHEMA_KEYS = (b"ARROW:schema", b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema")
# pyarrow reads these as bare bytes, and only its text of a schema shows them all.
_LOST_TYPES = re.compile(
    r"(?m)(?:\(12\)|binary|group) field_id=.* \((Interval|BSON|Variant|Geometry|Geography)(?:\(.*\))?\)(?:;| \{)$"
)
_COLUMN_START = re.compile(r"\n  (?=\w+ \S+ field_id=)")
# The month 2024-01 is saved as 648. A schema's bytes name these at any depth, whether or not pandas is loaded.
_CODED_TYPES = re.compile(rb"pandas\.(period|interval)")


class ParquetTable(Table):
    def __init__(self, space: Workspace, path: Path, file: pq.ParquetFile, limit: int | None) -> None:
        super().__init__(space, path, [])
        self._file, self._schema = file, file.schema_arrow
        self._count = file.metadata.num_rows if limit is None else min(limit, file.metadata.num_rows)
        found = (file.metadata.metadata or {}) | (self._schema.metadata or {})
        self._metadata = {key: value for key, value in found.items() if key not in _SCHEMA_KEYS}
        self._ranges = self._take_index()
        names = [*self._schema.names, *self._ranges]
        self.columns = [json_column(name, frozenset({str})) for name in names]
        if twice := [name for name in names if names.count(name) > 1]:
            raise unreadable(path, f"it has several columns named {twice[0]}", "Rename all but one.")
        for name, lines in zip(self._schema.names, _COLUMN_START.split(str(file.schema))[1:], strict=False):
            if lost := _LOST_TYPES.search(lines):
                cause = f"the column {name} has the type {lost[1].upper()}, which Kedi cannot keep"
                raise unreadable(path, cause, "Save it as text or a number, or leave it out.")

    def cells(self, columns: list[Column]) -> Iterator[tuple[Any, ...]]:
        by_pandas = b"pandas" in self._metadata
        return self._rows([column.name for column in columns], partial(arguments_in, by_pandas=by_pandas))

    def copy_as_json(self) -> None:
        """From which DuckDB writes CSV and JSON Lines."""
        names = [column.name for column in self.columns]
        rows = (dict(zip(names, row, strict=True)) for row in self._rows(names, data_in))
        with (self.space.folder / "input").open("wb") as copy:
            size = size_for(copy.write(to_json(row, bytes_mode="base64") + b"\n") for row in rows)
        self.rows = self.space.reader("read_ndjson_objects", "input", f"maximum_object_size = {size}")
        self.line = "input.json"

    def rehearse(self) -> None:
        """Finds what cannot be read or written again, before any call."""
        with _explaining(self.path), pq.ParquetWriter(pa.MockOutputStream(), self._schema) as writer:
            for batch in self._batches(self._rows_a_group(0)):
                writer.write_batch(batch)

    def write_beside(self, results: Path, whole: Path) -> None:
        """`results` is a Parquet file with as many rows."""
        with writing(whole), _opened(results) as added, pa.OSFile(str(whole), "wb") as sink:
            schema = pa.schema([*self._schema, *added.schema_arrow], self._metadata)
            coming, held = added.iter_batches(_ROWS_A_BATCH, use_threads=False), added.schema_arrow.empty_table()
            with pq.ParquetWriter(sink, schema) as writer:
                for batch in self._batches(self._rows_a_group(_size_of(added))):
                    while len(held) < len(batch):
                        held = pa.concat_tables([held, pa.table(next(coming))])
                    writer.write_table(pa.table([*batch.columns, *held[: len(batch)].columns], schema=schema))
                    held = held[len(batch) :]

    def _take_index(self) -> dict[str, range]:
        """pandas saves an evenly spaced index, such as ids from 1, as no column but its start, stop and step."""
        described, ranges = json.loads(self._metadata.get(b"pandas", "{}")), {}
        for index in described.get("index_columns", ()):
            # Another tool may have dropped rows and kept the metadata. pandas then ignores this index.
            whole = range(index["start"], index["stop"], index["step"]) if isinstance(index, dict) else None
            if whole is not None and len(whole) == self._file.metadata.num_rows:
                index["stop"] = whole[: self._count].stop
                self._metadata[b"pandas"] = json.dumps(described)
                name = "__index_level_0__" if index["name"] is None else str(index["name"])
                if name not in self._schema.names and (index["name"] is not None or whole != range(len(whole))):
                    ranges[name] = whole
        return ranges

    def _rows(self, names: list[str], convert: Callable[[pa.Array], list[Any]]) -> Iterator[tuple[Any, ...]]:
        stored, start = [name for name in names if name not in self._ranges], 0
        for name in stored:
            self._refuse_codes(self._schema.field(name))
        for batch in self._batches(_ROWS_A_BATCH, stored):
            cells: dict[str, Any] = {name: whole[start : start + len(batch)] for name, whole in self._ranges.items()}
            for name in stored:
                try:
                    cells[name] = convert(batch[name])
                except (ValueError, OverflowError, pa.ArrowException) as error:
                    cause = f"the column {name} has a value that Python cannot hold ({error})"
                    raise unreadable(self.path, cause, "Mend the value, or save the column as text.") from None
            yield from zip(*(cells[name] for name in names), strict=True)
            start += len(batch)

    def _refuse_codes(self, field: pa.Field) -> None:
        if found := _CODED_TYPES.search(pa.schema([field]).serialize().to_pybytes()):
            cause = f"the column {field.name} is a {found[0].decode()}, which Kedi can only copy to a Parquet output"
            raise unreadable(self.path, cause, "Save it as text, with .astype(str).")

    def _batches(self, size: int, names: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        left = self._count
        with _explaining(self.path):
            # pyarrow cannot read nested categories across two groups.
            for group in range(self._file.num_row_groups):
                for batch in self._file.iter_batches(size, [group], names, use_threads=False):
                    yield batch[:left]
                    if (left := left - len(batch)) <= 0:
                        return

    def _rows_a_group(self, added_size: int) -> int:
        own_size = _size_of(self._file) * self._count // max(self._file.metadata.num_rows, 1)
        return rows_a_group(self._count, own_size + added_size)


def read_parquet(space: Workspace, path: Path, limit: int | None, *, for_text: bool) -> Table:
    with opening(path):
        original = path.open("rb")
    with original, (space.folder / "original").open("wb") as copy:
        shutil.copyfileobj(original, copy)
    with _explaining(path):
        table = ParquetTable(space, path, space.held.enter_context(_opened(Path(copy.name))), limit)
    if for_text:
        table.copy_as_json()
    else:
        table.rehearse()
    return table


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    """It reads a page at a time. In nanoseconds, Spark's times would wrap round after the year 2262."""
    with pa.OSFile(str(path)) as file:
        yield pq.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _size_of(file: pq.ParquetFile) -> int:
    return sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        hint = "pyarrow lacks a column's type, such as Polars' Int128. Save that column as text or a decimal."
        raise unreadable(path, str(error), hint) from None
    except (pa.ArrowException, OSError, ValueError) as error:
        raise unreadable(path, str(error).partition("\n")[0], "It is damaged, or of another format.") from None
