"""The answer store's file: where it is, its tables and their migrations. docs/store.md gives the format."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kedi_lang.store.errors import StoreError
from kedi_lang.system.home import kedi_home

# "Kedi" in ASCII. It keeps Kedi from adding its tables to somebody else's database.
_APPLICATION_ID = 0x4B656469
_SECONDS_TO_WAIT = 60
_ELSEWHERE = "set KEDI_STORE to another file (a copy keeps the answers) or to off."

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE answers (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            question TEXT NOT NULL,
            server TEXT NOT NULL,
            pass INTEGER NOT NULL,
            row TEXT NOT NULL,
            sample INTEGER NOT NULL,
            mark TEXT NOT NULL,
            content TEXT NOT NULL,
            state TEXT NOT NULL,
            model TEXT NOT NULL,
            recipe TEXT NOT NULL,
            procedure TEXT NOT NULL,
            job TEXT,
            attempt TEXT NOT NULL,
            part INTEGER,
            saved_at INTEGER NOT NULL
        )""",
        "CREATE INDEX answers_by_question ON answers (question)",
        "CREATE INDEX open_answers ON answers (attempt) WHERE state = 'open'",
        """CREATE TABLE failed_rows (
            procedure TEXT, row TEXT, cause TEXT NOT NULL, saved_at INTEGER NOT NULL, PRIMARY KEY (procedure, row)
        ) WITHOUT ROWID""",
        """CREATE TABLE finished_parts (
            attempt TEXT, part INTEGER, saved_at INTEGER NOT NULL, PRIMARY KEY (attempt, part)
        ) WITHOUT ROWID""",
        """CREATE TABLE claims (
            attempt TEXT, answer TEXT, part INTEGER NOT NULL, saved_at INTEGER NOT NULL, PRIMARY KEY (attempt, answer)
        ) WITHOUT ROWID""",
        "CREATE TABLE pending_logs (name TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID",
    ),
    (
        """CREATE TABLE vectors (
            source TEXT NOT NULL,
            text TEXT NOT NULL,
            embedder TEXT NOT NULL,
            vector BLOB NOT NULL,
            saved_at INTEGER NOT NULL,
            PRIMARY KEY (source, text)
        )""",
    ),
    (
        """CREATE TABLE batches (
            id TEXT PRIMARY KEY,
            provider_id TEXT,
            clue TEXT NOT NULL,
            backend TEXT NOT NULL,
            model TEXT NOT NULL,
            server TEXT NOT NULL,
            size INTEGER NOT NULL,
            is_afresh INTEGER NOT NULL,
            last_answer INTEGER,
            saved_at INTEGER NOT NULL
        )""",
        """CREATE TABLE batch_items (
            batch TEXT NOT NULL,
            number INTEGER NOT NULL,
            request TEXT NOT NULL,
            question TEXT NOT NULL,
            row TEXT NOT NULL,
            sample INTEGER NOT NULL,
            body TEXT NOT NULL,
            reply TEXT,
            saved_at INTEGER NOT NULL,
            PRIMARY KEY (batch, number)
        )""",
        "CREATE INDEX batch_items_by_request ON batch_items (request)",
    ),
)
"""The statements that lead to version 1, 2 and so on. A released one never changes."""


def store_path() -> Path | None:
    """`None` if the store is off."""
    named = os.environ.get("KEDI_STORE", "").strip()
    # Another word for off or on still names a store that was made under it.
    word = named.lower() if named.lower() == "off" or not os.path.isfile(named) else None
    if word in ("off", "0", "false", "no", "none"):
        return None
    if word in ("", "on", "1", "true", "yes"):
        return kedi_home() / "answers.db"
    return Path(named).expanduser().absolute()


def connect(path: Path) -> sqlite3.Connection:
    """Creates or migrates the file. Raises unless it can be written, so that no call is paid for in vain."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    connection = sqlite3.connect(path, _SECONDS_TO_WAIT, isolation_level=None)
    try:
        # SQLite's default rollback journal stays: a write-ahead log does not work on a network file system.
        connection.execute("PRAGMA synchronous = NORMAL")
        with transaction(connection):
            _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    """Turns what SQLite and the system raise into an error that says what to do."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause, name = getattr(error, "strerror", None) or error, getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise _unusable(path, f"is damaged ({cause})", "Restore it or move it away") from None
        advice = "Wait for the process that holds it" if name == "SQLITE_BUSY" else "Make room, or fix the folder"
        raise _unusable(path, f"cannot be written ({cause})", advice) from None


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    (owner,), (version,) = (
        connection.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version")
    )
    if owner != _APPLICATION_ID and path.stat().st_size:
        raise _unusable(path, "is some other file", "Move it away")
    if version > len(MIGRATIONS):
        raise _unusable(path, f"has version {version}, and this Kedi reads {len(MIGRATIONS)}", "Upgrade kedi-kernel")
    for statements in MIGRATIONS[version:]:
        for statement in statements:
            connection.execute(statement)
    # Written each time, which is the only sure test of the folder and the disk.
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    if version == len(MIGRATIONS):
        connection.rollback()


def _unusable(path: Path, fault: str, advice: str) -> StoreError:
    message = f"the answer store {path} {fault}; KEDI_STORE can name another"
    return StoreError(message, hint=f"{advice}, or {_ELSEWHERE} Kedi has not deleted or replaced the file.")
