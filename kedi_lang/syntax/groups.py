"""`> evolve:` groups. A group opens no scope, so its statements join the body around it, after a mark."""

from __future__ import annotations

from collections.abc import Iterator

from kedi_lang.syntax import nodes
from kedi_lang.syntax.directive_rules import header_span
from kedi_lang.syntax.faults import Fault
from kedi_lang.syntax.tokens import Token

Body = tuple[nodes.Statement, ...]

_NOT_IN_A_GROUP: dict[type[nodes.Node], str] = {
    nodes.Return: "=",
    nodes.ProcedureDefinition: "a procedure's definition",
    nodes.TypeDefinition: "a type's definition",
    nodes.Instructions: "> instructions:",
    nodes.Evolve: "another group",
    nodes.Optimize: "> optimize:",
    nodes.Auto: "> auto:",
}


def evolve(name: nodes.Identifier, end: Token, body: Body) -> Body:
    hint = "A group holds only prompts, bindings, control flow, tasks and Python. Move this above or below it."
    for node in (node for statement in body for node in nodes.walk(statement)):
        if isinstance(node, nodes.Directive):
            raise Fault(header_span(node), f"> {node.name}: cannot stand in an > evolve: group", hint)
        if what := _NOT_IN_A_GROUP.get(type(node)):
            raise Fault(node.span, f"{what} cannot stand in an > evolve: group", hint)
    return nodes.Evolve(end.span, name), *body


def statements(*items: nodes.Statement | Body) -> Body:
    return tuple(_spliced(items)) if tuple in map(type, items) else items  # type: ignore[return-value]


def _spliced(items: tuple[nodes.Statement | Body, ...]) -> Iterator[nodes.Statement]:
    for item in items:
        yield from item if isinstance(item, tuple) else (item,)
