"""The Pygments lexer for Kedi, for terminals, exported notebooks and documentation. It colours the parser's tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, groupby, pairwise, takewhile

from pygments.lexer import Lexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace, _TokenType

from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.faults import Fault
from kedi_lang.syntax.landmarks import STRING
from kedi_lang.syntax.layout import Layout
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.scanner import FENCE, scan
from kedi_lang.syntax.shapes import Place
from kedi_lang.syntax.tokens import Token

_PYTHON = PythonLexer()
_CHARACTER = re.compile(r"\r\n|.", re.DOTALL)
# Blanks aside, the scanner leaves only these out of its logical lines.
_LEFT_OUT = {"#": Comment.Single, "\\": String.Escape, FENCE: String.Backtick}
_LEFT_OUT_MARK = re.compile(rf"(#).*|(\\|{FENCE})")
_COLOURS = {
    **dict.fromkeys(("PROMPT", "DIRECTIVE", "@test", "@eval"), Keyword),
    **dict.fromkeys("@~", Keyword.Declaration),
    **dict.fromkeys(("=", ":=", "<<", "->", "|"), Operator),
    **dict.fromkeys("<>[]():,./*", Punctuation),
    **dict.fromkeys(("KEY", "PLAIN"), Name),
}
_NAME_AFTER = {"@": Name.Function, "~": Name.Class, "<": Name.Variable}


class KediLexer(Lexer):
    """Prompts are plain text, so that captures, substitutions and embedded Python stand out."""

    name = "Kedi"
    aliases = ("kedi",)
    filenames = ("*.kedi",)
    mimetypes = ("text/x-kedi",)

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, _TokenType, str]]:
        # The values are cut from `text`, since Source drops a byte order mark and reads CRLF as one character.
        characters, colours = _CHARACTER.findall(text), _Canvas(Source(text)).colours
        colours[:0] = [Whitespace] * (len(characters) - len(colours))
        unread, offset = iter(characters), 0
        for colour, run in groupby(colours):
            value = "".join([next(unread) for _ in run])
            yield offset, colour, value
            offset += len(value)


class _Canvas:
    """A colour for each character of a source."""

    def __init__(self, source: Source) -> None:
        self.text = source.text
        self.colours = [Whitespace if character.isspace() else Text for character in self.text]
        self.starts = list(accumulate((len(line) + 1 for line in source.lines), initial=0))
        self.kept_until = 0
        layout = Layout(source.lines, Place.TOP, 0)
        for line in scan(source.lines):
            if line.kind is Kind.COMMENT:
                self._paint(*self._keep(self._offsets(line.whole())[0], self.starts[line.last] - 1), Comment.Multiline)
            else:
                self._line(line, layout.tokens_anywhere(line))
        self._keep(len(self.text), len(self.text))

    def _line(self, line: Line, tokens: Iterator[Token]) -> None:
        with suppress(Fault):
            for token, colour in _coloured(tokens):
                self._token(token, colour)
        for start, following in pairwise([*(offset for offset, _, _ in line.pieces), len(line.text) + 1]):
            self._keep(*self._offsets(line.span(start, following - 1)))
        if line.fence:
            opener = line.text.rindex(FENCE)
            self._paint(*self._offsets(line.span(opener, opener + len(FENCE))), String.Backtick)
            if line.fence.text:
                self._python(*self._keep(self.starts[line.first], self._offsets(line.fence.span)[1]))

    def _token(self, token: Token, colour: _TokenType | None) -> None:
        if colour:
            self._paint(*self._offsets(token.span), colour)
        elif token.type in ("PYTHON", "PYTHON_LINE"):
            start, end = self._offsets(token.span)
            self.colours[self.text.rindex("`", 0, start)] = self.colours[self.text.index("`", end)] = String.Backtick
            self._python(start, end)

    def _python(self, start: int, end: int) -> None:
        for offset, colour, value in _PYTHON.get_tokens_unprocessed(self.text[start:end]):
            self._paint(start + offset, start + offset + len(value), colour)

    def _keep(self, start: int, end: int) -> tuple[int, int]:
        """Notes a stretch that the scanner kept, and colours what it left out since the last one."""
        for found in _LEFT_OUT_MARK.finditer(self.text, self.kept_until, start):
            self._paint(*found.span(), _LEFT_OUT[found[1] or found[2]])
        self.kept_until = end
        return start, end

    def _offsets(self, span: Span) -> tuple[int, int]:
        return self.starts[span.line - 1] + span.column, self.starts[span.end_line - 1] + span.end_column

    def _paint(self, start: int, end: int, colour: _TokenType) -> None:
        self.colours[start:end] = [colour] * (end - start)


def _coloured(tokens: Iterator[Token]) -> Iterator[tuple[Token, _TokenType | None]]:
    """Goes by a name's neighbours, since a half-typed line has no tree that could tell what the name is."""
    seen: list[Token] = []
    depth = 0
    type_depth: int | None = None
    # The parser never reads past a stray character, and doing so can take quadratic time.
    for token in takewhile(lambda token: token.type != "STRAY", tokens):
        kind = token.type
        depth += (kind in ("[", "(")) - (kind in ("]", ")"))
        if type_depth is None:
            type_depth = depth if kind in ("->", "> output") or (kind == ":" and depth) else None
        elif depth - (kind == ",") < type_depth:
            type_depth = None
        if kind == "NAME":
            role = _NAME_AFTER.get(seen[-1].type if seen else "", Name.Variable if depth else Name)
            yield token, role if type_depth is None else Keyword.Type
        else:
            yield token, _colour(token)
        if kind == "(" and len(seen) > 1 and seen[-2].type == "<":
            yield seen[-1], Name.Function
        seen.append(token)


def _colour(token: Token) -> _TokenType | None:
    if token.type == "CONSTANT":
        return String if re.search(STRING, token.text) else Keyword.Constant if token.text.isalpha() else Number
    if token.type == "WORDS":
        # Only an escape is longer in the source than the text it gives.
        line, column, end_line, end_column = token.span
        return String.Escape if line == end_line and end_column - column > len(token.text) else None
    is_member = token.type == "KEY" and token.text.startswith("> ")
    return Keyword if token.type.startswith("> ") or is_member else _COLOURS.get(token.type)
