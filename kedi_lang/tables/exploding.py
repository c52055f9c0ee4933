"""`explode=True`: one row of results for each item of each row's list."""

from __future__ import annotations

from collections import abc
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

from kedi_lang.model.errors import KediExecutionError, KediValueExecutionError, wrong_type
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.types.names import type_text
from kedi_lang.tables.outputs import ERROR_COLUMN, as_list, as_table, core_of
from kedi_lang.tables.records import fields_of

ROW_COLUMN = "row"
"""Stands in for the index that Polars does not have."""


def item_type(function: Mappable) -> Any:
    """Fails unless the function may return a list."""
    returns = core_of(function.__signature__.return_annotation)
    if returns is not Any and (get_origin(returns) or returns) not in (list, abc.Sequence):
        declared = type_text(function.__signature__.return_annotation)
        message = f"explode=True needs a list from each row, and {function.__name__} returns {declared}"
        hint = "Return a list, and annotate it, as in -> list[Item]."
        raise wrong_type(message, hint)
    return next(iter(get_args(returns)), Any)


def check_room_beside_items(function: Mappable, library: str | None, options: MapOptions) -> None:
    fields = fields_of(core_of(item_type(function))) or (function.__name__,)
    added = {ERROR_COLUMN: options.errors == "keep", "confidence": options.confidence, ROW_COLUMN: library == "polars"}
    for column in fields if library else ():
        if added.get(column):
            message = f"explode=True adds a column named {column} here, and the items have one already"
            raise KediValueExecutionError(message, hint=f"Rename the items' {column}.")


def items_of(result: Any, *, is_rated: bool = False) -> Sequence[Any]:
    """A result that is no list, which only an unchecked function can give, is kept as one item."""
    if result is None:
        return ()
    if is_rated:
        return [result._replace(value=item) for item in items_of(result.value)]
    return result if isinstance(result, abc.Sequence) and not isinstance(result, str | bytes) else (result,)


def exploded(
    library: str | None,
    like: Any,
    function: Mappable,
    results: Sequence[Any],
    errors: Mapping[int, KediExecutionError] | None,
    *,
    is_rated: bool,
) -> Any:
    """A row whose error is kept has one row for it, and a row with no items has none."""
    items: list[Any] = []
    origins: list[int] = []
    failures = {}
    for position, result in enumerate(results):
        if errors and position in errors:
            failures[len(items)] = errors[position]
            items.append(None)
        else:
            items += items_of(result, is_rated=is_rated)
        origins += [position] * (len(items) - len(origins))
    if library is None:
        return as_list(items, failures)
    added: dict[str, list[Any]] = {ROW_COLUMN: origins} if library == "polars" else {}
    if is_rated:
        added["confidence"] = [rated and rated.confidence for rated in items]
        items = [rated and rated.value for rated in items]
    like = like.index.take(origins).to_series() if library == "pandas" else like
    return as_table(
        library, like, function.__name__, item_type(function), items, None if errors is None else failures, added
    )
