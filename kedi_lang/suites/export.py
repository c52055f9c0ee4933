"""Writes what a notebook has defined as a module that runs."""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from kedi_lang.analysis.dataflow import flow_of
from kedi_lang.analysis.python_flow import global_reads
from kedi_lang.model.secrets import redact
from kedi_lang.runtime.compiler import compile_body
from kedi_lang.runtime.origin import Origin
from kedi_lang.runtime.prefixes import prefixes_file, write_by_span
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import Session, is_definition
from kedi_lang.suites.code_cache import CodeCache
from kedi_lang.syntax import nodes
from kedi_lang.system.atomic import replace_text

_LONGEST_LITERAL = 20_000
_DEFINITIONS = (nodes.ProcedureDefinition, nodes.TypeDefinition, nodes.ProfileDefinition)


class _Piece(NamedTuple):
    statement: nodes.Statement
    origin: Origin

    @property
    def text(self) -> str:
        span = self.statement.span.shifted(self.origin.offset)
        return textwrap.dedent(self.origin.source.lines_of(span)).rstrip()


def export(session: Session, path: Path) -> list[str]:
    """Gives the names of the Python values that the module needs and lacks."""
    top, module = session.top, _Module(session)
    replace_text(path, module.text())
    if prefixes := {
        name: spans for name, spans in top.prefixes.items() if name in module.defined and any(spans.values())
    }:
        write_by_span(prefixes_file(path), prefixes)
    else:
        prefixes_file(path).unlink(missing_ok=True)
    for name in sorted(top.generated.keys() & module.defined):
        CodeCache(path).replace(name, top.generated[name].text)
    return module.missing


class _Module:
    def __init__(self, session: Session) -> None:
        self._top = top = session.top
        self._pieces = [
            _Piece(statement, Origin(program.source, top, compile_body, offset))
            for program in session.fragments
            for offset, statement in program.statements()
        ]
        current = {name for name, binding in top.declared().items() if is_definition(binding.value)}
        self.defined = {
            statement.name.text: piece
            for piece in self._pieces
            if isinstance(statement := piece.statement, _DEFINITIONS)
            and statement.name.text in current
            and self._is_live(statement)
        }
        self.missing: list[str] = []
        self._prelude: list[str] = []
        self._body: list[str] = []
        self._seen: set[str] = set()

    def text(self) -> str:
        self._body += dict.fromkeys(piece.text for piece in self._pieces if isinstance(piece.statement, nodes.Import))
        directives: dict[str, _Piece] = {}
        for piece in self._pieces:
            if isinstance(piece.statement, nodes.Directive | nodes.Instructions):
                # A cell that was run again repeats its directives; the last time counts.
                directives.pop(piece.text, None)
                directives[piece.text] = piece
            elif any(piece is kept for kept in self.defined.values()):
                self._add_all([*directives.values()])
                directives.clear()
                self._need(piece.statement.name.text)  # type: ignore[union-attr]
        self._add_all([*directives.values(), *(_Piece(suite.node, suite.origin) for suite in self._top.suites)])
        notes = [f"# Define these before using the module: {', '.join(self.missing)}"] * bool(self.missing)
        prelude = ["```\n" + "\n".join(self._prelude) + "\n```"] * bool(self._prelude)
        return "\n\n".join([*notes, *prelude, *self._body, "> export: *"]) + "\n"

    def _is_live(self, statement: nodes.Statement) -> bool:
        """A later definition that failed did not replace the earlier one."""
        value = self._top.namespace[statement.name.text]  # type: ignore[union-attr]
        is_written = isinstance(value, Procedure) and value.__name__ not in self._top.generated
        return not is_written or value.definition.node is statement

    def _add_all(self, pieces: list[_Piece]) -> None:
        for piece in pieces:
            names = flow_of([piece.statement]).reads
            is_procedure = isinstance(piece.statement, nodes.ProcedureDefinition)
            for name in names:
                # A procedure that it calls keeps its own place among the directives.
                if not (is_procedure and isinstance(self._top.namespace.get(name), Procedure)):
                    self._need(name)
            self._body.append(piece.text)

    def _need(self, name: str) -> None:
        if name in self._seen or name not in self._top.namespace:
            return
        self._seen.add(name)
        value = self._top.namespace[name]
        if name in self.defined:
            self._add_all([self.defined[name]])
        elif not (is_definition(value) and name in self._top.bindings):
            code = self._python_for(name, value)
            if code is None or redact(code) != code:
                self.missing.append(name)
            else:
                self._prelude.append(code)

    def _python_for(self, name: str, value: Any) -> str | None:
        if isinstance(value, ModuleType):
            return f"import {value.__name__}" + (f" as {name}" if name != value.__name__ else "")
        if isinstance(value, FunctionType) and value.__globals__ is self._top.namespace:
            return self._function(name, value)
        home, own = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if isinstance(own, str) and home != "__main__" and getattr(sys.modules.get(home or ""), own, None) is value:
            return f"from {home} import {own}" + (f" as {name}" if name != own else "")
        if not isinstance(value, str | bytes | int | float | list | tuple | dict | set | None):
            return None
        try:
            literal = repr(value)
            return (
                f"{name} = {literal}"
                if len(literal) <= _LONGEST_LITERAL and ast.literal_eval(literal) == value
                else None
            )
        except (ValueError, SyntaxError):
            return None

    def _function(self, name: str, function: FunctionType) -> str | None:
        if function.__name__ != name or function.__closure__:
            return None
        try:
            code = textwrap.dedent(inspect.getsource(function)).rstrip()
            reads = global_reads(compile(code, name, "exec"))
        except (OSError, SyntaxError):
            return None
        for read in reads:
            self._need(read)
        return code
