"""NumPy, pandas and Polars in the portable format, column by column, so that a cell may be any value that it holds."""

from __future__ import annotations

import io
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from kedi_lang.saving.errors import CannotKeep
from kedi_lang.saving.kinds import Kind

_PACKED = "biufcmM"


def kind_of(value: Any) -> Kind | None:
    """A subclass would lose what it adds, so it has none."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "numpy":
        return BY_TAG.get("numpy.scalar" if isinstance(value, np.generic) else f"numpy.{name}")
    if library != "polars" and isinstance(value, _pandas().api.extensions.ExtensionArray):
        special = {"Categorical": "Categorical", "DatetimeArray": "moments", "RecordArray": "records"}
        return BY_TAG[f"pandas.{special.get(name, 'array')}"]
    if library == "pandas" and name.endswith("Index") and name not in ("RangeIndex", "MultiIndex"):
        return BY_TAG["pandas.Index"]
    return BY_TAG.get(f"{library}.{name}")


def _pandas() -> Any:
    return import_module("pandas")


def _polars() -> Any:
    return import_module("polars")


def _array_parts(array: Any) -> tuple[Any, ...]:
    if array.dtype.kind not in f"{_PACKED}OUS":
        raise CannotKeep(f"it is or holds an array of {array.dtype}")
    if array.dtype.kind in _PACKED:
        return array.dtype.str, array.shape, array.tobytes()
    return array.dtype.str, array.shape, tuple(array.ravel().tolist())


def _array(dtype: str, shape: tuple[int, ...], cells: Any) -> Any:
    if (kind := np.dtype(str(dtype)).kind) in "OUS":
        return np.fromiter(cells, dtype=object).astype(dtype).reshape(shape)
    if kind not in _PACKED:
        raise ValueError(f"an array cannot be of {dtype}")
    return np.frombuffer(cells, dtype).reshape(shape).copy()


def _cells(column: Any) -> Any:
    """Of a series or an index."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _extension_parts(array: Any) -> tuple[Any, ...]:
    name, pandas = str(array.dtype), _pandas()
    if isinstance(array.dtype, pandas.StringDtype):
        return name, tuple(array.to_numpy(dtype=object, na_value=None).tolist())
    cells = tuple(array.tolist())
    if not _extension(name, cells).equals(array):
        raise CannotKeep(f"it has a column of {name}")
    return name, cells


def _extension(dtype: str, cells: tuple[Any, ...]) -> Any:
    # Before pandas 3, "str" is no dtype of its own, and would turn a gap into the text "None".
    is_older = dtype == "str" and isinstance(_pandas().api.types.pandas_dtype(dtype), np.dtype)
    return _pandas().array(list(cells), dtype=object if is_older else str(dtype))


def _moments_parts(array: Any) -> tuple[Any, ...]:
    return (array if array.tz is None else array.tz_convert(None)).to_numpy(), _zone(array.tz)


def _zone(zone: Any) -> Any:
    """A pytz zone by its name."""
    return getattr(zone, "zone", zone)


def _moments(moments: Any, zone: Any) -> Any:
    array = _pandas().array(moments)
    return array if zone is None else array.tz_localize("UTC").tz_convert(zone)


def _index(cells: Any, name: Any, frequency: str | None) -> Any:
    index = _pandas().Index(cells, dtype=cells.dtype, name=name, tupleize_cols=False)
    return index if frequency is None else type(index)(index, freq=frequency)


def _index_parts(index: Any) -> tuple[Any, ...]:
    frequency = index.freqstr if index.dtype.kind in "mM" else None
    with suppress(ValueError):
        if frequency is None or _pandas().tseries.frequencies.to_offset(frequency) == index.freq:
            return _cells(index), index.name, frequency
    raise CannotKeep("its index has a custom frequency, which index.freq = None removes")


def _series(cells: Any, index: Any, name: Any, attributes: dict[Any, Any]) -> Any:
    series = _pandas().Series(cells, index=_as_long(index, cells), name=name, dtype=cells.dtype)
    series.attrs = attributes
    return series


