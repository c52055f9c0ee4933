"""Puts the rows' results into the kind of container that the rows came in."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from enum import Enum
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from kedi_lang.model.errors import KediExecutionError, KediValueExecutionError
from kedi_lang.model.media.references import holds_media
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.tables.records import as_data, field_of, fields_of, holds_record, is_instance

NO_LIBRARY = "none"
ERROR_COLUMN = "error"
ADDED_COLUMNS = {"confidence": float, "source": str, "row": int}

_PANDAS_DTYPES = {str: "string", int: "Int64", float: "Float64", bool: "boolean"}
_POLARS_DTYPES = {str: "String", int: "Int64", float: "Float64", bool: "Boolean", date: "Date"}
INT64 = range(-(2**63), 2**63)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Unassembled(NamedTuple):
    """What a table of results is made from."""

    results: Sequence[Any]
    errors: Mapping[int, KediExecutionError]
    added: Mapping[str, list[Any]]


class _Column(NamedTuple):
    values: list[Any]
    scalar: Any
    """The one plain type that every value has, if there is one."""


def check_room_for_errors(returns: Any) -> None:
    if ERROR_COLUMN in (fields_of(core_of(returns)) or ()):
        raise KediValueExecutionError(
            f'errors="keep" adds a column named {ERROR_COLUMN}, and the result has such a field',
            hint="Rename the field.",
        )


def check_room_for(column: str, keyword: str, function: Mappable, source: Any) -> None:
    """For the column that `keyword` adds to a table of results."""
    fields = fields_of(core_of(function.__signature__.return_annotation)) or (function.__name__,)
    for holder, names in (("result", fields), ("table", getattr(source, "columns", ()))):
        if column in names:
            message = f"{keyword} adds a column named {column}, and the {holder} has one already"
            raise KediValueExecutionError(message, hint=f"Rename the {holder}'s {column}.")


def as_list(results: list[Any], errors: Mapping[int, KediExecutionError] | None) -> list[Any]:
    return [errors.get(position, result) for position, result in enumerate(results)] if errors else list(results)


def as_table(
    library: str,
    like: Any,
    name: str,
    returns: Any,
    results: Sequence[Any],
    errors: Mapping[int, KediExecutionError] | None,
    added: Mapping[str, list[Any]] | None = None,
) -> Any:
    """A Series, or a frame for records, with `errors` or with `added` columns. It has the index of `like`."""
    if library == NO_LIBRARY:
        return Unassembled(results, errors or {}, added or {})
    declared = core_of(returns)
    if declared is Any:
        kinds = {type(result) for result in results} - {NoneType}
        declared = kinds.pop() if len(kinds) == 1 else Any
    fields = fields_of(declared)
    is_record = fields is not None and all(one is None or is_instance(one, declared) for one in results)
    if fields is not None and is_record:
        columns = {field: _column([field_of(one, field) for one in results], kind) for field, kind in fields.items()}
    else:
        columns = {name: _column(list(results), declared)}
    for column, values in (added or {}).items():
        # Only a result that no annotation announced can clash this late.
        columns |= {f"{column}_": columns.pop(column)} if column in columns else {}
        columns[column] = _column(values, ADDED_COLUMNS[column])
    if errors is not None:
        texts = {position: error.summary for position, error in errors.items()}
        if ERROR_COLUMN in columns:
            # A function's own name, or a field of a record that no annotation announced.
            columns[f"{ERROR_COLUMN}_"] = columns.pop(ERROR_COLUMN)
        columns[ERROR_COLUMN] = _column([texts.get(position) for position in range(len(results))], str)
    frame = _pandas_frame(columns, like.index) if library == "pandas" else _polars_frame(columns)
    return frame if is_record or added or errors is not None else frame[name]


def core_of(annotation: Any) -> Any:
    """The type without its metadata and its `| None`; for a `Literal`, the type of its choices."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return core_of(arguments[0])
    if origin is Literal or origin in (typing.Union, UnionType):
        kinds = {type(one) if origin is Literal else core_of(one) for one in arguments} - {NoneType}
        return kinds.pop() if len(kinds) == 1 else object
    return Any if annotation is inspect.Signature.empty or isinstance(annotation, str) else annotation


def _column(values: list[Any], annotation: Any) -> _Column:
    scalar = core_of(annotation)
    if scalar not in (*_POLARS_DTYPES, datetime):
        return _Column(values, None)
    # A query's annotation is not enforced, and no cast may change a value that was paid for.
    check = TypeCheck(scalar)
    fits = all(one is None or not (check.fault_in(one) or _is_beyond_arrow(one)) for one in values)
    return _Column(values, scalar if fits else None)


def _is_beyond_arrow(value: object) -> bool:
    return value not in INT64 if type(value) is int else isinstance(value, str) and bool(_SURROGATE.search(value))


def _pandas_frame(columns: Mapping[str, _Column], index: Any) -> Any:
    pandas = import_module("pandas")

    def series(column: _Column) -> Any:
        if column.scalar is None and any(map(holds_record, column.values)):
            from kedi_lang.tables.record_array import RecordArray

            return pandas.Series(RecordArray._from_sequence(column.values))
        return pandas.Series(column.values, dtype=_PANDAS_DTYPES.get(column.scalar, object))

    # The index goes on last, because aligning on one with duplicates would fail.
    return pandas.DataFrame({name: series(column) for name, column in columns.items()}).set_axis(index)


def _polars_frame(columns: Mapping[str, _Column]) -> Any:
    polars = import_module("polars")

    def series(name: str, column: _Column) -> Any:
        if column.scalar in _POLARS_DTYPES:
            return polars.Series(
                name, column.values, dtype=getattr(polars, _POLARS_DTYPES[column.scalar]), strict=False
            )
        if not set(map(type, column.values)) <= {bytes, NoneType} and holds_media(column.values, or_referables=True):
            return polars.Series(name, column.values, dtype=polars.Object)
        with suppress(TypeError, ValueError, OverflowError, RecursionError, polars.exceptions.PolarsError):
            values = [as_data(value, keeps_enums=True) for value in column.values]
            # Polars goes by the first list that it sees, and silently cuts the others' numbers and keys to fit.
            if _holds((inferred := polars.Series(name, values)).to_list(), values):
                return inferred
        return polars.Series(name, column.values, dtype=polars.Object)

    return polars.DataFrame([series(name, column) for name, column in columns.items()])


def _holds(stored: Any, value: Any) -> bool:
    """Whether nothing of `value` was lost on its way into a column."""
    if isinstance(value, Mapping):
        return isinstance(stored, Mapping) and all(key in stored and _holds(stored[key], value[key]) for key in value)
    if isinstance(stored, list):
        return len(stored) == len(value) and all(map(_holds, stored, value))
    return bool(stored == (value.value if isinstance(value, Enum) else value) or (stored != stored and value != value))
