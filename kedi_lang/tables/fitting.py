"""Changes a cell or an item where the type of its parameter needs it."""

from __future__ import annotations

from datetime import datetime, time
from typing import Any

from kedi_lang.runtime.columns import ALWAYS_PLAIN, is_arrow_scalar, is_gap, plain, with_parts
from kedi_lang.runtime.types.checks import TypeCheck


def fitted(value: Any, check: TypeCheck | None) -> Any:
    """Undoes what pandas does to a column: one gap turns its integers into floats, and it keeps dates as midnights."""
    if type(value) not in (float, datetime, list, tuple, dict) or takes(check, value):
        return value
    return narrower if takes(check, narrower := _narrowed(value)) else value


def fitted_item(item: Any, check: TypeCheck | None, *, is_enforced: bool) -> Any:
    """An item of a list may come from a column, or be an array or a timestamp that the function means to get."""
    if type(item) in ALWAYS_PLAIN:
        return item
    if is_gap(item) or is_arrow_scalar(item):
        return fitted(plain(item), check)
    if takes(check, item) or not takes(check, cell := fitted(plain(item), check)):
        return item
    # Another value is another key, and a query that takes the item as it is has its answers under the old one.
    return cell if is_enforced or str(cell) != str(item) else item


def takes(check: TypeCheck | None, value: Any) -> bool:
    try:
        return check is None or check.fault_in(value) is None
    except TypeError:
        # A query may be annotated with what cannot be checked, such as a Protocol.
        return True


def _narrowed(value: Any, holders: tuple[int, ...] = ()) -> Any:
    if type(value) is float:
        return int(value) if value.is_integer() else value if value == value else None
    if type(value) is datetime:
        return value.date() if value.time() == time() else value
    if type(value) in (list, tuple, dict) and id(value) not in holders:
        return with_parts(value, lambda part: _narrowed(part, (*holders, id(value))))
    return value
