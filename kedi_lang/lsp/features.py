"""One handler for each request and notification."""

from __future__ import annotations

import asyncio
import re

from lsprotocol import types as lsp

from kedi_lang.analysis.assistant import Assistant
from kedi_lang.analysis.findings import findings
from kedi_lang.analysis.occurrences import occurrences
from kedi_lang.analysis.outline import Section, extent, module_of
from kedi_lang.analysis.symbols import Symbol, SymbolKind
from kedi_lang.lsp.files import KediServer
from kedi_lang.lsp.navigation import DeclaredName
from kedi_lang.lsp.tokens import LEGEND, encoded_tokens
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.lines import Kind

_PAUSE_SECONDS = 0.1
_ITEM, _SYMBOL = lsp.CompletionItemKind, lsp.SymbolKind
_KINDS = {
    SymbolKind.FIELD: (_ITEM.Field, _SYMBOL.Field),
    SymbolKind.PROCEDURE: (_ITEM.Function, _SYMBOL.Function),
    SymbolKind.FUNCTION: (_ITEM.Function, _SYMBOL.Function),
    SymbolKind.TYPE: (_ITEM.Class, _SYMBOL.Class),
    SymbolKind.CAPABILITY: (_ITEM.Interface, _SYMBOL.Namespace),
    SymbolKind.PROFILE: (_ITEM.Interface, _SYMBOL.Namespace),
    SymbolKind.MODULE: (_ITEM.Module, _SYMBOL.Module),
    SymbolKind.KEYWORD: (_ITEM.Keyword, _SYMBOL.Key),
}
_VARIABLE = _ITEM.Variable, _SYMBOL.Variable

server = KediServer()


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def opened(ls: KediServer, params: lsp.DidOpenTextDocumentParams) -> None:
    ls.take(params.text_document.uri)
    _check_after_pause(ls)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def changed(ls: KediServer, params: lsp.DidChangeTextDocumentParams) -> None:
    ls.take(params.text_document.uri)
    _check_after_pause(ls)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def saved(ls: KediServer, params: lsp.DidSaveTextDocumentParams) -> None:
    _check_after_pause(ls)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def closed(ls: KediServer, params: lsp.DidCloseTextDocumentParams) -> None:
    ls.documents.pop(params.text_document.uri, None)
    ls.checked.pop(params.text_document.uri, None)
    ls.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))
    _check_after_pause(ls)


def _check_after_pause(ls: KediServer) -> None:
    """Checks wait for a pause in the typing, so that they never queue up in front of a completion."""
    if ls.next_check:
        ls.next_check.cancel()
    ls.next_check = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, _check, ls)


def _check(ls: KediServer) -> None:
    library = ls.library()
    for uri, document in ls.documents.items():
        program, source = document.program, document.program.source
        # A file that imports nothing cannot be changed by an edit to another.
        if ls.checked.get(uri) is program and "import" not in source.text:
            continue
        ls.checked[uri] = program
        diagnostics = [
            lsp.Diagnostic(
                ls.range(source, fault.span),
                f"{fault.message}\n{fault.hint}",
                lsp.DiagnosticSeverity.Error if is_error else lsp.DiagnosticSeverity.Warning,
                source="kedi",
            )
            for fault, is_error in findings(program, library)
        ]
        version = ls.workspace.get_text_document(uri).version
        ls.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics, version))


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=[">", "<", "/"]))
def complete(ls: KediServer, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    source = ls.source(params.text_document.uri)
    line, column = ls.cursor(source, params.position)
    found = Assistant(source, ls.library()).complete(line, column)
    replaced = ls.range(source, Span(line, column - len(found.typed), line, column))
    space = " " if source.line(line)[:column].lstrip() == ">" else ""
    return [
        lsp.CompletionItem(
            symbol.name.rstrip(": ") if symbol.signature else symbol.name,
            kind=_KINDS.get(symbol.kind, _VARIABLE)[0],
            detail=symbol.signature or None,
            documentation=symbol.doc or None,
            sort_text=f"{rank:06}",
            text_edit=lsp.TextEdit(replaced, space + symbol.name),
        )
        for rank, symbol in enumerate(found.symbols)
    ]


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def hover(ls: KediServer, params: lsp.HoverParams) -> lsp.Hover | None:
    source = ls.source(params.text_document.uri)
    if (found := Assistant(source, ls.library()).hover(*ls.cursor(source, params.position))) is None:
        return None
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, _markdown(found.symbol)), ls.range(source, found.span))


