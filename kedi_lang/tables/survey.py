"""Follows the names that a function reads to all the values and procedures that it reaches."""

from __future__ import annotations

from collections import abc
from collections.abc import Collection, Iterable
from datetime import date, datetime, time, timedelta
from types import EllipsisType, NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from kedi_lang.model.cited import Cited
from kedi_lang.model.identity import digest
from kedi_lang.model.labels import Meanings
from kedi_lang.runtime.mappable import Mappable, Workings
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session_state import SessionState
from kedi_lang.runtime.types.metadata import CheckedString, Constraints, Description
from kedi_lang.runtime.types.names import ANNOTATION_NAMES
from kedi_lang.runtime.types.outdated import refuse_outdated, refuse_replaced_labels, warnings_of_new_labels
from kedi_lang.runtime.types.recursion import Itself
from kedi_lang.runtime.types.reruns import classes_in

SCALARS = frozenset({str, int, float, bool, bytes, NoneType, date, datetime, time, timedelta})
_METADATA = (EllipsisType, Description, Meanings, Constraints, CheckedString)
_COLLECTIONS = (list, tuple, set, frozenset)
_GENERICS = (*_COLLECTIONS, dict, abc.Sequence, abc.Mapping, Literal, Annotated, Union, UnionType, Cited)
_FUNCTIONS = (abs, all, any, enumerate, format, isinstance, len, max, min, repr, round, sorted, sum, zip, Constraints)
_HARMLESS = frozenset(map(id, (*SCALARS, *_FUNCTIONS, Itself, *ANNOTATION_NAMES.values())))
# Recursion, and data that holds itself, use up this allowance too.
_MOST_VALUES, _VALUES_A_PROCEDURE = 10_000, 500


class Survey:
    def __init__(self, values: Iterable[Any], session: SessionState) -> None:
        self.functions: list[tuple[Mappable, Workings]] = []
        self.is_plain = True
        """None of it can run the user's Python or block on anything but a model call. In doubt it is not."""
        self._facts: list[object] = []
        waiting, allowance = list(values), _MOST_VALUES
        while waiting and allowance >= 0:
            if type(value := waiting.pop()) in SCALARS:
                self._facts.append(value)
            elif type(value) not in _METADATA and id(value) not in _HARMLESS:
                parts = self._reached_by(value, session) if isinstance(value, Mappable) else _parts_of(value)
                allowance -= len(parts or ()) + _VALUES_A_PROCEDURE * isinstance(value, Mappable)
                self.is_plain &= parts is not None and allowance >= 0
                waiting += parts if parts and allowance >= 0 else ()

    @property
    def asks_a_model(self) -> bool:
        return any(workings.flow.asks_a_model for _, workings in self.functions)

    @property
    def digest(self) -> str:
        """Of the Kedi source and the plain values. Sorted, since each process walks a set in another order."""
        return digest(repr(sorted(hex(fact) if type(fact) is int else repr(fact) for fact in self._facts)))

    def check_for_outdated_types(self, mapped: Mappable) -> list[str]:
        """Fails if every row would, and gives warnings if some may. `mapped` checks its arguments before any call."""
        read = [value for _, workings in self.functions for value in workings.values] if self.asks_a_model else []
        names_read = {name for _, workings in self.functions for name in workings.flow.reads}
        warnings: list[str] = []
        if isinstance(mapped, Procedure):
            refuse_replaced_labels(mapped.definition.node, mapped.returns)
        for function, workings in self.functions:
            holders = [
                (one.__name__, [field.check for field in one.__kedi_fields__])
                for one in workings.values
                if _is_record_type(one) and f"{one.__name__}(" in workings.text
            ]
            if isinstance(function, Procedure):
                own = [function.returns, *(() if function is mapped else function.checks.values())]
                holders.insert(0, (function.__name__, own))
            for holder, checks in holders:
                refuse_outdated(holder, [one for check in checks for one in classes_in(check.annotation)], read)
                warnings += warnings_of_new_labels(holder, checks, names_read)
        return warnings

    def _reached_by(self, function: Mappable, session: SessionState) -> list[Any]:
        self.functions.append((function, workings := function.workings()))
        self._facts.append(workings.text)
        self.is_plain &= workings.is_whole and workings.flow.is_straight and function.session is session
        if isinstance(function, Procedure):
            return [*workings.values, *function.defaults.values(), *function.__annotations__.values()]
        return workings.values


def is_plain_row(row: tuple[Any, ...], session: SessionState) -> bool:
    return SCALARS.issuperset(map(type, row)) or Survey(row, session).is_plain


def _parts_of(value: Any) -> Collection[Any] | None:
    """`None` for a value that may bring code of the user's."""
    if type(value) in _COLLECTIONS:
        return value  # type: ignore[no-any-return]
    if type(value) is dict:
        return value.items()
    if _is_record_type(value):
        return [part for field in value.__kedi_definition__ for part in (field.check.annotation, *field.defaults)]
    if _is_record_type(type(value)):
        return type(value), vars(value)
    return (get_args(value) or None) if get_origin(value) in _GENERICS else None


def _is_record_type(value: object) -> bool:
    """A `~Type` itself, and not a Python class derived from one."""
    return isinstance(value, type) and vars(value).get("__kedi_shape__") is not None