def _as_long(index: Any, cells: Any) -> Any:
    """pandas would repeat one cell for all of a range, however long."""
    if len(index) != len(cells):
        raise ValueError("a column is not as long as its index")
    return index


def _frame_parts(frame: Any) -> tuple[Any, ...]:
    return frame.index, frame.columns, frame.attrs, *(_cells(column) for _, column in frame.items())


def _frame(index: Any, names: Any, attributes: dict[Any, Any], *columns: Any) -> Any:
    rows = _pandas().RangeIndex(len(index))
    frame = _pandas().DataFrame({at: _series(cells, rows, None, {}) for at, cells in enumerate(columns)}, index=rows)
    frame.index, frame.columns, frame.attrs = index, names, attributes
    return frame


def _records(*cells: Any) -> Any:
    return import_module("kedi_lang.tables.record_array").RecordArray(np.fromiter(cells, dtype=object))


def _polars_parts(series: Any) -> tuple[Any, ...]:
    """In Arrow's file format, which is stable, unless the cells are Python's objects."""
    if series.dtype == _polars().Object:
        return series.name, tuple(series)
    # Through the older layout, since a slice of the newer one takes along the texts of the rows outside it.
    oldest = _polars().CompatLevel.oldest()
    return series.name, series.rechunk().to_frame().write_ipc(None, compat_level=oldest).getvalue()


def _polars_series(name: str, cells: Any) -> Any:
    if not isinstance(cells, bytes):
        return _polars().Series(name, list(cells), dtype=_polars().Object)
    try:
        return _polars().read_ipc(io.BytesIO(cells)).to_series().alias(name)
    except _polars().exceptions.PanicException as error:
        raise ValueError(str(error)) from None


BY_TAG = {
    kind.tag: kind
    for kind in (
        Kind("numpy.ndarray", _array_parts, _array, True),
        Kind("numpy.scalar", lambda scalar: _array_parts(np.asarray(scalar)), lambda *parts: _array(*parts)[()]),
        Kind("pandas.NAType", lambda _: (), lambda: _pandas().NA),
        Kind("pandas.NaTType", lambda _: (), lambda: _pandas().NaT),
        Kind(
            "pandas.Timestamp",
            lambda moment: (moment.to_datetime64(), _zone(moment.tz)),
            lambda moment, zone: _moments(np.array([moment]), zone)[0],
        ),
        Kind("pandas.Timedelta", lambda span: (span.to_timedelta64(),), lambda span: _pandas().Timedelta(span)),
        Kind(
            "pandas.Period",
            lambda period: (period.ordinal, period.freqstr),
            lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
        ),
        Kind(
            "pandas.Interval",
            lambda interval: (interval.left, interval.right, interval.closed),
            lambda *parts: _pandas().Interval(*parts),
        ),
        Kind("pandas.array", _extension_parts, _extension),
        Kind("pandas.moments", _moments_parts, _moments),
        Kind("pandas.records", tuple, _records),
        Kind(
            "pandas.Categorical",
            lambda labels: (labels.codes, labels.categories, bool(labels.ordered)),
            lambda *parts: _pandas().Categorical.from_codes(*parts),
        ),
        Kind("pandas.Index", _index_parts, _index, True),
        Kind(
            "pandas.RangeIndex",
            lambda index: (index.start, index.stop, index.step, index.name),
            lambda start, stop, step, name: _pandas().RangeIndex(start, stop, step, name=name),
        ),
        Kind(
            "pandas.MultiIndex",
            lambda index: tuple(map(index.get_level_values, range(index.nlevels))),
            lambda *levels: _pandas().MultiIndex.from_arrays([_as_long(one, levels[0]) for one in levels]),
        ),
        Kind("pandas.Series", lambda one: (_cells(one), one.index, one.name, one.attrs), _series, True),
        Kind("pandas.DataFrame", _frame_parts, _frame, True),
        Kind("polars.Series", _polars_parts, _polars_series, True),
        Kind("polars.DataFrame", lambda frame: frame.get_columns(), lambda *all_: _polars().DataFrame(all_), True),
    )
}
