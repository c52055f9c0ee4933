"""Finds a file's prelude: the fence that only comments and imports come before."""

from __future__ import annotations

from kedi_lang.model.source import Source
from kedi_lang.syntax.lines import Kind
from kedi_lang.syntax.scanner import scan


def prelude_lines(source: Source) -> range:
    """Their numbers, with the backticks, or none. It scans only the top, and needs no tree."""
    for line in scan(source.lines):
        if line.kind not in (Kind.COMMENT, Kind.ITEM) and (line.kind, line.name) != (Kind.DIRECTIVE, "import"):
            return range(line.first, line.last + 1) if line.kind is Kind.FENCE else range(0)
    return range(0)
