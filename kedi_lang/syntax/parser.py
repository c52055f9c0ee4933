"""Parses Kedi source, one top-level block at a time."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, count
from operator import attrgetter, ne

from kedi_lang.model.errors import KediParseError
from kedi_lang.model.limits import MAX_SOURCE_BYTES
from kedi_lang.model.source import Diagnostic, Source, Span
from kedi_lang.model.watching import watched
from kedi_lang.syntax.blocks import Mode, block_ranges, parse_block, top_indent
from kedi_lang.syntax.cache import BlockCache
from kedi_lang.syntax.checks import repeated_spans, unreachable
from kedi_lang.syntax.indentation import stray_return
from kedi_lang.syntax.nodes import Block, Program
from kedi_lang.system.collector import collecting_seldom

__all__ = ["Document", "Mode", "clear_cache", "parse", "parse_or_raise"]

_CACHE = BlockCache()
_OFFSET = attrgetter("offset")
_START = Span(1, 0, 1, 0)
# The threshold grows with the source, so that a long one's tree is not walked again and again.
_OBJECTS_A_LINE = 5


def parse(source: Source, *, mode: Mode = Mode.FILE, use_cache: bool = True) -> Program:
    """The tree of `source`. It raises for no text: faults are in `Program.diagnostics`."""
    if _is_too_large(source.text):
        message = f"the source is larger than {MAX_SOURCE_BYTES // 1_000_000} MB, which is the limit"
        return Program(source, (), (Diagnostic(_START, message, "Keep data in a file and read it from Python."),))
    lines = source.lines
    indent = top_indent(lines, mode)
    ranges = list(block_ranges(lines, 0, indent))
    store = _CACHE.admits(len(source.text), len(ranges))
    blocks = []
    with collecting_seldom(_OBJECTS_A_LINE * len(lines)):
        for start, end in ranges:
            text = "\n".join(lines[start:end])
            block = _CACHE.block(text, mode, indent, store=store) if use_cache else parse_block(text, mode, indent)
            blocks.append(_moved(block, start))
    return _program(source, blocks, mode)


@watched("parse", lambda source, **_: source)
def parse_or_raise(source: Source, *, mode: Mode = Mode.FILE) -> Program:
    """The tree of `source`. Raises `KediParseError` if it has a fault."""
    program = parse(source, mode=mode)
    if program.diagnostics:
        raise KediParseError(source, program.diagnostics)
    return program


def clear_cache() -> None:
    """Forgets the tree of every block."""
    _CACHE.clear()


class Document:
    """A source that is being edited. An update scans and parses only the blocks around the lines that changed."""

    def __init__(self, source: Source, *, mode: Mode = Mode.FILE) -> None:
        self.mode = mode
        self.program = parse(source, mode=mode)

    def update(self, text: str) -> Program:
        """Takes the whole new text. The result equals that of `parse`."""
        source = replace(self.program.source, text=text)
        old, mode = self.program, self.mode
        indent = top_indent(old.source.lines, mode)
        if old.blocks and not _is_too_large(source.text) and top_indent(source.lines, mode) == indent:
            self.program = _program(source, self._blocks_after_edit(source.lines, indent), mode)
        else:
            self.program = parse(source, mode=mode)
        return self.program

    def _blocks_after_edit(self, lines: list[str], indent: int) -> list[Block]:
        old_lines, old = self.program.source.lines, self.program.blocks
        shortest = min(len(old_lines), len(lines))
        same_start = _common_length(old_lines, lines, shortest)
        same_end = min(_common_length(reversed(old_lines), reversed(lines), shortest), shortest - same_start)
        growth = len(lines) - len(old_lines)
        # A block's first line decides where the block above it ends, so scanning starts one block early.
        first = max(bisect_right(old, same_start, key=_OFFSET) - 2, 0)
        blocks = list(old[:first])
        for start, end in block_ranges(lines, old[first].offset, indent):
            text = "\n".join(lines[start:end])
            blocks.append(_moved(_CACHE.block(text, self.mode, indent, store=False), start))
            if len(lines) - same_end <= end < len(lines):
                rest = bisect_left(old, end - growth, key=_OFFSET)
                if 0 < rest < len(old) and old[rest].offset == end - growth:
                    return blocks + [_moved(block, growth) for block in old[rest:]]
        return blocks


def _common_length(first: Iterable[str], second: Iterable[str], otherwise: int) -> int:
    return next(compress(count(), map(ne, first, second)), otherwise)


def _is_too_large(text: str) -> bool:
    return len(text) > MAX_SOURCE_BYTES or len(text.encode(errors="replace")) > MAX_SOURCE_BYTES


def _moved(block: Block, lines: int) -> Block:
    return Block(block.offset + lines, block.statements, block.diagnostics, block.returns) if lines else block


def _program(source: Source, blocks: Sequence[Block], mode: Mode) -> Program:
    faults = [fault.shifted(block.offset) for block in blocks if block.diagnostics for fault in block.diagnostics]
    faults += _after_return(blocks)
    if mode is Mode.BODY or "evolve" in source.text:
        names, where = set[str](), "in this procedure" if mode is Mode.BODY else "at the top level"
        for block in blocks:
            faults += (fault.shifted(block.offset) for fault in repeated_spans(block.statements, names, where))
    if mode is Mode.MANIFEST and not faults:
        faults += _manifest_faults(blocks)
    return Program(source, tuple(blocks), tuple(sorted(faults, key=attrgetter("span"))))


def _after_return(blocks: Sequence[Block]) -> Iterator[Diagnostic]:
    returning = next(compress(count(), map(attrgetter("returns"), blocks)), len(blocks))
    for block in blocks[returning + 1 :]:
        if fault := unreachable(block.statements):
            last_two = [one for earlier in blocks[: returning + 1] for one in earlier.statements][-2:]
            if len(last_two) == 2 and (hint := stray_return(*last_two)):
                fault = Diagnostic(fault.span, fault.message, hint.replace("This =", "The = above"))
            yield fault.shifted(block.offset)
            return


def _manifest_faults(blocks: Sequence[Block]) -> Iterator[Diagnostic]:
    packages = [statement.span.shifted(block.offset) for block in blocks for statement in block.statements]
    if not packages:
        hint = "Write > package: name: above an indented line source: folder"
        yield Diagnostic(_START, "the manifest has no > package: block", hint)
    for span in packages[1:]:
        yield Diagnostic(span, "a manifest has only one > package: block", "Give each package a manifest of its own.")
