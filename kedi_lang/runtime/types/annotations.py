"""Resolves annotations when their statement runs, and builds each type once."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from kedi_lang.analysis.dataflow import flow_of
from kedi_lang.model.cited import Cited
from kedi_lang.model.errors import KediNameError, wrong_type
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.columns import labels_of
from kedi_lang.runtime.origin import Evaluate, Origin
from kedi_lang.runtime.python.execution import compile_expression
from kedi_lang.runtime.types.checks import TypeCheck, describe
from kedi_lang.runtime.types.literals import labels_in, literal_of, with_dicts_as_labels
from kedi_lang.runtime.types.metadata import Description
from kedi_lang.runtime.types.names import ANNOTATION_NAMES, is_type
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope

ResolveType = Callable[["Scope", "Run"], TypeCheck]
_SPELLED_OUT = {"integer": "int", "string": "str", "text": "str", "boolean": "bool", "number": "float", "array": "list"}
_NEEDS_ARGUMENTS = ("Literal", "Union", "Optional", "Annotated", "Cited")


def compile_annotation(annotation: nodes.Annotation, origin: Origin) -> ResolveType:
    place = origin.place(annotation.span, FrameKind.TYPE_EXPRESSION)
    leaves = [_compile_leaf(leaf, origin) for leaf in _leaves(annotation)]
    latest: tuple[list[Any], TypeCheck] | None = None

    def resolve(scope: Scope, run: Run) -> TypeCheck:
        nonlocal latest
        try:
            values = [leaf(scope, run) for leaf in leaves]
            known, key = latest, list(map(_snapshot, values))
            if known is None or known[0] != key:
                kind = _as_type(annotation, iter(values))
                known = latest = key, TypeCheck(kind, _label_sources(annotation, kind, scope))
            return known[1]
        except Exception as error:
            raise place.blame(error, run.depth) from None

    return resolve


def unknown_type(name: str, known: Iterator[str] | list[str]) -> KediNameError:
    message = f"there is no type named {name}"
    hint = did_you_mean(_SPELLED_OUT.get(name.lower(), name), [*ANNOTATION_NAMES, *known])
    advice = f'Define it above, as in ~{name}(field: str). In a Literal, put text in quotes: "{name}".'
    return KediNameError(message, hint=hint or advice, original=NameError(message))


def _label_sources(annotation: nodes.Annotation, kind: Any, scope: Scope) -> dict[str, Callable[[], set[str]]]:
    """The names whose labels are all among the choices. Below the top level, each call makes the type anew."""
    if not (scope.is_top and (choices := labels_in(kind))):
        return {}
    sources = {name: functools.partial(_labels_now, scope, name) for name in flow_of([annotation]).reads}
    return {name: labels_now for name, labels_now in sources.items() if set() < labels_now() <= choices}


def _labels_now(top: Scope, name: str) -> set[str]:
    return set() if top.owner(name) is None or name in top.pending else labels_in(top[name])


def _leaves(annotation: nodes.Annotation) -> Iterator[nodes.TypeName | nodes.Python]:
    """The parts whose value can change between runs, in the order in which `_build` takes them."""
    return (node for node in nodes.walk(annotation) if isinstance(node, nodes.TypeName | nodes.Python))


def _compile_leaf(leaf: nodes.TypeName | nodes.Python, origin: Origin) -> Evaluate:
    if isinstance(leaf, nodes.Python):
        evaluate = compile_expression(leaf, origin, FrameKind.TYPE_EXPRESSION)
        return lambda scope, run: _plain(evaluate(scope, run))
    name, attributes, builtin = leaf.name, leaf.attributes, ANNOTATION_NAMES.get(leaf.name)

    def look_up(scope: Scope, run: Run) -> object:
        try:
            value = scope[name]
        except NameError:
            raise unknown_type(name, [known for known, value in scope.visible().items() if is_type(value)]) from None
        if attributes:
            return functools.reduce(getattr, attributes, value)
        return value if builtin is None or value is builtin or is_type(value) else builtin

    return look_up


def _plain(value: Any) -> Any:
    """Labels from a table column or a set, as a list that compares plainly and has the same order in every process."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return value if is_type(value) else labels_of(value)


def _snapshot(value: Any) -> Any:
    """Labels may be changed in place later, and their order counts."""
    if isinstance(value, Mapping):
        return dict, list(value.items())
    return list(value) if isinstance(value, list) else value


def _as_type(annotation: nodes.Annotation, values: Iterator[Any]) -> Any:
    value = _build(annotation, values)
    if any(value is ANNOTATION_NAMES[name] for name in _NEEDS_ARGUMENTS):
        raise wrong_type(f"{value.__name__} needs arguments", f"Write {value.__name__}[...].")
    if value is None or is_type(value):
        return with_dicts_as_labels(value)
    if isinstance(value, str):
        raise wrong_type(f"{describe(value)} is not a type", 'For a choice of texts, write Literal["a", "b"].')
    raise wrong_type(f"{describe(value)} is not a type", "Name a built-in type, a ~Type or a Python class.")


def _build(annotation: nodes.Annotation, values: Iterator[Any]) -> Any:
    match annotation:
        case nodes.TypeConstant():
            return annotation.value
        case nodes.TypeUnion():
            members = [_as_type(member, values) for member in annotation.members]
            return functools.reduce(operator.or_, [type(None) if member is None else member for member in members])
        case nodes.TypeSubscript():
            if (base := next(values)) is Literal:
                return literal_of([_build(argument, values) for argument in annotation.arguments])
            arguments = _arguments(base, annotation.arguments, values)
            return base[arguments[0] if len(arguments) == 1 else tuple(arguments)]
        case _:
            return next(values)


def _arguments(base: Any, arguments: tuple[nodes.Annotation, ...], values: Iterator[Any]) -> list[Any]:
    if base is Annotated:
        annotated = _as_type(arguments[0], values)
        metadata = [_build(argument, values) for argument in arguments[1:]]
        return [annotated, *(Description(item) if isinstance(item, str) else item for item in metadata)]
    expected = {list: 1, set: 1, dict: 2, Cited: 1}.get(base, len(arguments))
    if expected != len(arguments):
        message = f"{base.__name__} takes {expected} type argument{'s' * (expected > 1)}, not {len(arguments)}"
        raise wrong_type(message, "Write list[T], set[T] or dict[K, V]; for either of two types, A | B.")
    return [... if _is_ellipsis(argument) else _as_type(argument, values) for argument in arguments]


def _is_ellipsis(annotation: nodes.Annotation) -> bool:
    return isinstance(annotation, nodes.TypeConstant) and annotation.value is ...
