"""A pandas column of objects that Arrow can read.

A cell stays the record that it was, so `table["address"][0].city` works, and Parquet gets a struct. Dicts in its place
would break the first, and a column of dtype `object` the second.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take  # type: ignore[import-untyped]

from kedi_lang.tables.records import as_data


class RecordDtype(ExtensionDtype):  # type: ignore[misc]
    # Parquet stores the name, and a reader without Kedi must know it.
    name = "object"
    type = np.object_

    @classmethod
    def construct_array_type(cls) -> Any:
        return RecordArray

    def _get_common_dtype(self, dtypes: list[Any]) -> RecordDtype:
        return self


class RecordArray(ExtensionArray):  # type: ignore[misc]
    dtype = RecordDtype()

    def __init__(self, cells: Any) -> None:
        self._cells = cells

    @classmethod
    def _from_sequence(cls, scalars: Iterable[Any], *, dtype: object = None, copy: bool = False) -> Self:
        return cls(np.fromiter(scalars, dtype=object))

    @classmethod
    def _from_factorized(cls, values: Any, original: object) -> Self:
        return cls(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[RecordArray]) -> Self:
        return cls(np.concatenate([one._cells for one in to_concat]))

    def __arrow_array__(self, type: object = None) -> Any:
        return import_module("pyarrow").array(list(map(as_data, self._cells)), type=type, from_pandas=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._cells, dtype=dtype) if copy else np.asarray(self._cells, dtype=dtype)

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, key: Any) -> Any:
        found = self._cells[pd.api.indexers.check_array_indexer(self, key)]
        return found if pd.api.types.is_integer(key) else type(self)(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._cells[pd.api.indexers.check_array_indexer(self, key)] = value

    def __eq__(self, other: object) -> Any:
        return (self._as_objects() == other).to_numpy()

    @property
    def nbytes(self) -> int:
        return int(self._cells.nbytes)

    def isna(self) -> Any:
        return pd.isna(self._cells)

    def copy(self) -> Self:
        return type(self)(self._cells.copy())

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        return type(self)(take(self._cells, indices, allow_fill=allow_fill, fill_value=fill_value))

    # The rest makes it behave as a column of dtype `object` does.

    def __getattr__(self, name: str) -> Any:
        """For `.str.len()` and `.str[0]`, which serve lists too. `.str` looks at `categories` to allow them."""
        if name == "categories":
            return self._cells
        if name.startswith("_str_"):
            return getattr(self._as_objects().array, name)
        raise AttributeError(name)

    def map(self, mapper: Any, na_action: Any = None) -> Any:
        return self._as_objects().map(mapper, na_action=na_action).array

    def memory_usage(self, deep: bool = False) -> int:
        return int(self._as_objects().memory_usage(index=False, deep=deep))

    def value_counts(self, dropna: bool = True) -> Any:
        return self._as_objects().value_counts(dropna=dropna, sort=False)

    def _cast_pointwise_result(self, values: Iterable[Any]) -> Any:
        return self._from_sequence(values)._as_objects().infer_objects().array

    def _reduce(self, name: str, *, skipna: bool = True, keepdims: bool = False, **options: Any) -> Any:
        result = getattr(self._as_objects(), name)(skipna=skipna, **options)
        return self._from_sequence([result]) if keepdims else result

    def _explode(self) -> tuple[Self, Any]:
        items = self._as_objects().explode()
        return type(self)(items.to_numpy(copy=True)), np.bincount(items.index, minlength=len(self))

    def _formatter(self, boxed: bool = False) -> Any:
        return None if boxed else repr

    def _as_objects(self) -> Any:
        return pd.Series(self._cells, dtype=object, copy=False)
