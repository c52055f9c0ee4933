"""The answer store's cache of the vectors of texts."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from sqlite3 import Connection

from kedi_lang.model.identity import digest
from kedi_lang.store.database import transaction

_KEY_DIGITS = 32


def read(connection: Connection, source: str, texts: Iterable[str]) -> dict[str, bytes]:
    """Those that it has. `source` tells apart the weights or servers behind an embedder's name."""
    query = "SELECT vector FROM vectors WHERE source = ? AND text = ?"
    with transaction(connection):
        found = {text: connection.execute(query, (source, digest(text, _KEY_DIGITS))).fetchone() for text in texts}
    return {text: row[0] for text, row in found.items() if row}


def write(connection: Connection, source: str, embedder: str, vectors: Mapping[str, bytes]) -> None:
    now = int(time.time())
    rows = [(source, digest(text, _KEY_DIGITS), embedder, vector, now) for text, vector in vectors.items()]
    with transaction(connection):
        connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?)", rows)


def forget(connection: Connection, source: str) -> None:
    connection.execute("DELETE FROM vectors WHERE source = ?", (source,))
