"""A cassette's file: an append-only log that several processes may share, and an index into it."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kedi_lang.model.identity import Json
from kedi_lang.store.errors import CassetteError
from kedi_lang.store.lines import UnreadableLine, decode, encode, gist, is_torn
from kedi_lang.system.open_files import MAY_STAY_OPEN, keep_others_out, let_others_in

_log = logging.getLogger("kedi")

_unwritten: dict[str, Json] = {}
"""Answers that no file would take. Any cassette of this process finds them, so another path rescues them too."""


class CassetteFile:
    """Opened on first use, and read again whenever somebody else has changed it."""

    def __init__(self, path: Path) -> None:
        self.path, self.title = Path(path), f"the cassette {path}"
        self._location, self._lock = str(self.path), threading.RLock()
        self._writer: BinaryIO | None = None
        self._writer_inode = 0
        self._forget()

    def _forget(self) -> None:
        self.models: set[str] = set()
        self._offsets: dict[str, int] = {}
        self._by_gist: dict[int, list[str]] = {}
        self._lines = self._end = 0
        """How much of the file the index covers. A torn line may lie beyond."""
        self._tail = b""
        self._seen: tuple[int, int, int] | None = None

    def unread_bytes(self) -> int:
        """About how much the next use will have to index."""
        try:
            status = os.stat(self._location)
        except OSError:
            return 0
        if (seen := self._seen) == _fingerprint(status):
            return 0
        return status.st_size - (seen[1] if seen and seen[0] == status.st_ino and seen[1] < status.st_size else 0)

    def index(self) -> None:
        with self._lock, self._reporting("read"):
            self._catch_up()

    def ids_like(self, description: Json) -> list[str]:
        """Of the lines that ask the same, through any backend. May give too many."""
        return list(self._by_gist.get(gist(description), ()))

    def offset_of(self, call_id: str) -> int | None:
        return self._offsets.get(call_id)

    def find(self, call_id: str) -> Json | None:
        with self._lock, self._reporting("read"):
            if call_id in _unwritten:
                self.append(entry := _unwritten[call_id])
                return entry
            self._catch_up()
            if call_id not in self._offsets:
                return None
            if (found := self._indexed(call_id)) is not None:
                return found
            # Earlier lines were moved, and the file was taken for one that had only grown.
            self._forget()
            self._catch_up()
            return self._indexed(call_id) if call_id in self._offsets else None

    def entries(self) -> Iterator[Json]:
        """Every whole line, oldest first."""
        with self._lock, self._reporting("read"):
            self._catch_up()
            count = self._lines
        if count:
            with self._reporting("read"), self.path.open("rb") as file:
                yield from filter(None, map(self._decoded, range(1, count + 1), file))

    def prepare_to_record(self) -> None:
        """Find out before a call is paid for whether its answer can be kept."""
        if self._writer is None:
            with self._lock, self._reporting("written"):
                self._open_writer()
                if not MAY_STAY_OPEN:
                    self.close()

    def append(self, entry: Json) -> None:
        if "reply" in entry:
            _unwritten[entry["id"]] = entry
        try:
            self._append(entry)
        except OSError as error:
            raise self._failure(error, "written", entry) from None
        finally:
            if not MAY_STAY_OPEN:
                self.close()
        _unwritten.pop(entry["id"], None)

    def close(self) -> None:
        with self._lock:
            if self._writer is not None:
                self._writer.close()
                self._writer = None

    def _append(self, entry: Json) -> None:
        with self._lock:
            while True:
                writer = self._writer or self._open_writer()
                try:
                    keep_others_out(writer)
                    self._catch_up(is_locked=True)
                    if self._seen is not None and self._seen[0] == self._writer_inode:
                        return self._write(writer, entry)
                finally:
                    let_others_in(writer)
                # The file was deleted or replaced while it was open here.
                self.close()

    def _open_writer(self) -> BinaryIO:
        if self._writer is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = open(self.path, "ab", 0)  # noqa: SIM115
            self._writer_inode = os.fstat(self._writer.fileno()).st_ino
        return self._writer

    def _write(self, writer: BinaryIO, entry: Json) -> None:
        if self._seen is not None and self._seen[1] > self._end:
            writer.truncate(self._end)
        start = b"" if self._tail.endswith(b"\n") or not self._end else b"\n"
        line = encode(entry)
        try:
            rest = start + line
            while rest:
                rest = rest[writer.write(rest) :]
        except OSError:
            with suppress(OSError):
                writer.truncate(self._end)
            raise
        self._end += len(start)
        self._index(entry, line)
        self._seen = _fingerprint(os.fstat(writer.fileno()))

    def _catch_up(self, *, is_locked: bool = False) -> None:
        try:
            if _fingerprint(os.stat(self._location)) == self._seen:
                return
        except FileNotFoundError:
            return self._forget()
        with self.path.open("rb") as file, ExitStack() as held:
            if not is_locked:
                held.callback(let_others_in, file)
                # Or a line that is being written would be taken for a torn one.
                keep_others_out(file)
            status = os.fstat(file.fileno())
            file.seek(self._end - len(self._tail))
            has_grown = self._seen is not None and self._seen[0] == status.st_ino and status.st_size > self._seen[1]
            if not (has_grown and self._tail.endswith(b"\n") and file.read(len(self._tail)) == self._tail):
                self._forget()
            file.seek(self._end)
            self._read_on(file, status.st_size)
            self._seen = _fingerprint(status)
        return None

    def _read_on(self, file: BinaryIO, size: int) -> None:
        while self._end < size and (line := file.readline(size - self._end)):
            if self._end + len(line) == size and is_torn(line):
                _log.warning("Line %d of %s was cut short, and is dropped", self._lines + 1, self.title)
                return
            self._index(self._decoded(self._lines + 1, line), line)

    def _decoded(self, number: int, line: bytes) -> Json | None:
        try:
            return decode(line)
        except UnreadableLine as error:
            raise CassetteError(f"line {number} of {self.title} {error.fault}", hint=error.hint) from None

    def _indexed(self, call_id: str) -> Json | None:
        """`None` if the call is no longer where the index has it."""
        with self.path.open("rb") as file, suppress(UnreadableLine):
            file.seek(self._offsets[call_id])
            if (entry := decode(file.readline())) and entry["id"] == call_id:
                return entry
        return None

    def _index(self, entry: Json | None, line: bytes) -> None:
        if entry is not None and entry["id"] not in self._offsets:
            self._by_gist.setdefault(gist(entry["request"]), []).append(entry["id"])
        # A failure never hides an answer that was paid for.
        if entry is not None and ("reply" in entry or entry["id"] not in self._offsets):
            self._offsets[entry["id"]] = self._end
            if "choice" not in entry["request"]:
                self.models.add(entry["request"]["model"])
        self._lines, self._end, self._tail = self._lines + 1, self._end + len(line), line

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(error, action) from None

    def _failure(self, error: OSError, action: str, entry: Json | None = None) -> CassetteError:
        message = f"{self.title} cannot be {action}: {error.strerror}"
        hint = "Make room or fix the path, or name another cassette."
        if entry is not None and "reply" in entry:
            message += f". The reply was {entry['reply'][:500]!r}"
            hint += " This process keeps the answers in hand, so running again does not pay for them twice."
        return CassetteError(message, hint=hint)


def _fingerprint(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
