"""Semantic tokens: the Pygments lexer's, with each name coloured as what it stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from lsprotocol import types as lsp
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from kedi_lang.analysis.occurrences import Occurrence
from kedi_lang.analysis.symbols import SymbolKind
from kedi_lang.model.source import Source
from kedi_lang.syntax.highlight import KediLexer

# The first that holds a token decides.
_LEXICAL = (
    (Comment, "comment"),
    (Keyword.Type, "type"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Operator, "operator"),
    (String, "string"),
    (Number, "number"),
    (Name.Function, "function"),
    (Name.Class, "type"),
    (Name.Variable, "variable"),
)
_BY_KIND = {
    SymbolKind.VALUE: "variable",
    SymbolKind.TASK: "variable",
    SymbolKind.PARAMETER: "parameter",
    SymbolKind.FIELD: "property",
    SymbolKind.PROCEDURE: "function",
    SymbolKind.FUNCTION: "function",
    SymbolKind.TYPE: "type",
    SymbolKind.PROFILE: "namespace",
    SymbolKind.CAPABILITY: "namespace",
}
_TYPES = sorted({*(name for _, name in _LEXICAL), *_BY_KIND.values()})
LEGEND = lsp.SemanticTokensLegend(_TYPES, ["declaration"])


def encoded_tokens(source: Source, names: Sequence[Occurrence], units: Callable[[str], int]) -> list[int]:
    """`units` measures text as the client does."""
    by_place = {(one.span.line - 1, one.span.column): one for one in names}
    data: list[int] = []
    last_line = last_start = measured = 0
    for line, column, text, kind in _pieces(source.text):
        named = by_place.get((line, column))
        if named and named.symbol and named.span.end_column == column + len(text):
            kind = _BY_KIND.get(named.symbol.kind, kind)
        if kind is None:
            continue
        if line != last_line:
            last_start = measured = 0
        start = last_start + units(source.lines[line][measured:column])
        modifiers = int(bool(named and named.is_declaration))
        data += line - last_line, start - last_start, units(text), _TYPES.index(kind), modifiers
        last_line, last_start, measured = line, start, column
    return data


def _pieces(text: str) -> Iterator[tuple[int, int, str, str | None]]:
    """The lexer's tokens, cut at line ends, which most clients cannot draw across."""
    line = column = 0
    kinds: dict[object, str | None] = {}
    for _, token, value in KediLexer().get_tokens_unprocessed(text):
        if token not in kinds:
            kinds[token] = next((name for family, name in _LEXICAL if token[: len(family)] == family), None)
        for index, piece in enumerate(value.split("\n")):
            if index:
                line, column = line + 1, 0
            if piece:
                yield line, column, piece, kinds[token]
                column += len(piece)
