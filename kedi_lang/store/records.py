"""Reads and writes the answer store's records.

Each function takes many at once, as one JSON value: SQLite gives up the GIL at every step, and a thread that asks for
it back from a busy event loop waits for milliseconds.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Literal, NamedTuple, TypeAlias

from kedi_lang.model.identity import Json
from kedi_lang.store.database import transaction

State: TypeAlias = Literal["lasting", "open", "spent"]
"""An answer that could have changed is `open` until a job that used it has finished, and then `spent`."""

ANY_SERVER = ""
"""That of a journal's answer, until a job has used it."""
FOUND_BY_CALL_ID = "by call id"
"""The attempt of a journal's answer whose prompt lost a key, so that only its line's id can find it."""


class StoredAnswer(NamedTuple):
    """A row of the table `answers`."""

    id: int | None
    question: str
    server: str
    pass_number: int
    row: str
    sample: int
    mark: str
    content: Json
    state: State
    model: str
    recipe: str
    procedure: str
    job: str | None
    attempt: str
    part: int | None


_COLUMNS = [name.removesuffix("_number") for name in StoredAnswer._fields]
USABLE = "(state != 'spent' OR job = :job OR attempt = :attempt)"
_READ = f"""
    SELECT json_group_array(json_array({", ".join(_COLUMNS).replace("content", "json(content)")})) FROM answers"""
_FIND = f"{_READ} WHERE question IN (SELECT value FROM json_each(:questions)) AND {USABLE}"
_WRITE = f"""
    INSERT OR REPLACE INTO answers ({", ".join(_COLUMNS)}, saved_at)
    SELECT {", ".join(f"json_extract(value, '$[{at}]')" for at in range(len(_COLUMNS)))}, ? FROM json_each(?)"""
as_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def find(connection: Connection, questions: Iterable[str], job: str, attempt: str) -> list[StoredAnswer]:
    """Those that the job may use, oldest first."""
    given = {"questions": as_json(list(questions)), "job": job, "attempt": attempt}
    ((found,),) = connection.execute(_FIND, given)
    return list(map(StoredAnswer._make, sorted(json.loads(found))))


def with_ids(connection: Connection, ids: Sequence[int]) -> list[StoredAnswer]:
    ((found,),) = connection.execute(f"{_READ} WHERE id IN (SELECT value FROM json_each(?))", (as_json(ids),))
    return list(map(StoredAnswer._make, json.loads(found)))


def questions_of_form(connection: Connection, form: str, most: int) -> list[str] | None:
    """`None` if there are more answers than `most`."""
    ((found,),) = connection.execute(
        """SELECT json_group_array(question) FROM (
        SELECT question FROM answers WHERE question BETWEEN ?1 AND ?1 || 'g' LIMIT ?2 + 1)""",
        (form, most),
    )
    return questions if len(questions := json.loads(found)) <= most else None


def questions_after(connection: Connection, answer_id: int, count: int) -> tuple[list[str], int | None]:
    """Those of the next `count` records, and the id of the last of them."""
    ((found, last),) = connection.execute(
        """SELECT json_group_array(question), max(id)
        FROM (SELECT question, id FROM answers WHERE id > ? ORDER BY id LIMIT ?)""",
        (answer_id, count),
    )
    return json.loads(found), last


def write(connection: Connection, answers: Sequence[StoredAnswer]) -> list[int]:
    """Gives their ids. One that has an id takes that record's place."""
    known, new = [one for one in answers if one.id is not None], [one for one in answers if one.id is None]
    last = 0
    for group in filter(None, (known, new)):
        last = connection.execute(_WRITE, (int(time.time()), as_json(group))).lastrowid or 0
    new_ids = iter(range(last - len(new) + 1, last + 1))
    return [one.id or next(new_ids) for one in answers]


def remove(connection: Connection, ids: Sequence[int]) -> None:
    if ids:
        connection.execute("DELETE FROM answers WHERE id IN (SELECT value FROM json_each(?))", (as_json(ids),))


def claim(connection: Connection, answers: Sequence[StoredAnswer], attempt: str, part: int) -> set[int]:
    """Take answers for one part of a job. Gives the positions of those that another part has."""
    given = attempt, as_json([one.question + one.mark for one in answers]), part
    connection.execute(
        """INSERT INTO claims SELECT ?1, value, ?3, ?4 FROM json_each(?2) WHERE true
        ON CONFLICT (attempt, answer) DO UPDATE SET saved_at = ?4 WHERE part = ?3""",
        (*given, int(time.time())),
    )
    ((lost,),) = connection.execute(
        """SELECT json_group_array(key) FROM json_each(?2) CROSS JOIN claims
        ON attempt = ?1 AND answer = value WHERE part != ?3""",
        given,
    )
    return set(json.loads(lost))


def has_answers_by_call_id(connection: Connection) -> bool:
    statement = "SELECT 1 FROM answers WHERE state = 'open' AND attempt = ? LIMIT 1"
    return bool(connection.execute(statement, (FOUND_BY_CALL_ID,)).fetchall())


def finish(connection: Connection, attempt: str, part: int | None, parts: int) -> None:
    """Spend what the attempt used. Another unfinished job that used an answer too can still resume from it."""
    with transaction(connection):
        if part is not None:
            connection.execute("REPLACE INTO finished_parts VALUES (?, ?, ?)", (attempt, part, int(time.time())))
            ((finished,),) = connection.execute("SELECT count(*) FROM finished_parts WHERE attempt = ?", (attempt,))
            if finished < parts:
                return
        connection.execute(
            """UPDATE answers INDEXED BY open_answers
            SET state = 'spent', job = CASE WHEN attempt = ?1 THEN NULL ELSE job END
            WHERE state = 'open'
            AND question || mark IN (SELECT question || mark FROM answers WHERE state = 'open' AND attempt = ?1)""",
            (attempt,),
        )


def answers_by_row(connection: Connection, recipes: Collection[str], job: str, *, is_rated: bool) -> Counter[str]:
    """How many first-pass answers that were made by one of `recipes` each row has. `is_rated`: with a confidence."""
    found = connection.execute(
        f"""SELECT DISTINCT row, question, sample FROM answers
        WHERE recipe IN (SELECT value FROM json_each(:recipes)) AND pass = 0 AND {USABLE}
        AND json_type(content, :member) IS NOT NULL""",
        {
            "recipes": as_json(list(recipes)),
            "job": job,
            "attempt": None,
            "member": "$.confidence" if is_rated else "$.reply",
        },
    )
    return Counter(row for row, _, _ in found)


def failed_rows(connection: Connection, procedure: str) -> dict[str, str]:
    """Each row whose latest try failed, with the name of its error."""
    return dict(connection.execute("SELECT row, cause FROM failed_rows WHERE procedure = ?", (procedure,)))


def note_failed_rows(connection: Connection, procedure: str, causes: Mapping[str, str], mended: Iterable[str]) -> None:
    with transaction(connection):
        connection.execute(
            "DELETE FROM failed_rows WHERE procedure = ? AND row IN (SELECT value FROM json_each(?))",
            (procedure, as_json(list(mended))),
        )
        connection.execute(
            "REPLACE INTO failed_rows SELECT ?, key, value, ? FROM json_each(?)",
            (procedure, int(time.time()), as_json(causes)),
        )
