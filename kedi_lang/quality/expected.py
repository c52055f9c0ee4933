"""Reads rows and their expected results, and refuses what does not fit the function before any call is made."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kedi_lang.model.errors import KediKeyExecutionError, KediTypeExecutionError, KediValueExecutionError
from kedi_lang.model.events import Caution
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.quality import review_file
from kedi_lang.quality.kinds import Kind, Misfit
from kedi_lang.quality.result_kinds import kind_of_result
from kedi_lang.runtime import columns as tabular
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.types.checks import describe
from kedi_lang.tables.inputs import Arguments, Caller, Rows, library_of
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.partitions import is_lazy

_EXPECTED_IS = "Give a column's name, or a list with a result for each row."
_GARBLED = re.compile(r"\?\w|\?\?|[\xa1-\xff]{3}|\ufffd")
_LOST_CHARACTERS = (
    "The text at position {} is not what was reviewed, and seems to have lost characters. "
    'A spreadsheet keeps them all only if it saves as "CSV UTF-8".'
)


class Labelled(NamedTuple):
    rows: Rows
    wanted: list[Any]
    """As the function would return them."""
    kind: Kind
    fields: tuple[str, ...]
    """Those of a record that have labels. Unless they are all of its fields, each of `wanted` is a dict."""


def rows_of(function: Mappable, table: Mapping[Any, list[Any]], constants: Mapping[str, Any]) -> Rows:
    """Those of a table that belongs to no library."""
    caller = Caller.of(function, list(table), constants)
    return Rows(function, Arguments(caller, zip(*(table[name] for name in caller.names), strict=True)), constants)


def labelled(
    function: Mappable,
    rows: Any,
    expected: Any,
    constants: Mapping[str, Any] | None = None,
    *,
    may_lack_fields: bool = False,
) -> Labelled:
    refuse_lazy(rows)
    is_written, constants = _is_written(rows), constants or {}
    table = _table_in(rows) if is_written or isinstance(expected, str) else None
    if isinstance(expected, str):
        labels = _column(table, expected, function)
        given = _rows_without(expected, function, rows, table or {}, constants)
    else:
        given = (
            Rows(function, rows, constants) if table is None else _rows_without(None, function, rows, table, constants)
        )
        labels = _labels_in(expected, given)
    kind = kind_of_result(given)
    if is_written and isinstance(expected, str):
        labels = [review_file.value_in(label, kind) for label in labels]
    if tabular.is_frame(expected) and not kind.fields and kind.annotation is not Any and kind.core is not dict:
        labels = _only_column(labels, function)
    fields = _labelled_fields(kind, labels, may_lack_fields)
    wanted = []
    for position, label in enumerate(labels):
        try:
            wanted.append(_result_for(label, kind, fields))
        except Misfit as misfit:
            message = f"the expected result of {function.__name__} at position {position} {misfit.fault}"
            raise KediValueExecutionError(message, hint=misfit.hint) from None
    return Labelled(given, wanted, kind, fields)


def refuse_lazy(rows: Any) -> None:
    if is_lazy(rows):
        hint = "Take a sample, as in rows.sample(frac=0.01).compute()."
        raise KediTypeExecutionError(
            "rows to be labelled must be in memory, and these are a Dask collection", hint=hint
        )


def _is_written(rows: Any) -> bool:
    """Whether they are a file, or a review's file that the user has read."""
    return isinstance(rows, str | os.PathLike) or (
        tabular.is_frame(rows) and any(name == review_file.KEY for name, _ in tabular.columns_of(rows))
    )


def _table_in(rows: Any) -> dict[Any, list[Any]] | None:
    if isinstance(rows, str | os.PathLike):
        sheet = review_file.read_sheet(Path(rows).expanduser())
        return {name: [line[name] for line in sheet.lines] for name in sheet.names}
    if tabular.is_frame(rows):
        table = {name: tabular.cells_of(column) for name, column in tabular.columns_of(rows)}
        review_file.check_version(table.get(review_file.KEY, ()))
        return table
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [tabular.plain(row.get(name)) for row in rows] for name in names}
    return None


def _column(table: Mapping[Any, list[Any]] | None, name: str, function: Mappable) -> list[Any]:
    if table is None:
        message = f"expected={name!r:.80} names a column, and these rows have no columns"
        raise KediTypeExecutionError(message, hint="Give a table as the rows, or a list of results as expected.")
    if name not in table:
        near = {str(column).strip().lower(): column for column in table}.get(name.strip().lower())
        hint = f"Did you mean {near!r}?" if near else did_you_mean(name, map(str, table))
        message = f"there is no column named {name!r:.80} to expect results from; the table has {list(table)[:20]}"
        raise KediKeyExecutionError(message, hint=hint or _EXPECTED_IS)
    if (parameter := function.__signature__.parameters.get(name)) and parameter.default is parameter.empty:
        message = f"the column {name} cannot be both what is expected and an argument of {function.__name__}"
        raise KediValueExecutionError(message, hint="Name the column that has the right answers.")
    return table[name]


