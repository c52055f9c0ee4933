"""The answer store for a job that may have any number of rows, and so remembers nothing about each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from sqlite3 import Connection

from kedi_lang.model.question import Question, Server
from kedi_lang.store import records
from kedi_lang.store.job_answers import JobAnswers, JobFacts
from kedi_lang.store.lookups import Lookups
from kedi_lang.store.records import StoredAnswer
from kedi_lang.store.shelf import Seat
from kedi_lang.store.worker import Gatherer, StoreWorker

_ROWS_IN_VIEW = 1000
_MOST_READ_AT_ONCE = 4
_CROWD = StoredAnswer._make([None] * len(StoredAnswer._fields))
"""Stands for the answers to a question that has more."""

_CROWDED = """SELECT value FROM json_each(?)
    WHERE (SELECT 1 FROM answers WHERE question = value LIMIT 1 OFFSET ?)"""
_TABLES = (
    "CREATE TEMP TABLE IF NOT EXISTS crowds (name TEXT PRIMARY KEY, lent_up_to TEXT) WITHOUT ROWID",
    "CREATE TEMP TABLE IF NOT EXISTS members (crowd, mark, id, row, PRIMARY KEY (crowd, mark, id)) WITHOUT ROWID",
    "CREATE INDEX IF NOT EXISTS temp.members_by_row ON members (crowd, row)",
)
_GATHER = f"""INSERT INTO members SELECT :crowd, mark, id, row FROM answers
    WHERE question = :question AND server IN (:server, '{records.ANY_SERVER}') AND pass = 0 AND {records.USABLE}"""
_OWN = "SELECT mark FROM members INDEXED BY members_by_row WHERE crowd = :crowd AND row = :row"
_SPARE = """SELECT mark FROM members WHERE crowd = :crowd AND mark > (SELECT lent_up_to FROM crowds WHERE name = :crowd)
    GROUP BY mark HAVING NOT max(has_row(row)) ORDER BY mark LIMIT 1"""
_COPIES = "SELECT id FROM members WHERE crowd = ? AND mark = ?"
_AFTER_EVERY_MARK = "~"


class RollingAnswers(JobAnswers):
    """It starts no passes. Of a question's many answers, a seat is shown its row's own, or else one that is spare."""

    def __init__(
        self,
        worker: StoreWorker,
        facts: JobFacts,
        server_of: Callable[[Question], Server],
        has_row: Callable[[str], bool],
    ) -> None:
        super().__init__(worker, facts, Counter(), server_of)
        self._lookups = _SeatLookups(worker, facts, has_row)

    def note(self, seat: Seat) -> None:
        pass


class _SeatLookups(Lookups):
    """The store has no index by row, so a crowd of answers gets a temporary one when it is first met."""

    def __init__(self, worker: StoreWorker, facts: JobFacts, has_row: Callable[[str], bool]) -> None:
        super().__init__(worker, facts.key, facts.attempt, _ROWS_IN_VIEW)
        self._has_row, self._indexed_in = has_row, list[Connection]()
        self._picks: Gatherer[Seat, list[StoredAnswer]] = Gatherer(
            worker, lambda seats: worker.do(partial(self._pick, seats))
        )

    async def find(self, seat: Seat) -> Sequence[StoredAnswer]:
        found = await super().find(seat)
        return [*await self._picks.ask(seat), *found[1:]] if found and found[0] is _CROWD else found

    def _found(self, questions: list[str]) -> dict[str, list[StoredAnswer]]:
        given = records.as_json(questions), _MOST_READ_AT_ONCE
        crowded = {one: [_CROWD] for (one,) in self._worker.do(lambda store: store.execute(_CROWDED, given).fetchall())}
        return super()._found([one for one in questions if one not in crowded]) | crowded

    def _pick(self, seats: list[Seat], store: Connection) -> list[list[StoredAnswer]]:
        if store not in self._indexed_in:
            self._indexed_in = [store]
            store.create_function("has_row", 1, self._has_row)
            for statement in _TABLES:
                store.execute(statement)
        chosen = [self._ids_for(seat, store) for seat in seats]
        found = {one.id: one for one in records.with_ids(store, [one for ids in chosen for one in ids])}
        return [[found[one] for one in sorted(ids) if one in found] for ids in chosen]

    def _ids_for(self, seat: Seat, store: Connection) -> set[int]:
        crowd = f"{seat.question_id} {seat.server.id}"
        given = {"crowd": crowd, "row": seat.row, "question": seat.question_id, "server": seat.server.id}
        if store.execute("INSERT OR IGNORE INTO crowds VALUES (?, '')", (crowd,)).rowcount:
            store.execute(_GATHER, given | {"job": self._job, "attempt": self._attempt})
        marks = [mark for (mark,) in store.execute(_OWN, given)]
        if len(marks) <= seat.sample:
            marks += (spare := [mark for (mark,) in store.execute(_SPARE, given)])
            lent_up_to = spare[0] if spare else _AFTER_EVERY_MARK
            store.execute("UPDATE crowds SET lent_up_to = ? WHERE name = ?", (lent_up_to, crowd))
        return {one for mark in marks for (one,) in store.execute(_COPIES, (crowd, mark))}
