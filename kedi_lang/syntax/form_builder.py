"""Builds the parts of statements: names, embedded Python, text and annotations."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from kedi_lang.model.source import Span
from kedi_lang.syntax import embedded, nodes
from kedi_lang.syntax.faults import Fault, brief
from kedi_lang.syntax.landmarks import normalized
from kedi_lang.syntax.literals import python_literal
from kedi_lang.syntax.nodes import Annotation, Identifier, Python, Text, TextPart
from kedi_lang.syntax.rules import cover, rule
from kedi_lang.syntax.tokens import Token

Part = Token | nodes.Read | nodes.Call | nodes.Reference | nodes.Inline | nodes.Capture


# Names, Python and text


@rule
def name(token: Token) -> Identifier:
    return Identifier(token.span, normalized(token.text))


@rule
def expression(token: Token) -> Python:
    return embedded.expression(token.text, token.span)


@rule
def python_line(token: Token) -> Python:
    return embedded.statement_line(token.text, token.span)


@rule
def fence(token: Token) -> Python:
    return embedded.fence(token.text, token.span)


def _merged(parts: Iterable[Part]) -> tuple[TextPart, ...]:
    merged: list[TextPart] = []
    for is_words, run in groupby(parts, lambda part: isinstance(part, Token)):
        if not is_words:
            merged += [part for part in run if not isinstance(part, Token)]
        elif words := "".join([part.text for part in run if isinstance(part, Token)]):
            merged.append(words)
    return tuple(merged)


@rule
def text(*parts: Part) -> Text:
    return Text(cover(parts[0], parts[-1]), _merged(parts))


@rule
def argument(start: Token, *parts: Part) -> Text:
    return text(*parts) if parts else Text(start.span, ())


@rule
def read(opener: Token, name: Identifier, closer: Token) -> nodes.Read:
    return nodes.Read(cover(opener, closer), name)


@rule
def call(opener: Token, name: Identifier, _: Token, arguments: tuple[Text, ...] | None, *closers: Token) -> nodes.Call:
    return nodes.Call(cover(opener, *closers), name, arguments or ())


@rule
def reference(opener: Token, value: nodes.Read | nodes.Call, closer: Token) -> nodes.Reference:
    return nodes.Reference(cover(opener, closer), value)


@rule
def inline(code: Token) -> nodes.Inline:
    line, column, _, end = code.span
    return nodes.Inline(Span(line, column - 1, line, end + 1), expression(code))


@rule
def bracketed_inline(opener: Token, code: Token, closer: Token) -> nodes.Inline:
    return nodes.Inline(cover(opener, closer), expression(code), bracketed=True)


@rule
def capture(opener: Token, name: Identifier, annotation: Annotation | None, closer: Token) -> nodes.Capture:
    return nodes.Capture(cover(opener, closer), name, annotation)


class Row(NamedTuple):
    lead: Token
    """The line breaks and indentation before the row. Its span is the row's."""
    parts: tuple[Part, ...]


@rule
def row(lead: Token, *parts: Part) -> Row:
    return Row(lead, parts[:-1])


def joined(rows: tuple[Row, ...]) -> Text:
    return Text(cover(rows[0].lead, rows[-1].lead), _merged(part for row in rows for part in (row.lead, *row.parts)))


# Annotations


@rule
def union(*members: Annotation) -> nodes.TypeUnion:
    return nodes.TypeUnion(cover(*members), members)


@rule
def type_name(first: Identifier, *attributes: Identifier) -> nodes.TypeName:
    return nodes.TypeName(cover(first, *attributes), first.text, tuple(attribute.text for attribute in attributes))


@rule
def subscript(base: nodes.TypeName, _: Token, arguments: tuple[Annotation, ...], closer: Token) -> nodes.TypeSubscript:
    return nodes.TypeSubscript(cover(base, closer), base, arguments)


@rule
def constant(token: Token) -> nodes.TypeConstant:
    try:
        value = python_literal(token.text)
    except ValueError:
        hint = "Close each string with the quote that opens it, and write numbers as Python does."
        raise Fault(token.span, f"{brief(token.text)} is not a valid string or number", hint) from None
    if not (value is None or value is ... or isinstance(value, str | int | float)):
        raise Fault(token.span, f"{brief(token.text)} cannot stand in a type", "Put the value in backticks.")
    return nodes.TypeConstant(token.span, value)
