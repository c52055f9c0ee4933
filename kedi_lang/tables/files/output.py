"""Collects the rows' results on disk, and writes them beside the input's columns."""

from __future__ import annotations

import csv
import io
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path
from typing import Any, Protocol, get_args, get_origin

from pydantic_core import to_json

from kedi_lang.model.errors import KediError, KediExecutionError
from kedi_lang.model.secrets import redact_escaped
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.tables.files.table import CSV, JSON_LINES, PARQUET, Table, rows_a_group, size_for
from kedi_lang.tables.files.workspace import identifier, literal, writing
from kedi_lang.tables.outputs import ADDED_COLUMNS, ERROR_COLUMN, INT64, core_of
from kedi_lang.tables.records import as_data, field_of, fields_of
from kedi_lang.tables.spreadsheets import inert

_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", date: "DATE", datetime: "TIMESTAMP"}
_DEEPEST_TYPE = 8
# A spreadsheet may split at any of these where they are not quoted, and would find a formula after one.
_FORMULA_WITHIN = re.compile(r"[,;\t]\s*[=+@-]")


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class Output:
    def __init__(self, table: Table, function: Mappable, added: Iterable[str], kind: str, delimiter: str) -> None:
        """Fails if two columns would have one name."""
        self._table, self._kind, self._delimiter = table, kind, delimiter
        returns = core_of(function.__signature__.return_annotation)
        self._fields = fields_of(returns)
        annotations = self._fields or {function.__name__: returns}
        others = {name: ADDED_COLUMNS[name] for name in added} | {ERROR_COLUMN: str}
        self._names = [*annotations, *others]
        self._types = [_type_of(annotation) for annotation in (*annotations.values(), *others.values())]
        self._input_names = [column.name for column in table.columns]
        self._check_names(function.__name__)
        self._keys = self._names if kind == JSON_LINES else [f"r{at}" for at in range(len(self._names))]
        self._path = table.space.folder / "results"
        self._results = self._path.open("wb")
        self.rows = self._longest = 0
        self._quoted: set[str] = set()

    def put(self, result: Any, added: Iterable[Any], error: KediExecutionError | None) -> None:
        values = [field_of(result, name) for name in self._fields] if self._fields else [result]
        values += [*added, error and error.summary]
        if self._kind == CSV:
            values = [_as_cell(value) for value in values]
            cells = zip(self._keys, values, strict=True)
            self._quoted.update(key for key, cell in cells if cell and _FORMULA_WITHIN.search(cell))
        elif self._kind == PARQUET:
            self._types = [kind if _fits(one) else "VARCHAR" for kind, one in zip(self._types, values, strict=True)]
        line = _as_json(dict(zip(self._keys, values, strict=True)), keeps_nan=self._kind == PARQUET)
        with writing(self._path):
            self._longest = max(self._longest, self._results.write(f"{redact_escaped(line)}\n".encode()))
        self.rows += 1

    def close(self) -> None:
        with writing(self._path):
            self._results.close()

    def write(self, file: Writable) -> None:
        self.close()
        table, whole = self._table, self._table.space.folder / "output"
        selected, reader, options = {CSV: self._csv, JSON_LINES: self._json_lines, PARQUET: self._parquet}[self._kind]()
        if table.rows:
            # Only two bare scans are joined without holding one of them.
            self._copy(selected, f"{table.rows} AS input POSITIONAL JOIN {reader} AS results", whole, options)
        else:
            typed = whole.with_name("typed")
            self._copy(selected[-len(self._names) :], f"{reader} AS results", typed, options)
            table.write_beside(typed, whole)
        if self._kind == CSV:
            csv.writer(header := io.StringIO(), delimiter=self._delimiter).writerow(self._input_names + self._names)
            file.write(f"{header.getvalue()[:-2]}\n".encode())
        with whole.open("rb") as body:
            shutil.copyfileobj(body, file)

    def _copy(self, selected: list[str], rows: str, path: Path, options: str) -> None:
        query = f"COPY (SELECT {', '.join(selected)} FROM {rows} LIMIT {self.rows}) TO {literal(str(path))} ({options})"
        ((written,),) = self._table.space.engine.execute(query).fetchall()
        assert written == self.rows

    def _csv(self) -> tuple[list[str], str, str]:
        selected = [*(f"{column.text} AS i{at}" for at, column in enumerate(self._table.columns)), "results.*"]
        options = f"FORMAT csv, HEADER false, DELIMITER {literal(self._delimiter)}, NEW_LINE '\\n'"
        options += f", FORCE_QUOTE ({', '.join(sorted(self._quoted))})" * bool(self._quoted)
        return selected, self._reader(["VARCHAR"] * len(self._keys)), options

    def _json_lines(self) -> tuple[list[str], str, str]:
        """The results are spliced into the input's objects."""
        members = ", ".join(f"{identifier(name)} := {value}" for name, value in self._named_values())
        line = self._table.line or f"to_json(struct_pack({members}))"
        opened = f"rtrim(left({line}, -1))"
        spliced = f"{opened} || if({opened} = '{{', '', ',') || substr(results.json, 2)"
        reader = self._table.space.reader("read_ndjson_objects", "results", self._object_size)
        return [spliced], reader, "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', NEW_LINE '\\n'"

    def _parquet(self) -> tuple[list[str], str, str]:
        results = zip(self._names, (f"results.{key}" for key in self._keys), strict=True)
        selected = [f"{value} AS {identifier(name)}" for name, value in (*self._named_values(), *results)]
        copies = ["results", "input"] if self._table.rows else ["results"]
        size = sum((self._table.space.folder / name).stat().st_size for name in copies)
        return selected, self._reader(self._types), f"FORMAT parquet, ROW_GROUP_SIZE {rows_a_group(self.rows, size)}"

    def _reader(self, types: list[str]) -> str:
        columns = ", ".join(f"{key}: {literal(kind)}" for key, kind in zip(self._keys, types, strict=True))
        options = f"format = 'newline_delimited', columns = {{{columns}}}", self._object_size
        return self._table.space.reader("read_json", "results", *options)

    @property
    def _object_size(self) -> str:
        return f"maximum_object_size = {size_for([self._longest])}"

    def _named_values(self) -> list[tuple[str, str]]:
        """Only CSV has columns without a name, such as the index that pandas saves."""
        return [(column.name or f"column{at}", column.value) for at, column in enumerate(self._table.columns)]

    def _check_names(self, procedure: str) -> None:
        """Names that differ in their letter case alone are one to most tools, and to DuckDB."""
        path, own = self._table.path, {name.casefold() for name in self._names}
        if len(own) < len(self._names):
            message = f"the output would have two columns named {_repeated(self._names)}"
            raise KediError(message, hint=f"Rename {'the field' if self._fields else procedure}.")
        for name in self._input_names:
            if name.strip().casefold() in own:
                message = f"the output adds a column named {name.strip().casefold()}, and {path} has {name!r} already"
                raise KediError(message, hint="Rename that column. To resume a run, give it the same input again.")
        keeps_any_names = self._kind == CSV or (self._kind == JSON_LINES and self._table.line) or not self._table.rows
        if not keeps_any_names and (name := _repeated([name for name, _ in self._named_values()])):
            message = f"{path} has several columns named {name}, which {self._kind} cannot have"
            raise KediError(message, hint="Rename all but one, or write CSV.")


