"""Digests that tell whether a cell made the same value as before."""

from __future__ import annotations

import hashlib
import math
import pickle
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

MOST_BYTES = 1_000_000
MOST_TABLE_VALUES = 50_000

_ATOMS = frozenset({bool, float, type(None)})
_TABLES = frozenset({"numpy", "pandas", "polars", "pyarrow"})
_TIMES = frozenset({"datetime", "dateutil", "pytz", "zoneinfo"})
_DATA = _TABLES | _TIMES | {"builtins", "collections", "copyreg", "decimal", "fractions", "pathlib", "re", "typing"}


def digest(*facts: object) -> bytes:
    return hashlib.blake2b(ascii(facts).encode(), digest_size=16).digest()


def stamp_of_data(value: object) -> bytes | None:
    """`None` for what is large, or is more than data. None of the user's code is run to find out."""
    if type(value) in _ATOMS or (type(value) is int and value.bit_length() < 64):
        return repr(value).encode()
    pickler = _DataPickler(sink := _Sink(), protocol=5)
    # Else the bytes would depend on which equal strings are one object.
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception:
        return None
    return sink.hash.digest()


def is_table(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in _TABLES and hasattr(type(value), "shape")


class _Sink:
    def __init__(self) -> None:
        self.hash, self._room = hashlib.blake2b(digest_size=16), MOST_BYTES

    def write(self, data: Any) -> None:
        self._room -= memoryview(data).nbytes
        if self._room < 0:
            raise pickle.PicklingError
        self.hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _DataPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> None:
        """Pickling a text would leave a copy of it in UTF-8 for as long as the text lives."""
        if type(value) is str and len(value) > MOST_BYTES:
            raise pickle.PicklingError

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, ModuleType):
            return str, (value.__name__,)
        if hasattr(kind, "__kedi_fields__"):
            return str, (kind.__name__, vars(value))
        if kind.__module__ == "kedi_lang.tables.confidence":
            return tuple, (list(value),)
        is_code = issubclass(kind, type | FunctionType | BuiltinFunctionType) or kind.__module__.startswith("_cython")
        home = value if is_code else kind
        package = (home.__module__ or "").partition(".")[0]
        if package not in _DATA or (package == "polars" and kind.__name__ == "LazyFrame"):
            raise pickle.PicklingError
        if is_table(value) and math.prod(value.shape) > MOST_TABLE_VALUES:
            raise pickle.PicklingError
        return NotImplemented
