"""Reads the columns of pandas, Polars, Arrow and NumPy as the plain values that a user sees in them."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

from kedi_lang.runtime.types.checks import is_missing

ALWAYS_PLAIN = frozenset({str, int, bool, bytes, type(None)})
_TABLES = {"pandas": ("DataFrame",), "polars": ("DataFrame",), "pyarrow": ("Table", "RecordBatch")}
_COLUMNS = {"pandas": ("Series", "Index"), "polars": ("Series",), "pyarrow": ("Array", "ChunkedArray")}
_NUMPY_NAMES = {"float": "float32", "halffloat": "float16"}

_Shorten = Callable[[Any], Any]


def is_frame(value: object) -> bool:
    return _library_among(_TABLES, value) is not None


def is_column(value: object) -> bool:
    """Of pandas, Polars or Arrow."""
    pandas = sys.modules.get("pandas")
    is_pandas_array = pandas is not None and isinstance(value, pandas.api.extensions.ExtensionArray)
    return is_pandas_array or _library_among(_COLUMNS, value) is not None


def table_library_of(value: object) -> str | None:
    """The library of any table, column or array, also for a class that is derived from one."""
    for kind in type(value).__mro__:
        if (package := kind.__module__.partition(".")[0]) == "pyarrow":
            return package if is_frame(value) or is_column(value) else None
        if package in ("pandas", "polars", "numpy"):
            return package if len(getattr(value, "shape", "")) > 0 else None
    return None


def columns_of(frame: Any) -> list[tuple[Any, Any]]:
    """Each with its name, which need not be unique."""
    library = _library_among(_TABLES, frame)
    if library == "pandas":
        return list(frame.items())
    names, columns = (
        (frame.columns, frame.get_columns()) if library == "polars" else (frame.column_names, frame.columns)
    )
    return list(zip(names, columns, strict=True))


def records_of(frame: Any) -> list[dict[Any, Any]]:
    columns = {name: cells_of(column) for name, column in columns_of(frame)}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def stretch_of(column: Any, start: int, stop: int) -> Any:
    return getattr(column, "iloc", column)[start:stop]


def picked_from(column: Any, positions: list[int]) -> Any:
    if hasattr(column, "iloc"):
        return column.iloc[positions]
    return (getattr(column, "gather", None) or column.take)(positions)


def cells_of(column: Any) -> list[Any]:
    return [plain(value) for value in values_of(column)]


def values_of(column: Any) -> list[Any]:
    """As its library lists them, but that a single-precision 4.35 is 4.35 and not 4.349999904632568."""
    if hasattr(column, "to_pylist"):
        values, shorten = column.to_pylist(), _arrow_shortener(column.type)
    elif _library_among(_COLUMNS, column) == "polars":
        values, shorten = column.to_list(), _polars_shortener(column.dtype)
    else:
        values, shorten = column.tolist(), _pandas_shortener(column.dtype)
    return values if shorten is None else [value if is_gap(value) else shorten(value) for value in values]


def labels_of(value: Any) -> Any:
    """A column or an array as a list for a `Literal`, which refuses a `NaN` among its choices."""
    if _library_among(_COLUMNS, value) == "polars":
        # Elsewhere, None may be a choice that the user put there. Here it is how a gap looks.
        return [math.nan if label is None else label for label in values_of(value)]
    if is_column(value) or (_is_numpy(value, "ndarray") and value.ndim == 1):
        return values_of(value)
    return value.tolist() if hasattr(value, "tolist") else value


def is_gap(value: Any) -> bool:
    """Whether `value` is one of the ways in which a table marks an empty cell."""
    if type(value) in ALWAYS_PLAIN:
        return value is None
    if _is_numpy(value, "generic"):
        return value.dtype.kind in "fmM" and bool(value != value)
    if is_arrow_scalar(value):
        return is_gap(value.as_py())
    name = type(value).__name__
    return is_missing(value) or name == "MaskedConstant" or (name == "Decimal" and value.is_nan())


def is_arrow_scalar(value: object) -> bool:
    return (arrow := sys.modules.get("pyarrow")) is not None and isinstance(value, arrow.Scalar)


def plain(cell: Any, holders: tuple[int, ...] = ()) -> Any:
    """A cell as a Python value, at any depth. Every kind of missing one is `None`."""
    kind = type(cell)
    if kind in ALWAYS_PLAIN:
        return cell
    if kind is float:
        # In a list or a dict it is a plain value already, and the one that the table shows.
        return cell if holders or cell == cell else None
    if kind in (list, tuple, dict):
        return cell if id(cell) in holders else with_parts(cell, lambda part: plain(part, (*holders, id(cell))))
    if is_gap(cell):
        return None
    if _is_numpy(cell, "ndarray"):
        return _plain_array(cell)
    if _is_numpy(cell, "generic"):
        return _item(cell)
    if is_arrow_scalar(cell):
        shorten = _arrow_shortener(cell.type)
        return plain(shorten(cell.as_py()) if shorten else cell.as_py())
    if kind.__module__.startswith("pandas") and kind.__name__ in ("Timestamp", "Timedelta"):
        return cell.to_pydatetime(warn=False) if kind.__name__ == "Timestamp" else cell.to_pytimedelta()
    return cell


def with_parts(holder: Any, change: Callable[[Any], Any]) -> Any:
    """A list, tuple or dict with `change` applied to its values. The very same object if that changes none."""
    old = list(holder.values()) if type(holder) is dict else holder
    new = list(map(change, old))
    if all(one is other for one, other in zip(old, new, strict=True)):
        return holder
    return dict(zip(holder, new, strict=True)) if type(holder) is dict else type(holder)(new)


def _library_among(classes: dict[str, Any], value: object) -> str | None:
    for library, names in classes.items():
        if (module := sys.modules.get(library)) and isinstance(value, tuple(getattr(module, name) for name in names)):
            return library
    return None


def _is_numpy(value: object, kind: str) -> bool:
    return (numpy := sys.modules.get("numpy")) is not None and isinstance(value, getattr(numpy, kind))


def _plain_array(array: Any) -> Any:
    # Each row of a matrix is a matrix again.
    array = array.A if type(array).__name__ == "matrix" else array
    return [plain(item) for item in array] if array.shape else plain(array[()])


def _item(scalar: Any) -> Any:
    """NumPy's own `item` gives nanoseconds as an `int`, a long double as itself, and a short float with noise."""
    kind, name = scalar.dtype.kind, scalar.dtype.name
    if scalar.dtype.names:
        return tuple(plain(scalar[field]) for field in scalar.dtype.names)
    if kind in "mM" and name.endswith("[ns]"):
        scalar = scalar.astype(name.replace("[ns]", "[us]"))
    if kind == "c":
        return complex(_item(scalar.real), _item(scalar.imag))
    if kind == "f":
        # The fewest digits that tell 123456792 from its neighbours would make it another whole number.
        is_exact = scalar.dtype.itemsize >= 8 or (float(scalar).is_integer() and abs(float(scalar)) < 1e10)
        return float(scalar if is_exact else sys.modules["numpy"].format_float_scientific(scalar))
    return scalar.item()


