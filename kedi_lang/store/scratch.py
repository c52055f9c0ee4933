"""A private database for bookkeeping that would otherwise grow in memory with every row."""

from __future__ import annotations

import sqlite3
import threading
from typing import Any

from kedi_lang.store.errors import StoreError


class Scratch:
    """For any thread. SQLite unlinks the file as it makes it, so not even a killed process leaves it behind."""

    def __init__(self, *tables: str) -> None:
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        # One transaction without an end writes a page only when the cache is full.
        for statement in ("PRAGMA journal_mode = OFF", "BEGIN", *tables):
            self.run(statement)

    def __del__(self) -> None:
        # Not sooner, since a cancelled row may outlive its job.
        self._connection.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            hint = "Make room, or name another folder in TMPDIR."
            raise StoreError(f"a temporary file cannot be written ({error})", hint=hint) from None
