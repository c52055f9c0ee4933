"""Reads and writes the store's notes of the batches at a provider, and the replies that no row has taken yet."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple, TypeAlias

from kedi_lang.store.database import transaction
from kedi_lang.store.records import as_json

Place: TypeAlias = tuple[str, int]
"""An item's batch, and its number there."""


class StoredBatch(NamedTuple):
    id: str
    provider_id: str | None
    """Unset from just before the submission until its reply."""
    clue: str
    """Finds the batch if that reply never comes."""
    backend: str
    model: str
    server: str
    size: int
    is_afresh: bool
    last_answer: int | None = None
    """Once the replies are collected, the store's newest answer at that time."""


class Item(NamedTuple):
    batch: str
    number: int
    request: str
    """A digest of what one turn of a call asks, and of whom."""
    question: str
    row: str
    sample: int
    body: str
    """A digest of the bytes that were sent."""

    @property
    def place(self) -> Place:
        return self.batch, self.number


_ITEM = ", ".join(f"item.{name}" for name in Item._fields)
# Given `(batch, number) IN (...)`, SQLite would search by the batch alone, and go through all its items.
_AT_PLACES = """rowid IN (
    SELECT item.rowid FROM json_each(?) CROSS JOIN batch_items AS item
    ON item.batch = json_extract(value, '$[0]') AND item.number = json_extract(value, '$[1]'))"""
# Worked out and not noted, so that no kill can come between an answer and the note.
_IS_TAKEN = """EXISTS (
    SELECT 1 FROM answers WHERE question = item.question AND row = item.row AND sample = item.sample
    AND server = batch.server AND id > batch.last_answer)"""


def add(connection: Connection, batch: StoredBatch, items: Sequence[Item]) -> None:
    now, members = int(time.time()), ", ".join(f"json_extract(value, '$[{at}]')" for at in range(len(Item._fields)))
    with transaction(connection):
        connection.execute(f"INSERT INTO batches VALUES ({'?, ' * len(batch)}?)", (*batch, now))
        connection.execute(
            f"INSERT INTO batch_items SELECT {members}, NULL, ? FROM json_each(?)", (now, as_json(items))
        )


def all_batches(connection: Connection) -> dict[str, StoredBatch]:
    found = connection.execute(f"SELECT {', '.join(StoredBatch._fields)} FROM batches ORDER BY rowid")
    return {batch.id: batch for batch in map(StoredBatch._make, found)}


def note_provider_id(connection: Connection, batch: str, provider_id: str) -> None:
    connection.execute("UPDATE batches SET provider_id = ? WHERE id = ?", (provider_id, batch))


def forget(connection: Connection, batch: str) -> None:
    with transaction(connection):
        connection.execute("DELETE FROM batch_items WHERE batch = ?", (batch,))
        connection.execute("DELETE FROM batches WHERE id = ?", (batch,))


def untaken_items(connection: Connection, requests: Iterable[str], *, is_afresh: bool) -> list[Item]:
    """A job that asks afresh reads no stored answer, so it resumes from the replies that it has taken before."""
    ((found,),) = connection.execute(
        f"""SELECT json_group_array(json_array({_ITEM}))
        FROM batch_items AS item JOIN batches AS batch ON batch.id = item.batch
        WHERE request IN (SELECT value FROM json_each(?)) AND (? AND batch.is_afresh OR NOT {_IS_TAKEN})""",
        (as_json(list(requests)), is_afresh),
    )
    return list(map(Item._make, json.loads(found)))


def hand_over(connection: Connection, items: Sequence[Item]) -> None:
    """Note the row and sample that each of them now belongs to."""
    with transaction(connection):
        connection.executemany(
            "UPDATE batch_items SET row = ?, sample = ? WHERE batch = ? AND number = ?",
            ((item.row, item.sample, *item.place) for item in items),
        )


def keep_replies(connection: Connection, batch: str, replies: Sequence[tuple[int, str]]) -> None:
    # Joined to `json_each`, SQLite would read all the replies once for each item of the batch.
    with transaction(connection):
        connection.executemany(
            "UPDATE batch_items SET reply = ? WHERE batch = ? AND number = ?",
            ((reply, batch, number) for number, reply in replies),
        )


def note_collected(connection: Connection, batch: str) -> None:
    """Failures are not kept, so a later job asks those items again."""
    with transaction(connection):
        connection.execute("DELETE FROM batch_items WHERE batch = ? AND reply IS NULL", (batch,))
        connection.execute(
            """UPDATE batches SET last_answer = (SELECT coalesce(max(id), 0) FROM answers)
            WHERE id = ? AND last_answer IS NULL""",
            (batch,),
        )


def replies_at(connection: Connection, places: Sequence[Place]) -> list[str | None]:
    ((found,),) = connection.execute(
        f"SELECT json_group_array(json_array(batch, number, reply)) FROM batch_items WHERE {_AT_PLACES}",
        (as_json(places),),
    )
    replies = {(batch, number): reply for batch, number, reply in json.loads(found)}
    return list(map(replies.get, places))


def discard(connection: Connection, places: Sequence[Place]) -> None:
    """Removes these items, and the batches that are left with none."""
    with transaction(connection):
        connection.execute(f"DELETE FROM batch_items WHERE {_AT_PLACES}", (as_json(places),))
        connection.execute("DELETE FROM batches WHERE NOT EXISTS (SELECT 1 FROM batch_items WHERE batch = batches.id)")