def _rows_without(
    name: str | None, function: Mappable, rows: Any, table: Mapping[Any, list[Any]], constants: Mapping[str, Any]
) -> Rows:
    parameters = function.__signature__.parameters
    rest = {column: cells for column, cells in table.items() if column != name}
    if _is_written(rows):
        for column in rest.keys() & parameters.keys():
            kind = Kind(parameters[column].annotation)
            rest[column] = [_argument_in(cell, kind) for cell in rest[column]]
        _warn_of_lost_characters(read := rows_of(function, rest, constants), rest.get(review_file.KEY, []))
        return read
    if library := library_of(rows):
        return Rows(function, rows.drop(columns=name) if library == "pandas" else rows.drop(name), constants)
    first = next(iter(parameters.values()), None)
    if first and first.name not in rest and not tabular.is_frame(rows) and Kind(first.annotation).core is not str:
        # As in `.map`, each dict is the first argument.
        return Rows(function, [{key: cell for key, cell in row.items() if key != name} for row in rows], constants)
    return rows_of(function, rest, constants)


def _warn_of_lost_characters(rows: Rows, keys: list[Any]) -> None:
    """A spreadsheet that saves in a local encoding leaves question marks, or bytes that read as other letters."""
    own_keys = RowKeys(rows)
    for position, (row, key) in enumerate(zip(rows, keys, strict=False)):
        is_changed = isinstance(key, str) and key and own_keys[position].partition(":")[0] not in key
        if is_changed and any(isinstance(cell, str) and _GARBLED.search(cell) for cell in row):
            run = Run.within_current(rows.caller.function.session)
            return run.perform(run.cell.emit, Caution(_LOST_CHARACTERS.format(position)))


def _argument_in(cell: Any, kind: Kind) -> Any:
    value = review_file.value_in(cell, kind)
    # One that does not fit fails its own row, as in any table.
    with suppress(Misfit):
        return kind.value_of(value)
    return value


def _labels_in(expected: Any, rows: Rows) -> list[Any]:
    if tabular.is_frame(expected):
        labels: list[Any] = tabular.records_of(expected)
    elif tabular.is_column(expected):
        labels = tabular.cells_of(expected)
    elif isinstance(expected, Iterable) and not isinstance(expected, Mapping | set | frozenset | bytes):
        labels = [tabular.plain(label) for label in expected]
    else:
        raise KediTypeExecutionError(f"expected cannot be {describe(expected)}", hint=_EXPECTED_IS)
    if len(labels) != len(rows):
        message = f"there are {len(rows):,} rows, and expected has {len(labels):,} results"
        raise KediValueExecutionError(message, hint="Give one for each row, in the rows' order.")
    if rows.library == library_of(expected) == "pandas":
        ours, theirs = rows.source.index, expected.index
        if not ours.equals(theirs) and set(ours) == set(theirs):
            hint = "To match them by index, give expected.loc[rows.index]; by position, give a list."
            raise KediValueExecutionError("expected has the rows' index in another order", hint=hint)
    return labels


def _only_column(records: list[dict[Any, Any]], function: Mappable) -> list[Any]:
    if records and len(records[0]) != 1:
        message = f"expected has the columns {list(records[0])[:20]}, and {function.__name__} returns no record"
        raise KediTypeExecutionError(message, hint=_EXPECTED_IS)
    return [cell for record in records for cell in record.values()]


def _labelled_fields(kind: Kind, labels: list[Any], may_lack_fields: bool) -> tuple[str, ...]:
    if not (kind.fields and labels and all(isinstance(label, Mapping) for label in labels)):
        return tuple(kind.fields)
    names = dict.fromkeys(name for label in labels for name in label)
    others = [str(name) for name in names if name not in kind.fields]
    present = tuple(field for field in kind.fields if field in names)
    for field in kind.fields:
        if field not in names and ((near := did_you_mean(field, others)) or not present):
            message = f"expected has no column or key named {field}; it has {list(names)[:20]}"
            raise KediKeyExecutionError(message, hint=near or f"Give the fields {', '.join(kind.fields)}.")
    # Dicts leave out the fields that keep their defaults, and then differ in their keys.
    return present if may_lack_fields and all(len(label) == len(names) for label in labels) else tuple(kind.fields)


def _result_for(label: Any, kind: Kind, fields: tuple[str, ...]) -> Any:
    if label is None or (isinstance(label, str) and not label.strip() and label not in kind.choices):
        if not kind.is_optional:
            raise Misfit("is empty", 'Fill it in, or drop the row. pandas reads "NA" and "None" as empty cells.')
        label = None
    return kind.read(label) if len(fields) == len(kind.fields) else kind.fields_in(label)
