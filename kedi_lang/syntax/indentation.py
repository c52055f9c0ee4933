"""Hints for a line that is right in itself, and stands at the wrong depth."""

from __future__ import annotations

import re
from collections.abc import Iterable

from kedi_lang.syntax import nodes
from kedi_lang.syntax.faults import brief
from kedi_lang.syntax.lines import Kind, Line

_WORD = re.compile(r"\w+")


def moved_to(line: Line, indents: Iterable[int]) -> str | None:
    """`indents` are those of the open bodies that could hold the line, innermost first."""
    indent = min(indents, key=lambda one: abs(one - line.indent), default=line.indent)
    if indent == line.indent:
        return None
    what = {Kind.RETURN: "=", Kind.DIRECTIVE: f"> {line.name}:"}.get(line.kind, "line")
    slip = f"This {what} is indented too {'far' if indent < line.indent else 'little'}."
    if not indent:
        return f"{slip} Remove its indentation."
    return f"{slip} Indent it by {indent} {'space' if indent == 1 else 'spaces'}, not {line.indent}."


def misindented_return(item: str) -> str | None:
    """For a line of a directive's body."""
    return "This = is indented too far. Line it up with the > of the directive above." if item[:1] == "=" else None


def stray_return(above: nodes.Statement, statement: nodes.Statement) -> str | None:
    """The hint for a `=` that reads the names of the procedure above it, which has no `=` of its own."""
    if not isinstance(above, nodes.ProcedureDefinition) or not isinstance(statement, nodes.Return):
        return None
    inside = list(nodes.walk(above))
    if any(isinstance(node, nodes.Return | nodes.Auto) for node in inside):
        return None
    binders = nodes.Parameter | nodes.Capture | nodes.RawInvoke | nodes.Initialization
    own = {node.name.text for node in inside if isinstance(node, binders)}
    read = {word for node in nodes.walk(statement) for word in _names_in(node)}
    if above.name.text in read or own.isdisjoint(read):
        return None
    name = brief(above.name.text)
    return f"This = is indented too little, so it is outside {name}. Indent it like the other lines of {name}."


def _names_in(node: nodes.Node) -> list[str]:
    if isinstance(node, nodes.Read | nodes.Call):
        return [node.name.text]
    return _WORD.findall(node.code) if isinstance(node, nodes.Python) else []
