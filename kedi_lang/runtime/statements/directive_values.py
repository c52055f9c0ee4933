"""Evaluates a directive's value and its `key: value` lines."""

from __future__ import annotations

from collections.abc import Mapping

from kedi_lang.agents.state import UNSET
from kedi_lang.runtime.origin import Evaluate, Origin
from kedi_lang.runtime.python.execution import compile_expression
from kedi_lang.syntax import nodes
from kedi_lang.syntax.directive_rules import listed_values
from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.literals import plain_value
from kedi_lang.syntax.shapes import Key, Shape, ValueKind


def compile_directive_value(directive: nodes.Directive, origin: Origin) -> Evaluate:
    """Gives text, what an expression gave, or `UNSET`. For a directive that takes several values, a list of those."""
    if DIRECTIVES[directive.name].shape is Shape.VALUES:
        values = [_compile_value(value, origin, is_text=True) for value in listed_values(directive)]
        return lambda scope, run: [value(scope, run) for value in values]
    return _compile_value(directive.value, origin, is_text=True)


def compile_directive_body(directive: nodes.Directive, origin: Origin) -> Evaluate:
    """Gives a dict. The lines of a list are its keys."""
    spec = DIRECTIVES[directive.name]
    return _compile_entries(() if spec.shape is Shape.VALUES else directive.entries, spec.keys, origin)


def _compile_entries(entries: tuple[nodes.Entry, ...], keys: Mapping[str, Key], origin: Origin) -> Evaluate:
    def compiled(entry: nodes.Entry) -> Evaluate:
        key = keys.get(entry.key)
        if entry.entries:
            return _compile_entries(entry.entries, key.keys if key else {}, origin)
        return _compile_value(entry.value, origin, is_text=key is None or key.value.kind is ValueKind.TEXT)

    values = {entry.key: compiled(entry) for entry in entries}
    return lambda scope, run: {key: value(scope, run) for key, value in values.items()}


def _compile_value(value: nodes.Plain | nodes.Python | None, origin: Origin, *, is_text: bool) -> Evaluate:
    if isinstance(value, nodes.Python):
        return compile_expression(value, origin)
    return lambda scope, run: UNSET if value is None else value.text if is_text else plain_value(value.text)
