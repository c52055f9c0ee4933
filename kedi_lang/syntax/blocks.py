"""Top-level blocks: where they start, and the tree of one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path

from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.syntax.checks import always_returns, check
from kedi_lang.syntax.engine import parse_tokens
from kedi_lang.syntax.faults import Fault
from kedi_lang.syntax.layout import Layout
from kedi_lang.syntax.lines import Kind
from kedi_lang.syntax.nodes import Block
from kedi_lang.syntax.scanner import scan
from kedi_lang.syntax.shapes import Place

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_SECOND_STAGES = {"if": ("else", "elif"), "loop": ("map",)}


class Mode(Enum):
    """What kind of source is being parsed."""

    FILE = "file"
    FRAGMENT = "fragment"
    """A cell: it exports nothing, may bind `args`, and may be indented as a whole."""
    BODY = "body"
    """The statements of one procedure, without its header."""
    MANIFEST = "manifest"
    """A package.kedi file."""

    @classmethod
    def of_file(cls, path: Path | None) -> Mode:
        return cls.MANIFEST if path and path.name == "package.kedi" else cls.FILE


_ROOTS = {Mode.FILE: Place.TOP, Mode.FRAGMENT: Place.TOP, Mode.BODY: Place.PROCEDURE, Mode.MANIFEST: Place.MANIFEST}


def top_indent(lines: Sequence[str], mode: Mode) -> int:
    """The indentation of the top level."""
    if mode in (Mode.FILE, Mode.MANIFEST):
        return 0
    return next((line.indent for line in scan(lines) if line.kind is not Kind.COMMENT), 0)


def block_ranges(lines: Sequence[str], start: int, indent: int) -> Iterator[tuple[int, int]]:
    """The slices of `lines` that are blocks, from the block at `start` on. Comments join the block above them."""
    head: str | None = None
    for line in scan(lines, start):
        if line.kind is Kind.COMMENT:
            starts_block = line.unfinished
        else:
            belongs_above = line.kind in (Kind.ROW, Kind.ITEM) or line.name in _SECOND_STAGES.get(head or "", ())
            starts_block = head is None or (line.indent <= indent and not belongs_above)
        if starts_block:
            if head is not None:
                yield start, line.first - 1
                start = line.first - 1
            head = line.name
    yield start, len(lines)


def parse_block(text: str, mode: Mode, indent: int) -> Block:
    """The tree of one block's text, at offset 0."""
    if bad := _NOT_TEXT.search(text):
        return Block(0, (), (_not_text(text, bad.start()),))
    lines = text.split("\n")
    try:
        statements = parse_tokens(Layout(lines, _ROOTS[mode], indent))
    except Fault as fault:
        return Block(0, (), (_within(lines, fault.diagnostic),))
    if faults := check(statements, in_file=mode is Mode.FILE, in_fragment=mode is Mode.FRAGMENT):
        return Block(0, (), tuple(faults))
    return Block(0, statements, returns=any(map(always_returns, statements)))


def _within(lines: Sequence[str], fault: Diagnostic) -> Diagnostic:
    # A fence's columns count from its opening line, which overshoots on a line that is indented with fewer characters.
    line, column, end_line, end_column = fault.span
    span = Span(line, min(column, len(lines[line - 1])), end_line, min(end_column, len(lines[end_line - 1])))
    return Diagnostic(span, fault.message, fault.hint)


def _not_text(text: str, at: int) -> Diagnostic:
    line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at) - 1
    span = Span(line, column, line, column + 1)
    if text[at] == "\0":
        return Diagnostic(span, "the source holds a NUL character", "It may be UTF-16 or not text. Save it as UTF-8.")
    return Diagnostic(span, "the source holds bytes that are not UTF-8", "Save it as UTF-8.")
