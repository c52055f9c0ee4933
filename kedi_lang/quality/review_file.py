"""The CSV file of a review: a line for each decision, with the row's cells and `expected`."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from charset_normalizer import from_bytes
from pydantic_core import to_jsonable_python

from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.quality.kinds import Kind
from kedi_lang.system.atomic import replace_text
from kedi_lang.tables.records import as_data
from kedi_lang.tables.spreadsheets import inert, kept_as_text, restored

KEY, EXPECTED = "kedi_review", "expected"
"""A cell of `KEY` is the format's version and the row's key, which outlasts whatever happens to the row's text."""
VERSION = "v1:"

_LONGEST_CELL = 2**31 - 1
# Spreadsheets round a longer number, or write it with an exponent.
_LONGEST_NUMBER = 11
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
# Without it, Excel takes the file for Windows-1252.
_BYTE_ORDER_MARK = "\ufeff"


class Sheet(NamedTuple):
    names: list[str]
    lines: list[dict[str, str]]


def read_sheet(path: Path) -> Sheet:
    try:
        readings = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    except OSError as error:
        hint = "Check the path. A review makes its file at its first decision."
        raise KediValueExecutionError(f"cannot read {path}: {error.strerror}", hint=hint) from None
    # By its looks alone, valid UTF-8 with many symbols may pass for Windows-1252.
    decoded = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if decoded is None or "\0" in (text := str(decoded))[:1000].partition("\n")[0] or text.startswith("PK\x03"):
        raise KediValueExecutionError(f"{path} is not a CSV file", hint='Save it as "CSV UTF-8".')
    csv.field_size_limit(_LONGEST_CELL)
    header = text.lstrip().partition("\n")[0]
    if text.count("\n") == text.count("\r\n"):
        # Whatever changed the ends of the lines did so within the cells too.
        text = text.replace("\r\n", "\n")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=header.count), strict=True)
    try:
        names, *lines = [cells for cells in reader if any(map(str.strip, cells))] or [[]]
    except csv.Error as error:
        message = f"{path} is damaged at or before line {reader.line_num}: {error}"
        raise KediValueExecutionError(message, hint="Look there for a quotation mark without its partner.") from None
    names = [restored(name.strip()) for name in names]
    for cells in lines:
        if any(cells[len(names) :]):
            message = f"{path} has a line with more cells than its heading: {cells!r:.200}"
            raise KediValueExecutionError(message, hint="Put quotation marks around a text that holds the separator.")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise KediValueExecutionError(f"{path} has several columns named {repeated[0]}", hint="Keep one of them.")
    blank = dict.fromkeys(names, "")
    sheet = Sheet(list(filter(None, names)), [blank | dict(zip(names, cells, strict=False)) for cells in lines])
    check_version(line.get(KEY) for line in sheet.lines)
    return sheet


def write_sheet(path: Path, names: Sequence[str], lines: Iterable[Mapping[str, str]]) -> None:
    text = io.StringIO()
    # A spreadsheet may split at semicolons and tabs as well, and would find a formula after one.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(map(kept_as_text, names))
    writer.writerows([inert(line.get(name, "")) for name in names] for line in lines)
    replace_text(path, _BYTE_ORDER_MARK + text.getvalue().encode(errors="replace").decode())


def check_version(keys: Iterable[Any]) -> None:
    for key in keys:
        if isinstance(key, str) and key.startswith("v") and key[1:2].isdigit() and not key.startswith(VERSION):
            raise KediValueExecutionError("a later release of Kedi wrote this review", hint="Upgrade kedi-kernel.")


def jsonable(value: Any) -> Any:
    try:
        return to_jsonable_python(as_data(value), fallback=str)
    except ValueError:
        # Bytes that are no text, such as a thumbnail beside the row.
        return to_jsonable_python(as_data(value), fallback=str, bytes_mode="base64")


def cell_of(value: Any) -> str:
    """Text as it is, a gap as nothing, and all else as JSON."""
    data = jsonable(value)
    if data is None:
        return ""
    if isinstance(data, str):
        return kept_as_text(data)
    text = json.dumps(data, ensure_ascii=False)
    is_at_risk = type(data) in (int, float) and (len(text) > _LONGEST_NUMBER or _MAY_BE_THOUSANDS.fullmatch(text))
    return kept_as_text(text) if is_at_risk else text


def value_in(cell: Any, kind: Kind) -> Any:
    """The reverse, as far as `kind` does not do it. The cell may have been through pandas or Polars."""
    if not isinstance(cell, str):
        return cell
    if (text := restored(cell)) != cell or not cell:
        return text if cell else None
    if kind.core is float and not _MAY_BE_THOUSANDS.fullmatch(cell):
        # A spreadsheet may have written a decimal comma.
        return cell.replace(",", ".")
    if kind.annotation is Any:
        with suppress(ValueError, RecursionError):
            return cell if cell.startswith('"') else json.loads(cell.lower() if cell.isalpha() else cell)
    return cell
