"""Where a job puts each answer at once, so that the answer survives a killed process until it is committed.

A commit takes milliseconds, and rows that waited for theirs would move in lockstep. SQLite's own write-ahead log would
do, but it does not work on a network file system.
"""

from __future__ import annotations

import glob
import json
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

from kedi_lang.store import records
from kedi_lang.store.database import transaction

# The number is that of the store's version whose records the lines hold.
_INFIX = "-pending1-"
# A log that has been still for so long is taken to be a dead process's.
_SECONDS_STILL = 3600


class PendingLog:
    """One job's. Each line is a record, and the ids of the records that it replaces."""

    def __init__(self, store: Path) -> None:
        self.path, self._size = Path(f"{store}{_INFIX}{uuid.uuid4().hex[:16]}"), 0
        self._file = open(self.path, "xb", 0, opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115

    def append(self, answer: records.StoredAnswer, removed: list[int]) -> int | None:
        """Gives the log's new size, or `None` if the answer is not safe here."""
        line = records.as_json([answer, removed]).encode() + b"\n"
        with suppress(OSError, ValueError):
            if self._file.write(line) == len(line):
                self._size += len(line)
                return self._size
        self.close()
        return None

    def note_committed(self, connection: Connection, size: int) -> None:
        _note_committed(connection, self.path, size)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def delete(self, connection: Connection) -> None:
        self.close()
        _delete(connection, self.path)


def recover(connection: Connection, store: Path, seconds_still: float = _SECONDS_STILL) -> None:
    """Commits what any log holds beyond its last commit. If its job is alive, a record may so be written twice."""
    for path in store.parent.glob(f"{glob.escape(store.name)}{_INFIX}*"):
        with suppress(FileNotFoundError):
            with transaction(connection), path.open("rb") as file:
                known = connection.execute("SELECT size FROM pending_logs WHERE name = ?", (path.name,)).fetchone()
                size, written, removed = file.seek(known[0] if known else 0), [], []
                # A line that is unfinished or damaged was never given to a row.
                with suppress(ValueError, TypeError):
                    while (line := file.readline()).endswith(b"\n"):
                        answer, replaced = json.loads(line)
                        written.append(records.StoredAnswer._make(answer))
                        removed += replaced
                        size += len(line)
                if written:
                    records.remove(connection, removed)
                    records.write(connection, written)
                    _note_committed(connection, path, size)
            if time.time() - path.stat().st_mtime >= seconds_still:
                _delete(connection, path)


def _note_committed(connection: Connection, log: Path, size: int) -> None:
    connection.execute(
        "INSERT INTO pending_logs VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET size = max(size, ?2)",
        (log.name, size),
    )


def _delete(connection: Connection, log: Path) -> None:
    # Windows refuses while a job has it open.
    with suppress(PermissionError):
        log.unlink(missing_ok=True)
        connection.execute("DELETE FROM pending_logs WHERE name = ?", (log.name,))
