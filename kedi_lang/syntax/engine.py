"""Runs Lark's LALR parser over the tokens of one block. Lark is imported, and its tables loaded, on first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kedi_lang.model.source import Span
from kedi_lang.syntax.builder import RULES
from kedi_lang.syntax.layout import Layout
from kedi_lang.syntax.nodes import Statement
from kedi_lang.syntax.tokens import Token
from kedi_lang.syntax.unexpected import unexpected_token
from kedi_lang.system.code_cache import cache_file

_END_OF_INPUT = Token("$END", "", Span(1, 0, 1, 0))


def parse_tokens(layout: Layout) -> tuple[Statement, ...]:
    """The statements of a block. Raises `Fault`."""
    return _engine().parse(layout)


@cache
def _engine() -> _Engine:
    return _Engine()


class _Engine:
    def __init__(self) -> None:
        import lark

        self._refusal = lark.UnexpectedToken
        self._lark = lark.Lark(
            Path(__file__).with_name("grammar.lark").read_text("utf-8"),
            parser="lalr",
            lexer="basic",
            transformer=SimpleNamespace(**{name: _spread(build) for name, build in RULES.items()}),
            cache=str(tables) if (tables := cache_file("grammar", "lalr")) else False,
        )
        self._terminals = {terminal.pattern.value: terminal.name for terminal in self._lark.terminals}
        self._spellings = {name: literal for literal, name in self._terminals.items()}

    def parse(self, layout: Layout) -> tuple[Statement, ...]:
        parser = self._lark.parse_interactive("")
        # Lark reads nothing of a token but its type, so ours reach the builder as they are, spans included.
        feed: Callable[[Any], Any] = parser.feed_token
        for token in layout.tokens():
            spelling = token.type
            token.type = self._terminals.get(spelling, spelling)
            try:
                feed(token)
            except self._refusal:
                token.type = spelling
                accepted = {self._spellings.get(name, name) for name in parser.accepts()}  # type: ignore[no-untyped-call]
                assert layout.line
                raise unexpected_token(token, accepted, layout.line, layout.place) from None
        statements: tuple[Statement, ...] = feed(_END_OF_INPUT)
        return statements


def _spread(build: Callable[..., object]) -> Callable[[Sequence[object]], object]:
    return lambda children: build(*children)