def _shortener(name: str) -> _Shorten | None:
    if (narrow := _NUMPY_NAMES.get(name, name.lower())) not in ("float16", "float32", "complex64"):
        return None
    import numpy

    kind = numpy.dtype(narrow).type
    return lambda number: _item(kind(number))


def _pandas_shortener(dtype: Any) -> _Shorten | None:
    if hasattr(dtype, "pyarrow_dtype"):
        return _arrow_shortener(dtype.pyarrow_dtype)
    return _pandas_shortener(dtype.categories.dtype) if hasattr(dtype, "categories") else _shortener(dtype.name)


def _arrow_shortener(kind: Any) -> _Shorten | None:
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _arrow_shortener(kind.value_type)
    if types.is_struct(kind):
        return _of_fields({field.name: _arrow_shortener(field.type) for field in kind})
    if types.is_map(kind):
        return _of_items(_of_pair(_arrow_shortener(kind.key_type), _arrow_shortener(kind.item_type)))
    return _of_items(_arrow_shortener(kind.value_type)) if hasattr(kind, "value_field") else _shortener(str(kind))


def _polars_shortener(dtype: Any) -> _Shorten | None:
    if hasattr(dtype, "fields"):
        return _of_fields({field.name: _polars_shortener(field.dtype) for field in dtype.fields})
    if type(dtype).__name__ == "Map":
        pairs = _of_items(_of_pair(_polars_shortener(dtype.key), _polars_shortener(dtype.value)))
        return pairs and (lambda mapping: dict(pairs(mapping.items())))
    return _of_items(_polars_shortener(dtype.inner)) if hasattr(dtype, "inner") else _shortener(str(dtype))


def _of_items(shorten: _Shorten | None) -> _Shorten | None:
    return shorten and (lambda items: [_applied(shorten, item) for item in items])


def _of_pair(first: _Shorten | None, second: _Shorten | None) -> _Shorten | None:
    return (first or second) and (lambda pair: (_applied(first, pair[0]), _applied(second, pair[1])))


def _of_fields(fields: dict[str, _Shorten | None]) -> _Shorten | None:
    if not any(fields.values()):
        return None
    return lambda struct: {name: _applied(fields[name], value) for name, value in struct.items()}


def _applied(shorten: _Shorten | None, value: Any) -> Any:
    return value if shorten is None or value is None else shorten(value)
