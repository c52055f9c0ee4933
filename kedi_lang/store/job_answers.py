"""The answer store as one job sees it."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

from kedi_lang.model.identity import form_of, portable_name
from kedi_lang.model.question import Question, Server
from kedi_lang.store import records
from kedi_lang.store.database import transaction
from kedi_lang.store.errors import StoreError
from kedi_lang.store.lookups import Lookups
from kedi_lang.store.pending import PendingLog
from kedi_lang.store.records import StoredAnswer
from kedi_lang.store.rulings import recipe_of
from kedi_lang.store.shelf import Kept, Seat
from kedi_lang.store.worker import IN_HAND, Gatherer, StoreWorker

_SECONDS_TO_COMMIT = 1.0
_IN_HAND = " This process keeps the answers in hand, so running again in it does not pay for them twice."


@dataclass(frozen=True, slots=True)
class JobFacts:
    procedure: str
    key: str
    """The same when the job is run again."""
    attempt: str
    """Different each time. The parts of a Dask job share it."""
    program: str
    """A digest of the code and values that make the rows' questions."""
    rows: int
    part: int | None = None


class _Address(NamedTuple):
    record: StoredAnswer
    copies: list[StoredAnswer]
    """All the records of the same paid answer, oldest first."""


class _Change(NamedTuple):
    written: list[StoredAnswer]
    """The seat's own record is last."""
    removed: list[int]
    logged_up_to: int | None = None
    is_awaited: bool = True


