"""Finds a name's uses across a project, and renames it where that is safe."""

from __future__ import annotations

import keyword
from collections.abc import Iterator
from dataclasses import dataclass

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from kedi_lang.analysis.assistant import Assistant
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.module_paths import BUILTIN_MODULES
from kedi_lang.analysis.occurrences import Occurrence, occurrences
from kedi_lang.analysis.outline import Outline
from kedi_lang.analysis.symbols import Symbol, SymbolKind
from kedi_lang.analysis.vocabulary import BUILT_IN_TYPES
from kedi_lang.lsp.files import KediServer
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.landmarks import normalized
from kedi_lang.system.home import registry_folder


@dataclass(frozen=True, slots=True)
class DeclaredName:
    """The declared name under the cursor."""

    server: KediServer
    library: Library
    symbol: Symbol
    span: Span

    @classmethod
    def at(cls, server: KediServer, source: Source, position: lsp.Position) -> DeclaredName | None:
        library, (line, column) = server.library(), server.cursor(source, position)
        assistant = Assistant(source, library)
        for one in occurrences(server.program_of(source), assistant.outline):
            if one.span.line == line and one.span.column <= column <= one.span.end_column:
                return cls(server, library, one.symbol, one.span) if one.symbol and one.symbol.declaration else None
        # A broken block has no occurrences.
        hover = assistant.hover(line, column)
        return cls(server, library, *hover) if hover and hover.symbol.declaration else None

    def uses(self) -> Iterator[tuple[Outline, Occurrence]]:
        for outline in self._outlines():
            for one in occurrences(self.server.program_of(outline.source), outline):
                if one.symbol and one.symbol.identity == self.symbol.identity:
                    yield outline, one

    def check_renamable(self) -> None:
        name, declaration = self.symbol.name, self.symbol.declaration
        assert declaration
        if self.symbol.kind is SymbolKind.FIELD:
            raise _refusal(f"{name} is a field, and its uses as an attribute in Python cannot all be found.")
        if self.symbol.kind is SymbolKind.FOREIGN:
            raise _refusal(f"{name} is imported from Python. Rename it there.")
        path = declaration.source.path
        if path and any(path.is_relative_to(root.resolve()) for root in (BUILTIN_MODULES, registry_folder())):
            raise _refusal(f"{name} belongs to a built-in module or an installed package.")

    def renamed(self, name: str) -> lsp.WorkspaceEdit:
        self.check_renamable()
        if not name.isidentifier() or keyword.iskeyword(name) or name == "args":
            raise _refusal(f"{name!r} cannot be a name. Use a Python identifier other than args.")
        if self.symbol.kind is SymbolKind.TYPE and name in BUILT_IN_TYPES:
            raise _refusal(f"{name} is a built-in type. Choose another name.")
        uses = list(self.uses())
        for outline in self._outlines():
            self._check_file(outline, [one for user, one in uses if user is outline], normalized(name))
        edits: dict[str, list[lsp.TextEdit]] = {}
        for outline, one in uses:
            place = self.server.location(outline.source, one.span)
            edits.setdefault(place.uri, []).append(lsp.TextEdit(place.range, name))
        return lsp.WorkspaceEdit(changes=edits)

    def _check_file(self, outline: Outline, uses: list[Occurrence], name: str) -> None:
        program = self.server.program_of(outline.source)
        where = outline.source.path.name if outline.source.path else outline.source.name
        if program.diagnostics:
            line = program.diagnostics[0].span.line
            raise _refusal(f"{where} has a syntax error on line {line}, which may hide a use. Correct it first.")
        if name == self.symbol.name:
            return
        hidden = (one.span.line for one in uses if outline.find(name, one.span.line))
        # An existing use of the new name must not start to mean the renamed one.
        others = (one.span.line for one in occurrences(program, outline) if one.name == name)
        taken = (line for line in others if self._is_target(outline.find(self.symbol.name, line)))
        if (clash := next(hidden, None) or next(taken, None)) is not None:
            raise _refusal(f"{name} already means something else on line {clash} of {where}. Choose another name.")

    def _is_target(self, symbol: Symbol | None) -> bool:
        return symbol is not None and symbol.identity == self.symbol.identity

    def _outlines(self) -> Iterator[Outline]:
        """Those that can see the name: its own file, and the files that import it or its procedure."""
        declaration, server = self.symbol.declaration, self.server
        assert declaration
        yield self.library.outline(home := declaration.source)
        opened = {uri: server.source(uri) for uri in server.documents}
        paths = dict.fromkeys([*(source.path for source in opened.values() if source.path), *server.project_files()])
        untitled = (self.library.outline(source) for source in opened.values() if source.path is None)
        for outline in (*map(self.library.file, paths), *untitled):
            if outline and outline.source.name != home.name:
                bound = (symbol for symbols in outline.top.bindings.values() for _, symbol in symbols)
                if any(self._is_target(one) for symbol in bound for one in (symbol, *symbol.parameters)):
                    yield outline


def _refusal(message: str) -> JsonRpcException:
    return JsonRpcException(message, lsp.LSPErrorCodes.RequestFailed)
