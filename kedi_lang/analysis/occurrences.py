"""Every place where a source declares or mentions a name, and what the name means there."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kedi_lang.analysis.dataflow import named_by
from kedi_lang.analysis.outline import Outline
from kedi_lang.analysis.python_names import Mention, PythonNames
from kedi_lang.analysis.symbols import Symbol, SymbolKind
from kedi_lang.analysis.vocabulary import BUILT_IN_TYPES
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax import nodes
from kedi_lang.syntax.landmarks import name_end, normalized


class Occurrence(NamedTuple):
    name: str
    span: Span
    symbol: Symbol | None
    is_declaration: bool = False


def occurrences(program: nodes.Program, outline: Outline) -> list[Occurrence]:
    """In source order. A broken block contributes only its declarations."""
    found: dict[Span, Occurrence] = {}
    for offset, statement in program.statements():
        for node in nodes.walk(statement):
            for name, span, callee in _mentions(node, offset, program.source):
                found[span] = Occurrence(name, span, _meaning(node, name, span, callee, outline))
    for symbol in outline.declared:
        if symbol.declaration:
            found[symbol.declaration.span] = Occurrence(symbol.name, symbol.declaration.span, symbol, True)
    return [found[span] for span in sorted(found)]


def _meaning(node: nodes.Node, name: str, span: Span, callee: str | None, outline: Outline) -> Symbol | None:
    if isinstance(node, nodes.Export):
        return outline.top.find(name, len(outline.source.lines) + 1)
    if callee is not None:
        called = outline.find(callee, span.line)
        return next((one for one in called.parameters if one.name == name), None) if called else None
    symbol = outline.find(name, span.line)
    # A suite, like a function of the prelude, may stand above what it names.
    if isinstance(node, nodes.TestSuite | nodes.EvalSuite | nodes.Python):
        return symbol or outline.top.find(name, len(outline.source.lines) + 1)
    # A value called `date` does not hide the type of that name.
    if isinstance(node, nodes.TypeName) and name in BUILT_IN_TYPES and symbol and symbol.kind is not SymbolKind.TYPE:
        return None
    return symbol


def _mentions(node: nodes.Node, offset: int, source: Source) -> Iterator[Mention]:
    named: tuple[nodes.Identifier, ...] = ()
    match node:
        case nodes.TestSuite() | nodes.EvalSuite():
            named = (node.name,)
        case nodes.Import() | nodes.Export():
            named = node.names or ()
        case nodes.Task():
            named = (node.child,)
        case nodes.Python():
            yield from PythonNames(node.code, node.span.shifted(offset), source, fenced=node.fenced).mentions()
        case _:
            yield from (_leading(name, span.shifted(offset), source) for name, span in named_by(node))
    yield from (Mention(name.text, name.span.shifted(offset)) for name in named)


def _leading(name: str, span: Span, source: Source) -> Mention:
    start = span.column + source.line(span.line).startswith("`", span.column)
    return Mention(normalized(name), Span(span.line, start, span.line, name_end(source.line(span.line), start)))
