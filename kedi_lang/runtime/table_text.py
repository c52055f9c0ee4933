"""Prints tables as their libraries do, but with every row and, on request, every digit."""

from __future__ import annotations

import math
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any, cast

from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.model.limits import MAX_PROMPT_BYTES
from kedi_lang.runtime.columns import cells_of, columns_of, is_frame, plain, records_of, table_library_of, values_of

_SAMPLED_ROWS = 200
_NUMBER = re.compile(r"\d+\.?\d*(?:e[-+]?\d+)?")
# pandas and Polars keep display options in globals.
_display_options = threading.RLock()


def printed_whole(holder: Any, tables: list[Any], *, every_digit: bool = False) -> str:
    """`str(holder)`, which holds `tables`."""
    libraries = {*map(table_library_of, tables), "numpy"} & {"pandas", "polars", "numpy"} & sys.modules.keys()
    with _display_options, ExitStack() as options:
        for library in libraries:
            options.enter_context(_unabridged(str(library), every_digit))
        _refuse_oversized([table for table in tables if table_library_of(table) != "pyarrow"])
        return str(holder)


def loses_something(text: str, tables: list[Any]) -> bool:
    """Whether `text` lacks digits or rows. One that does not stays as it is, so that recorded calls still match."""
    wanted = Counter[str]()
    for table in tables:
        if table_library_of(table) == "pyarrow":
            if _is_abridged(table):
                return True
            continue
        own = Counter(_significant(_floats_in(_values_in(table))))
        # A label is printed once for a run of rows.
        labels = Counter(set(_significant(_floats_in(map(values_of, getattr(table, "axes", ()))))))
        wanted |= own | labels
    return bool(wanted) and not wanted <= Counter(_significant(map(float, _NUMBER.findall(text))))


def exact_twin(table: Any) -> Any:
    """Mends what no display option does: short floats, pandas' lists in cells, and Arrow's own way to leave out."""
    library = table_library_of(table)
    if library == "pyarrow" and _is_abridged(table):
        return records_of(table) if is_frame(table) else cells_of(table)
    if library == "polars":
        return table.with_columns(map(_exact_polars, table.get_columns())) if is_frame(table) else _exact_polars(table)
    if library != "pandas":
        return table
    if not hasattr(table, "iloc"):
        return values_of(table)
    twin = table.copy() if is_frame(table) else _exact_pandas(table)
    for position, (_, column) in enumerate(columns_of(table) if is_frame(table) else ()):
        twin.isetitem(position, _exact_pandas(column).array)
    return twin


def oversized_table(roughly: str, size: int) -> KediValueExecutionError:
    return KediValueExecutionError(
        f"this table is {roughly} {size // 1_000_000} MB as text, past the limit of {MAX_PROMPT_BYTES // 1_000_000} MB",
        hint="Select the rows and columns that matter, or make one call a row with .map().",
    )


def _is_abridged(arrow_table: Any) -> bool:
    return "..." in str(arrow_table)


def _values_in(table: Any) -> Any:
    if table_library_of(table) == "numpy":
        # The items of an array of objects are printed with repr().
        return plain(table) if table.dtype.kind in "fcV" else []
    return [values_of(column) for _, column in columns_of(table)] if is_frame(table) else values_of(table)


def _floats_in(values: Iterable[Any]) -> Iterator[float]:
    waiting, seen = list(values), {}
    while waiting:
        if isinstance(value := waiting.pop(), float):
            yield value
        elif isinstance(value, complex):
            yield from (value.real, value.imag)
        elif isinstance(value, list | tuple | dict | set) and id(value) not in seen:
            seen[id(value)] = value
            waiting += value.values() if isinstance(value, dict) else value
        elif type(value).__module__ == "numpy" and type(listed := plain(value)) in (list, float, complex):
            waiting.append(listed)


def _significant(numbers: Iterable[float]) -> Iterator[str]:
    """Without the noise of arithmetic, so that 0.3 shows all of 0.1 + 0.2. A whole number may need 16 digits."""
    for number in map(abs, filter(math.isfinite, numbers)):
        yield f"{number:.15e}" if number.is_integer() and number > 1e15 else f"{number:.14e}"


def _exact_pandas(column: Any) -> Any:
    values = values_of(column)
    if not any(_floats_in(values)) or str(column.dtype).lower() == "float64":
        return column
    cells = [
        value if isinstance(value, float) or not any(_floats_in([value])) else str(plain(value)) for value in values
    ]
    return sys.modules["pandas"].Series(cells, index=column.index, name=column.name)


def _exact_polars(column: Any) -> Any:
    is_narrow = re.search("Float(16|32)", str(column.dtype))
    return sys.modules["polars"].Series(column.name, values_of(column)) if is_narrow else column


def _unabridged(library: str, every_digit: bool) -> AbstractContextManager[Any]:
    module = sys.modules[library]
    settings: dict[str, Any]
    if library == "numpy":
        options = module.printoptions(threshold=sys.maxsize, floatmode="unique" if every_digit else None)
    elif library == "polars":
        settings = dict.fromkeys(("tbl_rows", "tbl_cols", "tbl_width_chars", "fmt_table_cell_list_len"), -1)
        settings |= {"fmt_float": "full", "float_precision": None} if every_digit else {}
        options = module.Config(fmt_str_lengths=MAX_PROMPT_BYTES, **settings)
    else:
        settings = dict.fromkeys(("max_rows", "max_columns", "max_colwidth", "max_seq_items"))
        settings |= {"expand_frame_repr": False, "large_repr": "truncate"}
        settings |= {"float_format": lambda number: str(plain(number)), "chop_threshold": None} if every_digit else {}
        options = module.option_context(*(part for name in settings for part in (f"display.{name}", settings[name])))
    return cast(AbstractContextManager[Any], options)


def _refuse_oversized(tables: list[Any]) -> None:
    """Printing millions of rows takes minutes, so a sample tells first whether the text could ever be sent."""
    long_tables = [table for table in tables if len(table) > _SAMPLED_ROWS]
    estimate = 0
    for table in long_tables:
        sample = getattr(table, "iloc", table)[:: len(table) // _SAMPLED_ROWS]
        estimate += len(str(sample)) * len(table) // len(sample)
    if estimate > 1.5 * MAX_PROMPT_BYTES:
        raise oversized_table("about", estimate)
