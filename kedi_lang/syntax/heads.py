"""Tokens for one logical line, by its kind."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from kedi_lang.model.source import Span
from kedi_lang.syntax import text as texts
from kedi_lang.syntax.faults import Fault, brief
from kedi_lang.syntax.indentation import misindented_return
from kedi_lang.syntax.landmarks import PYTHON_SPAN
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.scanner import BINDING_OPERATOR
from kedi_lang.syntax.shapes import DirectiveSpec, Shape
from kedi_lang.syntax.symbols import python_span, symbols
from kedi_lang.syntax.text import TextRules, skip_space, text_tokens
from kedi_lang.syntax.tokens import Token

_PYTHON_CONDITION = re.compile(r"`[^`]*+`\s*:")
_ENTRY = re.compile(r"([^\s:=]++)\s*+:")
_MEMBER = re.compile(r">\s*+(\w++)\s*+:")
_GENERIC_SHAPES = (
    Shape.VALUE,
    Shape.ENTRIES,
    Shape.VALUE_OR_ENTRIES,
    Shape.VALUE_AND_ENTRIES,
    Shape.NAMES,
    Shape.VALUES,
)


def end_token(line: Line) -> Token:
    """Closes a logical line, and spans it along with its fence."""
    span = line.whole()
    if line.fence:
        span = Span(span.line, span.column, line.last, line.closer_end)
    return Token("END", "", span)


def row_tokens(line: Line, start: int, lead: str, rules: TextRules) -> Iterator[Token]:
    """One row of a prompt, after the line breaks and indentation in `lead`."""
    start = skip_space(line.text, start)
    yield Token("ROW", lead, line.span(start, len(line.text)))
    yield from text_tokens(line, start, rules)
    yield end_token(line)


def statement_tokens(line: Line) -> Iterator[Token]:
    """Any statement but a template or a directive."""
    text = line.text
    match line.kind:
        case Kind.PYTHON:
            yield python_span(line, 0, "PYTHON_LINE")[0]
        case Kind.FENCE if line.fence:
            yield line.fence
        case Kind.RETURN:
            yield from _right_side(line, 0, 1)
        case Kind.BINDING:
            yield line.token("_TARGET", 0, 0)
            yield from symbols(line, 0, line.head)
            yield from _right_side(line, *BINDING_OPERATOR.match(text, line.head).span(1))  # type: ignore[union-attr]
        case Kind.SUITE:
            yield line.token(f"@{line.name}", 0, line.head)
            yield from symbols(line, line.head, len(text))
        case _:
            yield line.token(text[0], 0, 1)
            yield from symbols(line, 1, len(text))
    yield end_token(line)


def _right_side(line: Line, start: int, end: int) -> Iterator[Token]:
    operator = line.text[start:end]
    yield line.token(operator, start, end)
    if line.text.startswith("==", start):
        hint = "Bind with a single =. To compare, write > if: `a == b`:, and for text that starts with =, write \\=."
        raise Fault(line.span(start, end + 1), "== neither binds nor returns", hint)
    if line.fence and operator == "<<":
        raise Fault(
            line.span(end, len(line.text)), "<< takes a prompt, not a fence", "Write = to bind Python's result."
        )
    if line.fence:
        yield line.fence
    elif end < len(line.text):
        yield from text_tokens(line, end, texts.RAW_PROMPT if operator == "<<" else texts.VALUE)
    elif operator == "<<":
        raise Fault(line.span(start, end), "<< has no prompt", "Write the prompt after it, on the same line.")
    else:
        hint = 'Write the value on the same line. The empty string is `""`.'
        raise Fault(line.span(start, end), f"{operator} has nothing on its right", hint)


def directive_tokens(line: Line, spec: DirectiveSpec) -> Iterator[Token]:
    text, name = line.text, spec.name
    generic = spec.shape in _GENERIC_SHAPES
    keyword = "> system" if spec.shape is Shape.TEXT else f"> {name}"
    yield Token("DIRECTIVE" if generic else keyword, name, line.span(0, line.head))
    colon = skip_space(text, line.head)
    start = skip_space(text, colon + 1)
    if not text.startswith(":", colon) or not (generic or name in _FREE_TEXT):
        yield from symbols(line, colon, len(text))
    else:
        yield line.token(":", colon, colon + 1)
        if generic:
            has_colon = spec.shape is Shape.VALUE_AND_ENTRIES and text.endswith(":") and start < len(text)
            yield from _setting(line, start, len(text[:-1].rstrip()) if has_colon else len(text), spec.shape)
        else:
            yield from _FREE_TEXT[name](line, start)
    yield Token("_LINE_END", "", line.whole()) if name in ("else", "map", "process") else end_token(line)


def _condition(line: Line, start: int) -> Iterator[Token]:
    text = line.text
    if _PYTHON_CONDITION.fullmatch(text, start):
        yield from symbols(line, start, len(text))
    elif PYTHON_SPAN.fullmatch(text, start):
        hint = f"Write > {line.name}: {brief(text[start:])}: with the final colon."
        raise Fault(line.span(start, len(text)), "a Python condition must end with a colon", hint)
    elif start < len(text) and text.endswith(":"):
        hint = f"Drop the colon to let the model decide, or put Python in backticks: > {line.name}: `condition`:"
        raise Fault(line.span(len(text) - 1, len(text)), "a claim takes no final colon", hint)
    else:
        yield from text_tokens(line, start, texts.CLAIM)


def _label(line: Line, start: int) -> Iterator[Token]:
    text = line.text
    has_colon = start < len(text) and text.endswith(":")
    end = len(text[:-1].rstrip()) if has_colon else len(text)
    if end > start:
        yield line.token("PLAIN", start, end)
    if has_colon:
        yield line.token(":", len(text) - 1, len(text))


def _shown(line: Line, start: int) -> Iterator[Token]:
    return text_tokens(line, start, texts.SHOWN)


def _instructions(line: Line, start: int) -> Iterator[Token]:
    return text_tokens(line, start, texts.INSTRUCTIONS)


_FREE_TEXT = {
    "if": _condition,
    "loop": _condition,
    "case": _label,
    "show": _shown,
    "system": _instructions,
    "instructions": _instructions,
}


def _setting(line: Line, start: int, end: int, shape: Shape | None = None) -> Iterator[Token]:
    """A value that is plain text or one backtick expression."""
    if start >= end:
        return
    if line.text[start] != "`":
        yield line.token("PLAIN", start, end)
        return
    token, after = python_span(line, start)
    if after < end:
        hint = "Put the whole value in one pair of backticks, or use none."
        raise Fault(line.span(after, end), "text follows this value's backtick expression", hint)
    if shape is Shape.NAMES:
        token.type = "PLAIN"
    yield token


def entry_tokens(line: Line, keys: Collection[str]) -> Iterator[Token]:
    member = _MEMBER.match(line.text) if any(key.startswith(">") for key in keys) else None
    entry = member or _ENTRY.match(line.text)
    if line.text.startswith(">") and not member:
        hint = "Drop the >, or move the directive out of this body."
        raise Fault(line.whole(), "this body holds key: value lines, not directives", hint)
    if not entry:
        hint = misindented_return(line.text) or "Write a key, a colon and a value, as in seed: 7."
        raise Fault(line.whole(), "this is not a key: value line", hint)
    yield Token("KEY", f"> {entry[1]}", line.span(0, entry.end(1))) if member else line.token("KEY", *entry.span(1))
    yield from _setting(line, skip_space(line.text, entry.end()), len(line.text))
    yield end_token(line)


def list_item_tokens(line: Line) -> Iterator[Token]:
    yield python_span(line, 0, "KEY")[0] if PYTHON_SPAN.fullmatch(line.text) else line.token("KEY", 0, len(line.text))
    yield end_token(line)


def value_tokens(line: Line) -> Iterator[Token]:
    """An entry that has a value and no key."""
    if line.text.startswith(">"):
        raise Fault(line.whole(), "this body holds values, not directives", "Move the directive out of this body.")
    yield line.token("KEY", 0, 0)
    yield from _setting(line, 0, len(line.text))
    yield end_token(line)


def name_tokens(line: Line) -> Iterator[Token]:
    yield from symbols(line, 0, len(line.text))
    yield Token("_LINE_END", "", line.whole())