class JobAnswers:
    """A `Shelf`, used on the background loop. A seat gets an answer only once a killed process would not lose it."""

    def __init__(
        self,
        worker: StoreWorker,
        facts: JobFacts,
        earlier_passes: Counter[int],
        server_of: Callable[[Question], Server],
    ) -> None:
        self.worker, self.facts, self.earlier_passes, self.server_of = worker, facts, earlier_passes, server_of
        self.asked = array("q")
        """The hash of each question, for counting passes."""
        self.recipes: set[str] = set()
        """Of the answers that the job was given or paid for."""
        self.failure: StoreError | None = None
        """Why an answer could not be written. No call is paid for after it."""
        self.has_open_answers = False
        self.borrowed = 0
        """How many of the job's answers another row paid for."""
        self.skipped_tools: Counter[bool] = Counter()
        """The tool calls that were not made again, by whether their question can change things."""
        self._log: PendingLog | None = None
        self._wants_log = False
        self._openings: Gatherer[None, None] = Gatherer(worker, self._open_log)
        self._changes = Gatherer(worker, self._commit)
        self._lookups = Lookups(worker, facts.key, facts.attempt, facts.rows)

    def note(self, seat: Seat) -> None:
        """Called for each call of the job."""
        self.asked.append(_hash_of(seat))

    def note_skipped_tools(self, seat: Seat, kept: Kept) -> None:
        results = sum(turn["role"] == "tool" for turn in kept.content["tool_turns"])
        counted = sum(turn.role == "tool" for turn in seat.question.follow_up)
        self.skipped_tools[seat.question.changes_things] += max(0, results - counted)

    async def prepare_to_keep(self) -> None:
        """Raises unless an answer can be kept."""
        if self._log is None:
            self._wants_log = True
            await self._openings.ask(None)
        if self.failure is not None:
            raise StoreError(self.failure.message, hint=self.failure.hint)

    async def answers(self, seat: Seat) -> Sequence[Kept]:
        if not (found := await self._lookups.find(seat)):
            return ()
        server, pass_number = seat.server.id, self._pass_of(seat)
        if (
            len(found) == 1
            and (one := found[0]).server == server
            and one.pass_number == pass_number
            and one.part is None
        ):
            return [Kept(one.row, one.sample, one.mark, one.content, "store", _Address(one, [one]))]
        copies: defaultdict[str, list[StoredAnswer]] = defaultdict(list)
        answers = []
        for one in found:
            if one.pass_number == pass_number and one.server in (server, records.ANY_SERVER):
                copies[one.mark].append(one)
                answers.append(
                    Kept(one.row, one.sample, one.mark, one.content, "store", _Address(one, copies[one.mark]))
                )
        if self.facts.part is None:
            return answers
        taken = {mark for mark, same in copies.items() if any(map(self._is_another_parts, same))}
        return [kept for kept in answers if kept.mark not in taken]

    async def keep(self, seat: Seat, kept: Kept, replacing: Kept | None) -> Kept | None:
        """If the store fails, the seat still gets its answer, and the job stops."""
        if (address := _address_of(kept)) is not None:
            self.recipes.add(address.record.recipe)
            self.borrowed += address.copies[0].row != seat.row
            if address.record.state == "lasting" and self.facts.part is None and kept.belongs_to(seat):
                return kept
        own = self._record(seat, kept)
        self.recipes.add(own.recipe)
        self.has_open_answers |= own.state == "open"
        change = _on_payment(own, _address_of(replacing)) if address is None else _on_reuse(own, address)
        # A claim may be refused, and the record of a tool loop needs its id in order to be replaced.
        if "reply" in kept.content and (own.part is None or address is None):
            may_log = address is None and len(change.written) == 1
            logged = self._log.append(own, change.removed) if self._log and may_log else None
            if logged is not None or address is not None:
                self._changes.tell(_Change(change.written, change.removed, logged, False), _SECONDS_TO_COMMIT)
                return kept
        try:
            written = await self._changes.ask(change)
        except StoreError:
            return kept
        copies = {one.id: one for one in (*(address.copies if address else ()), *written)}
        return kept._replace(address=_Address(written[-1], list(copies.values()))) if written else None

    def forget(self, kept: Kept | None) -> None:
        if (address := _address_of(kept)) is not None:
            self._changes.tell(_Change([], [one.id for one in address.copies if one.id]), _SECONDS_TO_COMMIT)

    def is_from_this_attempt(self, kept: Kept) -> bool:
        """As when a part of a Dask job is computed again."""
        return (address := _address_of(kept)) is not None and address.record.attempt == self.facts.attempt

    def flush(self) -> None:
        """From any thread. Later lookups and tasks find what has arrived."""
        self._changes.send()

    def look_again(self) -> None:
        """Between two rounds of rows. The next finds all that is stored by now, also by another process."""
        self.flush()
        self._lookups = Lookups(self.worker, self.facts.key, self.facts.attempt, self.facts.rows)

    def close(self) -> None:
        """From any thread."""
        self.flush()
        if self._wants_log:
            self._openings.send()
            self.worker.post(self._close_log)
        self.worker.rest()

    def _open_log(self, waiting: list[None]) -> list[None]:
        self._log = self._log or self.worker.do(lambda _: PendingLog(self.worker.path))
        return waiting

    def _close_log(self) -> None:
        if (log := self._log) is not None:
            log.close()
            self._changes.drain()
            # One that stays is taken care of by a later job.
            with suppress(StoreError):
                if self.failure is None:
                    self.worker.do(log.delete)

    def _pass_of(self, seat: Seat) -> int:
        return self.earlier_passes[_hash_of(seat)] if self.earlier_passes else 0

    def _is_another_parts(self, record: StoredAnswer) -> bool:
        return record.attempt == self.facts.attempt and record.part != self.facts.part

    def _record(self, seat: Seat, kept: Kept) -> StoredAnswer:
        facts, is_lasting = self.facts, seat.server.is_steady and "tool_turns" not in kept.content
        return StoredAnswer(
            None,
            seat.question_id,
            seat.server.id,
            self._pass_of(seat),
            seat.row,
            seat.sample,
            kept.mark,
            kept.content,
            "lasting" if is_lasting else "open",
            portable_name(kept.content.get("backup") or seat.question.model_name),
            recipe_of(facts.program, seat.question) + form_of(seat.question_id)[:8] + seat.server.id[:4],
            facts.procedure,
            None if is_lasting else facts.key,
            facts.attempt,
            facts.part,
        )

    def _commit(self, changes: list[_Change]) -> list[list[StoredAnswer]]:
        try:
            return self.worker.do(lambda connection: self._apply(connection, changes))
        except StoreError as error:
            IN_HAND.extend(one._replace(id=None) for change in changes for one in change.written[-1:])
            self.failure = self.failure or StoreError(error.message, hint=f"{error.hint}{_IN_HAND}")
            raise

    def _apply(self, connection: Connection, changes: list[_Change]) -> list[list[StoredAnswer]]:
        """Gives what each change wrote, with its ids."""
        with transaction(connection):
            won = [change.written for change in changes]
            if self.facts.part is not None:
                claiming = [at for at, written in enumerate(won) if written]
                own = [won[at][-1] for at in claiming]
                for lost in records.claim(connection, own, self.facts.attempt, self.facts.part):
                    won[claiming[lost]] = []
            records.remove(connection, [removed for change in changes for removed in change.removed])
            # After a failure, the log still holds answers that the store lacks.
            if self._log and not self.failure and (logged := max(one.logged_up_to or 0 for one in changes)):
                self._log.note_committed(connection, logged)
            ids = iter(records.write(connection, [one for written in won for one in written]))
        if not any(change.is_awaited for change in changes):
            return won
        return [[StoredAnswer(next(ids), *one[1:]) for one in written] for written in won]


def _on_payment(own: StoredAnswer, replaced: _Address | None) -> _Change:
    """Another unfinished job that holds what is replaced gets the new answer, or it would run the tools again."""
    if replaced is None:
        return _Change([own], [])
    held = [one for one in replaced.copies if one.job not in (None, own.job)]
    renewed = [one._replace(mark=own.mark, content=own.content) for one in held]
    return _Change([*renewed, own], [one.id for one in replaced.copies if one.id and one not in held])


def _on_reuse(own: StoredAnswer, address: _Address) -> _Change:
    """A journal's answer gets its server. A record that another unfinished job holds is left to that job."""
    record = address.record
    if (record.row, record.sample) == (own.row, own.sample) and record.job in (None, own.job):
        return _Change([own._replace(id=record.id)], [])
    adopted = [] if record.server else [own._replace(id=record.id, row=record.row, sample=record.sample)]
    return _Change([*adopted, own], [])


def _hash_of(seat: Seat) -> int:
    return hash((seat.question_id, seat.server.id, seat.question.backend.name))


def _address_of(kept: Kept | None) -> _Address | None:
    return kept.address if kept is not None and isinstance(kept.address, _Address) else None
