"""Reads JSON Lines, whose values have types."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from pydantic_core import from_json

from kedi_lang.tables.files.table import Column, Table, lines_of, size_for, unreadable
from kedi_lang.tables.files.workspace import Workspace, literal
from kedi_lang.tables.outputs import INT64

_ONE_OBJECT_A_LINE = 'Each line must be one JSON object, such as {"text": "..."}.'
_MOST_KEYS = 10_000
_EXACT_AS_FLOAT = range(-(2**53), 2**53)
_TYPES = {
    frozenset[object](): "VARCHAR",
    frozenset({str}): "VARCHAR",
    frozenset({bool}): "BOOLEAN",
    frozenset({int}): "BIGINT",
    frozenset({"long"}): "BIGINT",
    frozenset({int, "long"}): "BIGINT",
    frozenset({float}): "DOUBLE",
    frozenset({int, float}): "DOUBLE",
}


def read_json_lines(
    space: Workspace, path: Path, encoding: str, parameters: Collection[str], limit: int | None
) -> Table:
    """Every line is looked at for its keys. DuckDB would go by a sample, and take some texts for dates."""

    kinds: defaultdict[str, set[object]] = defaultdict(set)

    def checked(number: int, line: str) -> str:
        for key, value in _object_in(line.strip(), path, number).items():
            kinds[key].add(_kind_of(value))
        if len(kinds) > _MOST_KEYS:
            raise unreadable(path, f"it has more than {_MOST_KEYS:,} keys", "Each key is a column. Nest the others.")
        return f"{line.strip()}\n"

    lines = (checked(number, line) for number, line in enumerate(lines_of(path, encoding), 1) if line.strip())
    with (space.folder / "input").open("w", encoding="utf-8", newline="") as copy:
        size = size_for(map(copy.write, islice(lines, limit)))
    rows = space.reader("read_ndjson_objects", "input", f"maximum_object_size = {size}")
    # A file without rows lacks no column.
    columns = [json_column(key, frozenset(kinds[key] - {None})) for key in list(kinds or parameters)]
    return Table(space, path, columns, rows, line="input.json")


def _object_in(line: str, path: Path, number: int) -> dict[str, object]:
    try:
        # As strict as DuckDB, which `json` is not.
        found = from_json(line)
    except ValueError as error:
        cause = str(error).replace("line 1 ", "")
        raise unreadable(path, f"line {number:,} is not JSON ({cause})", _ONE_OBJECT_A_LINE) from None
    if not isinstance(found, dict):
        raise unreadable(path, f"line {number:,} is not an object", _ONE_OBJECT_A_LINE)
    return found


def _kind_of(value: object) -> object:
    if type(value) is int and value not in _EXACT_AS_FLOAT:
        return "long" if value in INT64 else "longer"
    return None if value is None else type(value)


def json_column(key: str, kinds: frozenset[object]) -> Column:
    """One that has values of several types, lists or objects stays JSON."""
    pointer = literal("/" + key.replace("~", "~0").replace("/", "~1"))
    text = f"json_extract_string(input.json, {pointer})"
    if kinds in _TYPES:
        return Column(key, f"CAST({text} AS {_TYPES[kinds]})", text)
    return Column(key, f"nullif(json_extract(input.json, {pointer}), 'null')", text, is_json=True)