def _repeated(names: list[str]) -> str:
    return next((name for name, count in Counter(map(str.casefold, names)).items() if count > 1), "")


def _type_of(annotation: Any, depth: int = 0) -> str:
    core = core_of(annotation)
    if depth > _DEEPEST_TYPE:
        return "JSON"
    if get_origin(core) in (list, set, frozenset) and get_args(core):
        return f"{_type_of(get_args(core)[0], depth + 1)}[]"
    if (fields := fields_of(core)) and not issubclass(get_origin(core) or core, tuple) and not _repeated(list(fields)):
        return (
            f"STRUCT({', '.join(f'{identifier(name)} {_type_of(kind, depth + 1)}' for name, kind in fields.items())})"
        )
    return _TYPES.get(core, "JSON")


def _fits(value: Any) -> bool:
    """Whether its column's type keeps all of it."""
    if value is None or isinstance(value, str | float):
        return True
    if isinstance(data := as_data(value), dict | list | tuple):
        return all(map(_fits, data.values() if isinstance(data, dict) else data))
    return data in INT64 if type(data) is int else getattr(data, "tzinfo", None) is None


def _as_cell(value: Any) -> str | None:
    if value is None or isinstance(data := as_data(value), str):
        return value and inert(data)
    text = _as_json(data)
    return inert(text[1:-1]) if text.startswith('"') else text


def _as_json(value: Any, *, keeps_nan: bool = True) -> str:
    try:
        mode: Any = "constants" if keeps_nan else "null"
        return to_json(value, by_alias=False, inf_nan_mode=mode, bytes_mode="base64", fallback=str).decode()
    except ValueError:
        return to_json(_encodable(as_data(value)), fallback=str).decode()


def _encodable(value: Any) -> Any:
    """A model can send half of a surrogate pair, which UTF-8 cannot hold."""
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encodable, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
