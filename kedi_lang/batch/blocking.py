"""Tells whether a procedure waits for model calls and can block on nothing else, so that its rows need no threads.

That holds if it has no loop, recursion or Python statement, and can reach only plain data, Kedi's own types, a few
built-in functions and other such procedures. In doubt the answer is no, which only costs some CPU.
"""

from __future__ import annotations

from collections import abc
from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta
from types import EllipsisType, NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from kedi_lang.batch.inputs import Caller
from kedi_lang.runtime.free_names import procedure_reads
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.types.metadata import CheckedString, Constraints, Description
from kedi_lang.runtime.types.names import ANNOTATION_NAMES
from kedi_lang.syntax import nodes

_SIMPLE_STATEMENTS = (
    nodes.Template,
    nodes.RawInvoke,
    nodes.Optimize,
    nodes.Initialization,
    nodes.Assignment,
    nodes.Return,
    nodes.If,
    nodes.Directive,
    nodes.Instructions,
)
_SCALARS = (str, int, float, bool, bytes, NoneType, date, datetime, time, timedelta)
_LEAVES = (*_SCALARS, EllipsisType, Description, Constraints, CheckedString)
_COLLECTIONS = (list, tuple, set, frozenset)
_GENERICS = (*_COLLECTIONS, dict, abc.Sequence, abc.Mapping, Literal, Annotated, Union, UnionType)
_FUNCTIONS = (abs, all, any, enumerate, format, isinstance, len, max, min, repr, round, sorted, sum, zip, Constraints)
# A row's type must rule out the user's objects, which `Any` or a bare `list` does not.
_IN_A_ROWS_TYPE = frozenset(map(id, _SCALARS))
_ANYWHERE = _IN_A_ROWS_TYPE.union(map(id, (*_FUNCTIONS, *ANNOTATION_NAMES.values())))
# Recursion, and data that holds itself, use up this allowance too.
_MOST_VALUES, _VALUES_A_PROCEDURE = 10_000, 500


def waits_for_models_alone(caller: Caller) -> bool:
    function = caller.function
    if not isinstance(function, Procedure):
        return False
    row_types = [function.checks[name].annotation for name in caller.names]
    if _procedures_among(row_types, _IN_A_ROWS_TYPE, function.session) is None:
        return False
    procedures = _procedures_among([function, *caller.constants.values()], _ANYWHERE, function.session) or []
    return any(_asks_a_model(node) for procedure in procedures for node in _nodes_of(procedure))


def _procedures_among(waiting: list[Any], harmless: frozenset[int], session: Session) -> list[Procedure] | None:
    """Follows the values to all that they reach, and gives `None` if any of that could block."""
    procedures, allowance = [], _MOST_VALUES
    while waiting:
        value = waiting.pop()
        if type(value) in _LEAVES or id(value) in harmless:
            continue
        parts: Collection[Any] | None
        if isinstance(value, Procedure):
            procedures.append(value)
            allowance -= _VALUES_A_PROCEDURE
            parts = _reached_by(value) if value.session is session else None
        else:
            parts = _parts_of(value)
        if parts is None or (allowance := allowance - len(parts)) < 0:
            return None
        waiting += parts
    return procedures


def _parts_of(value: Any) -> Collection[Any] | None:
    """`None` for a value that may bring code of the user's."""
    if type(value) in _COLLECTIONS:
        return value  # type: ignore[no-any-return]
    if type(value) is dict:
        return value.items()
    if _is_record_type(value):
        return [part for field in value.__kedi_fields__ for part in (field.check.annotation, *field.defaults)]
    if _is_record_type(type(value)):
        return type(value), vars(value)
    return (get_args(value) or None) if get_origin(value) in _GENERICS else None


def _is_record_type(value: object) -> bool:
    """A `~Type` itself, and not a Python class derived from one."""
    return isinstance(value, type) and vars(value).get("__kedi_shape__") is not None


def _reached_by(procedure: Procedure) -> list[Any] | None:
    if not all(map(_is_simple, _nodes_of(procedure))):
        return None
    scope, names = procedure.closure, procedure_reads(procedure.definition.node, procedure.definition.origin)
    # Reading a pending capture would wait for it, and raise its failure outside any row.
    if any((owner := scope.owner(name)) is not None and name in owner.pending for name in names):
        return None
    try:
        return [*(scope[name] for name in names), *procedure.defaults.values(), *procedure.__annotations__.values()]
    except NameError:
        return None


def _nodes_of(procedure: Procedure) -> Iterator[nodes.Node]:
    return (node for statement in procedure.definition.node.body for node in nodes.walk(statement))


def _is_simple(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Python):
        return not node.fenced
    return isinstance(node, _SIMPLE_STATEMENTS) or not isinstance(node, nodes.Statement)


def _asks_a_model(node: nodes.Node) -> bool:
    is_claim = isinstance(node, nodes.If) and isinstance(node.condition, nodes.Text)
    return is_claim or isinstance(node, nodes.Template | nodes.RawInvoke)
