"""The files that an editor has open or could open, and places in them as the protocol counts."""

from __future__ import annotations

import os
from asyncio import TimerHandle
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from kedi_lang.analysis.library import Library
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.parser import Document, Mode, parse
from kedi_lang.version import __version__

_NOT_SOURCE_FOLDERS = ("node_modules", "site-packages", "__pycache__")


class KediServer(LanguageServer):
    def __init__(self) -> None:
        # pygls applies partial edits by splitlines(), which counts a form feed or U+2028 as a line and editors do not.
        super().__init__("kedi-lsp", __version__, lsp.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}
        self.checked: dict[str, Program] = {}
        """What the latest diagnostics of each document were about."""
        self.next_check: TimerHandle | None = None

    def take(self, uri: str) -> None:
        """Catch up with the editor's text."""
        text = self.workspace.get_text_document(uri).source
        if uri in self.documents:
            self.documents[uri].update(text)
        else:
            path = _path_of(uri)
            self.documents[uri] = Document(Source(text, str(path or uri), path), mode=Mode.of_file(path))

    def source(self, uri: str) -> Source:
        return self.documents[uri].program.source

    def library(self) -> Library:
        """A new one for each question, since a module may have changed on disk."""
        sources = (document.program.source for document in self.documents.values())
        root = self.workspace.root_path
        return Library(Path(root) if root else None, {source.path: source for source in sources if source.path})

    def program_of(self, source: Source) -> Program:
        opened = (document.program for document in self.documents.values() if document.program.source is source)
        return next(opened, None) or parse(source, mode=Mode.of_file(source.path))

    def uri_of(self, source: Source) -> str:
        """As the editor spells it, if the file is open."""
        opened = (uri for uri in self.documents if self.source(uri).name == source.name)
        return next(opened, None) or Path(source.name).as_uri()

    def project_files(self) -> Iterator[Path]:
        for root in self.roots():
            for folder, inner, names in os.walk(root):
                inner[:] = sorted(name for name in inner if name[0] != "." and name not in _NOT_SOURCE_FOLDERS)
                yield from (Path(folder, name).resolve() for name in sorted(names) if name.endswith(".kedi"))

    def roots(self) -> list[Path]:
        uris = [*self.workspace.folders] or [self.workspace.root_uri or ""]
        return [path for uri in uris if (path := _path_of(uri))]

    def cursor(self, source: Source, position: lsp.Position) -> tuple[int, int]:
        """The line from 1 and the column in characters."""
        line = min(position.line + 1, len(source.lines))
        text, codec = source.line(line), self.workspace.position_codec
        in_line = lsp.Position(0, min(position.character, codec.client_num_units(text)))
        return line, codec.position_from_client_units([text], in_line).character

    def units(self, text: str) -> int:
        return len(text) if text.isascii() else self.workspace.position_codec.client_num_units(text)

    def range(self, source: Source, span: Span) -> lsp.Range:
        return lsp.Range(
            lsp.Position(span.line - 1, self.units(source.line(span.line)[: span.column])),
            lsp.Position(span.end_line - 1, self.units(source.line(span.end_line)[: span.end_column])),
        )

    def location(self, source: Source, span: Span) -> lsp.Location:
        return lsp.Location(self.uri_of(source), self.range(source, span))


def _path_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path).resolve() if path else None
