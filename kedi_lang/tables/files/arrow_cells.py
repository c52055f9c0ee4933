"""An Arrow column's cells as a procedure's arguments, and as data for JSON and CSV."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from kedi_lang.runtime.columns import plain, values_of

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def arguments_in(column: pa.Array, *, by_pandas: bool) -> list[Any]:
    """What `.map` gives, where the library that wrote the file has read it. Neither pandas nor Polars is needed."""
    return list(map(plain, _converted(column, partial(_argument, by_pandas=by_pandas), list if by_pandas else dict)))


def data_in(column: pa.Array) -> list[Any]:
    """With every digit of a time, which Python's own types cannot hold."""
    return _converted(column, _datum, dict)


def _converted(column: pa.Array, leaf: Callable[[Any], Any], mapping: Callable[[Any], Any]) -> list[Any]:
    def convert(cell: Any) -> Any:
        if not cell.is_valid:
            return None
        if isinstance(cell, pa.DictionaryScalar):
            return convert(cell.value)
        if isinstance(cell, pa.MapScalar):
            return mapping((convert(pair[0]), convert(pair[1])) for pair in cell.values)
        if isinstance(cell, pa.ListScalar):
            return _converted(cell.values, leaf, mapping)
        if isinstance(cell, pa.StructScalar):
            return {name: convert(part) for name, part in cell.items()}
        return leaf(cell)

    kind = column.type
    is_simple = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind in (pa.string(), pa.large_string())
    return values_of(column) if is_simple else list(map(convert, column))


def _argument(cell: Any, *, by_pandas: bool = False) -> Any:
    if getattr(cell.type, "unit", None) != "ns":
        return values_of(pa.repeat(cell, 1))[0] if pa.types.is_floating(cell.type) else cell.as_py()
    if isinstance(cell, pa.DurationScalar):
        # pandas rounds, and Polars cuts off.
        return timedelta(microseconds=(cell.value + 500) // 1000 if by_pandas else int(Decimal(cell.value) / 1000))
    kind = pa.timestamp("us", cell.type.tz) if isinstance(cell, pa.TimestampScalar) else pa.time64("us")
    return pa.scalar(cell.value // 1000, kind).as_py()


def _datum(cell: Any) -> Any:
    if isinstance(cell, pa.DurationScalar):
        seconds = Decimal(abs(cell.value)).scaleb(-_DIGITS[cell.type.unit]).normalize()
        return f"{'-' * (cell.value < 0)}PT{seconds:f}S"
    value = _argument(cell)
    if isinstance(cell, pa.TimestampScalar | pa.Time64Scalar):
        if not (nanoseconds := cell.value % 1000 if cell.type.unit == "ns" else 0):
            return value.isoformat()
        whole, _, rest = value.isoformat(timespec="microseconds").partition(".")
        return f"{whole}.{rest[:6]}{nanoseconds:03}{rest[6:]}"
    if getattr(cell.type, "extension_name", None) == "arrow.json":
        return json.loads(value)
    return f"{value:f}" if isinstance(value, Decimal) else value
