"""An artifact's content, in memory or in a file. It is held in blocks, so that a read costs only what it returns."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from kedi_lang.model.artifact_errors import (
    ArtifactNotFoundError,
    ArtifactQuotaExceededError,
    ArtifactSerializationError,
)

_BLOCK_CHARS = 65_536
_BINARY_BLOCK_BYTES = _BLOCK_CHARS // 4 * 3


class Body:
    """Bytes read as Base64. A file lasts as long as this object, so a read in progress outlasts a release."""

    def __init__(self, pieces: Iterable[str], *, is_binary: bool, folder: Path | None, most_bytes: int) -> None:
        """The pieces of a binary body are Latin-1."""
        self._is_binary, self._ends = is_binary, [0]
        self._held: bytes | Path = b""
        self.chars, self.lines, self.digest = 0, 0, ""
        if folder is None:
            self._write(buffer := io.BytesIO(), pieces, most_bytes)
            self._held = buffer.getvalue()
            return
        try:
            self._held = self._write_file(folder, pieces, most_bytes)
        except OSError as error:
            message = f"cannot write an artifact in {folder}: {error.strerror}"
            raise ArtifactSerializationError(message, hint="Make room, or give > artifacts: another path.") from None
        weakref.finalize(self, _remove, self._held, os.getpid())

    @property
    def size(self) -> int:
        return self._ends[-1]

    def text(self, start: int = 0, end: int | None = None) -> str:
        end = self.chars if end is None else min(end, self.chars)
        first = start // _BLOCK_CHARS
        blocks = map(self._block, range(first, -(-end // _BLOCK_CHARS)))
        return "".join(blocks)[start - first * _BLOCK_CHARS : end - first * _BLOCK_CHARS]

    def blocks(self) -> Iterator[str]:
        return map(self._block, range(len(self._ends) - 1))

    def _block(self, number: int) -> str:
        start, end = self._ends[number : number + 2]
        raw = self._held[start:end] if isinstance(self._held, bytes) else _part_of(self._held, start, end)
        return base64.b64encode(raw).decode() if self._is_binary else raw.decode(errors="replace")

    def _write_file(self, folder: Path, pieces: Iterable[str], most_bytes: int) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".part", "", folder)
        try:
            with open(descriptor, "wb") as file:
                self._write(file, pieces, most_bytes)
            return Path(name).replace(Path(name).with_suffix(".artifact"))
        finally:
            Path(name).unlink(missing_ok=True)

    def _write(self, file: IO[bytes], pieces: Iterable[str], most_bytes: int) -> None:
        digest = hashlib.sha256()
        for block in _in_blocks(pieces, _BINARY_BLOCK_BYTES if self._is_binary else _BLOCK_CHARS):
            raw = block.encode("latin-1" if self._is_binary else "utf-8", errors="replace")
            if self.size + len(raw) > most_bytes:
                message = f"a tool's result is larger than session_quota, which is {most_bytes:,} bytes"
                raise ArtifactQuotaExceededError(message, hint="Raise it under > artifacts:, or return less.")
            file.write(raw)
            digest.update(raw)
            self._ends.append(self.size + len(raw))
            self.chars += -(-len(raw) // 3) * 4 if self._is_binary else len(block)
            self.lines += block.count("\n")
        self.lines += bool(self.size) and not block.endswith("\n")
        self.digest = digest.hexdigest()


def _in_blocks(pieces: Iterable[str], length: int) -> Iterator[str]:
    waiting: list[str] = []
    count = 0
    for piece in pieces:
        waiting.append(piece)
        if (count := count + len(piece)) >= length:
            text, count = "".join(waiting), count % length
            yield from (text[at : at + length] for at in range(0, len(text) - count, length))
            waiting = [text[len(text) - count :]]
    if count:
        yield "".join(waiting)


def _part_of(path: Path, start: int, end: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        file.seek(start)
        if len(raw := file.read(end - start)) == end - start:
            return raw
    raise ArtifactNotFoundError("the artifact's file was removed or cut short; call its tool again")


def _remove(path: Path, owner: int) -> None:
    # A forked child has a copy of the object, but the file is its parent's.
    if os.getpid() == owner:
        with suppress(OSError):
            path.unlink()
