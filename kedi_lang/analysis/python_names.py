"""The names that embedded Python binds and reads, with their places in the Kedi source."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from kedi_lang.analysis.python_flow import BINDS_UNSEEN_NAMES
from kedi_lang.analysis.symbols import Symbol, SymbolKind
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.embedded import python_tree

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Mention(NamedTuple):
    name: str
    span: Span
    callee: str | None = None
    """For a keyword argument, the name that is being called."""


class PythonNames:
    def __init__(self, code: str, span: Span, source: Source, *, fenced: bool) -> None:
        self._lines, self._span, self._source, self._fenced = code.split("\n"), span, source, fenced
        self._tree = python_tree(code, "exec")
        self.binds_unseen_names = self._tree is None or bool(BINDS_UNSEEN_NAMES.search(code))

    def bound(self) -> Iterator[tuple[Symbol, Span]]:
        """What the code binds at its own top level."""
        for node in _same_scope(self._tree) if self._tree else ():
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield Symbol(node.id, SymbolKind.VALUE, node.id), self._place(node, node.id)
            elif isinstance(node, ast.alias) and node.name != "*":
                name = _imported_as(node)
                yield Symbol(name, SymbolKind.FOREIGN, f"import {ast.unparse(node)}"), self._place(node, name)
            elif isinstance(node, _DEFINITIONS):
                yield _defined(node), self._place(node, node.name)

    def mentions(self) -> Iterator[Mention]:
        """Every use of a global name, which is what Kedi's names are to the code."""
        waiting: list[tuple[ast.AST, frozenset[str]]] = [(self._tree, frozenset())] if self._tree else []
        while waiting:
            node, hidden = waiting.pop()
            if isinstance(node, ast.Name) and node.id not in hidden:
                yield Mention(node.id, self._place(node, node.id))
            elif isinstance(node, ast.Global):
                yield from (Mention(name, self._place(node, name)) for name in node.names)
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id not in hidden:
                named = ((keyword, keyword.arg) for keyword in node.keywords)
                yield from (Mention(name, self._place(at, name), node.func.id) for at, name in named if name)
            waiting += _children(node, hidden)

    def _place(self, node: ast.stmt | ast.expr | ast.alias | ast.keyword, name: str) -> Span:
        """Where `name` first stands from the start of `node` on."""
        row = min(node.lineno, len(self._lines))
        text, line = self._lines[row - 1], self._span.line + row - 1
        start = len(text.encode()[: node.col_offset].decode(errors="ignore"))
        found = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)").search(text, start)
        # A fence's lines lost their indentation, so they line up with the source at their ends.
        margin = len(self._source.line(line)) - len(text) if self._fenced else self._span.column
        column = margin + (found.start() if found else start)
        return Span(line, column, line, column + len(name))


def _defined(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Symbol:
    doc = ast.get_docstring(node) or ""
    if isinstance(node, ast.ClassDef):
        return Symbol(node.name, SymbolKind.TYPE, f"class {node.name}", doc)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    positional = (*node.args.posonlyargs, *node.args.args)
    parameters = tuple(Symbol(one.arg, SymbolKind.PARAMETER, ast.unparse(one)) for one in positional)
    return Symbol(
        node.name, SymbolKind.FUNCTION, f"def {node.name}({ast.unparse(node.args)}){returns}", doc, parameters
    )


def _imported_as(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _same_scope(owner: ast.AST) -> Iterator[ast.AST]:
    waiting = list(ast.iter_child_nodes(owner))[::-1]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += list(ast.iter_child_nodes(node))[::-1]


def _children(node: ast.AST, hidden: frozenset[str]) -> Iterator[tuple[ast.AST, frozenset[str]]]:
    """Each with the local names that hide a global one there."""
    inside = _locals_of(node, hidden) if isinstance(node, _SCOPES) else hidden
    if isinstance(node, (*_DEFINITIONS, ast.Lambda)):
        body = set(node.body) if isinstance(node.body, list) else {node.body}
        # Defaults, annotations and decorators are evaluated outside.
        yield from ((child, inside if child in body else hidden) for child in ast.iter_child_nodes(node))
    elif generators := getattr(node, "generators", None):
        first = generators[0]
        rest = (*ast.iter_child_nodes(node), first.target, *first.ifs)
        yield first.iter, hidden
        yield from ((child, inside) for child in rest if child is not first)
    else:
        yield from ((child, hidden) for child in ast.iter_child_nodes(node))


def _locals_of(owner: ast.AST, outer: frozenset[str]) -> frozenset[str]:
    names, shared = set(outer), set()
    for node in _same_scope(owner):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.alias():
                names.add(_imported_as(node))
            case ast.Global():
                shared.update(node.names)
    return frozenset(names - shared)