def _markdown(symbol: Symbol) -> str:
    """A docstring is text, so none of it may become a link, an image or a tag."""
    signature = symbol.signature or symbol.name
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", signature)))
    doc = re.sub(r"[\\`*_\[\]<>#!|~&]", r"\\\g<0>", symbol.doc)
    return f"{fence}kedi\n{signature}\n{fence}\n{doc}".rstrip()


@server.feature(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, lsp.SignatureHelpOptions(trigger_characters=["(", ","]))
def signature_help(ls: KediServer, params: lsp.SignatureHelpParams) -> lsp.SignatureHelp | None:
    source = ls.source(params.text_document.uri)
    if (found := Assistant(source, ls.library()).signature(*ls.cursor(source, params.position))) is None:
        return None
    label, parameters = found.symbol.signature, []
    end = label.index("(")
    for parameter in found.symbol.parameters:
        start = max(label.find(parameter.signature, end), end)
        end = start + len(parameter.signature)
        parameters.append(lsp.ParameterInformation((ls.units(label[:start]), ls.units(label[:end]))))
    active = len(parameters) if found.active is None else found.active
    return lsp.SignatureHelp([lsp.SignatureInformation(label, found.symbol.doc or None, parameters)], 0, active)


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def definition(ls: KediServer, params: lsp.DefinitionParams) -> lsp.Location | None:
    source, library = ls.source(params.text_document.uri), ls.library()
    if (target := DeclaredName.at(ls, source, params.position)) and (declared := target.symbol.declaration):
        return ls.location(declared.source, declared.span)
    for line in (section.line for section in library.outline(source).sections):
        is_import = line.first == params.position.line + 1 and line.name == "import"
        if is_import and (module := library.module(module_of(line), source)):
            return ls.location(module.source, Span(1, 0, 1, 0))
    return None


@server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
def references(ls: KediServer, params: lsp.ReferenceParams) -> list[lsp.Location]:
    target = DeclaredName.at(ls, ls.source(params.text_document.uri), params.position)
    return [
        ls.location(outline.source, use.span)
        for outline, use in (target.uses() if target else ())
        if params.context.include_declaration or not use.is_declaration
    ]


@server.feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
def prepare_rename(ls: KediServer, params: lsp.PrepareRenameParams) -> lsp.Range | None:
    source = ls.source(params.text_document.uri)
    if (target := DeclaredName.at(ls, source, params.position)) is None:
        return None
    target.check_renamable()
    return ls.range(source, target.span)


@server.feature(lsp.TEXT_DOCUMENT_RENAME)
def rename(ls: KediServer, params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    target = DeclaredName.at(ls, ls.source(params.text_document.uri), params.position)
    return target.renamed(params.new_name) if target else None


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def document_symbols(ls: KediServer, params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    source = ls.source(params.text_document.uri)
    return _symbols(ls, source, ls.library().outline(source).sections)


def _symbols(ls: KediServer, source: Source, sections: list[Section]) -> list[lsp.DocumentSymbol]:
    listed = []
    for section in sections:
        line, whole = section.line, ls.range(source, extent(section, source))
        inner = _symbols(ls, source, section.children)
        if line.kind is Kind.SUITE or line.name in ("case", "data", "test_data", "metric"):
            title, header = line.text.lstrip("> ").removesuffix(":"), ls.range(source, line.whole())
            listed.append(lsp.DocumentSymbol(title, _SYMBOL.Method, whole, header, children=inner))
        elif section.symbols and line.kind in (Kind.PROCEDURE, Kind.TYPE):
            first, *members = section.symbols
            fields = [_symbol(ls, source, member) for member in members if member.kind is SymbolKind.FIELD]
            listed.append(_symbol(ls, source, first, whole, fields + inner))
        else:
            listed += [*(_symbol(ls, source, symbol, whole) for symbol in section.symbols), *inner]
    return listed


def _symbol(
    ls: KediServer,
    source: Source,
    symbol: Symbol,
    whole: lsp.Range | None = None,
    children: list[lsp.DocumentSymbol] | None = None,
) -> lsp.DocumentSymbol:
    assert symbol.declaration
    name, kind = ls.range(source, symbol.declaration.span), _KINDS.get(symbol.kind, _VARIABLE)[1]
    return lsp.DocumentSymbol(symbol.name, kind, whole or name, name, symbol.signature, children=children)


@server.feature(lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, LEGEND)
def semantic_tokens(ls: KediServer, params: lsp.SemanticTokensParams) -> lsp.SemanticTokens:
    program = ls.documents[params.text_document.uri].program
    names = occurrences(program, ls.library().outline(program.source))
    return lsp.SemanticTokens(encoded_tokens(program.source, names, ls.units))
