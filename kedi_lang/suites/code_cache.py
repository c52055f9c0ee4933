"""`program.cache.kedi`: generated procedures, each between two marker comments."""

from __future__ import annotations

import re
from pathlib import Path

from kedi_lang.model.errors import KediParseError
from kedi_lang.model.source import Diagnostic, Source, Span
from kedi_lang.syntax.source_files import read_source
from kedi_lang.system.atomic import replace_text

_MARKER = re.compile(r"# kedi:auto (begin|end) (\S+)\s*")
_HINT = "Mend or delete the block; the file has not been changed."


class CodeCache:
    def __init__(self, program: Path) -> None:
        self.path = program.with_suffix(".cache.kedi")
        self._source = read_source(self.path, self.path.name) if self.path.exists() else Source("", self.path.name)
        self._blocks = _blocks_of(self._source)

    def block(self, name: str) -> Source | None:
        """With its lines where they are in the file."""
        if (lines := self._blocks.get(name)) is None:
            return None
        return Source("\n" * lines.start + "\n".join(self._source.lines[lines]), self._source.name, self.path)

    def replace(self, name: str, code: str | None) -> None:
        """`None` removes the block, and the file with its last one."""
        lines = list(self._source.lines)
        block = [] if code is None else [f"# kedi:auto begin {name}", code.rstrip("\n"), f"# kedi:auto end {name}"]
        lines[self._blocks.get(name, slice(len(lines), None))] = block
        if text := "\n".join(lines).strip("\n"):
            replace_text(self.path, text + "\n")
        else:
            self.path.unlink(missing_ok=True)


def _blocks_of(source: Source) -> dict[str, slice]:
    blocks: dict[str, slice] = {}
    opened: tuple[str, int] | None = None
    for index, line in enumerate(source.lines):
        if marker := _MARKER.fullmatch(line):
            if marker[1] == "begin" and opened is None and marker[2] not in blocks:
                opened = marker[2], index
            elif marker[1] == "end" and opened is not None and opened[0] == marker[2]:
                blocks[marker[2]], opened = slice(opened[1], index + 1), None
            else:
                raise _damaged(source, index, "this marker is out of place")
    if opened is not None:
        raise _damaged(source, opened[1], "this block has no end marker")
    return blocks


def _damaged(source: Source, index: int, message: str) -> KediParseError:
    return KediParseError(source, [Diagnostic(Span(index + 1, 0, index + 1, len(source.lines[index])), message, _HINT)])
