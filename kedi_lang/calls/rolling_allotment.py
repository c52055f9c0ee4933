"""Shares out kept answers in a job that does not hold its rows, and may not know those that are still to come."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from kedi_lang.calls.allotment import ANSWERS_WORTH_REMEMBERING, Allotment, pool_key
from kedi_lang.store.scratch import Scratch
from kedi_lang.store.shelf import Kept, Seat, Shelf

_TAKE = "INSERT INTO taken VALUES (?, ?) ON CONFLICT (answer) DO UPDATE SET seat = seat RETURNING seat"


class _Pool:
    def __init__(self, answers: Iterable[Kept]) -> None:
        self.by_seat: defaultdict[tuple[str, int], list[Kept]] = defaultdict(list)
        self.copies: defaultdict[str, list[Kept]] = defaultdict(list)
        for kept in answers:
            self.by_seat[kept.row, kept.sample].append(kept)
            self.copies[kept.mark].append(kept)
        self.unoffered = list(self.copies.values())


class RollingAllotment(Allotment):
    """A row that comes later may have a claim to any answer, so each one that is given is noted, on disk."""

    def __init__(self, has_row: Callable[[str], bool], *, remembers: bool) -> None:
        """`remembers` is for shelves that show every seat all of a question's answers."""
        super().__init__(has_row)
        self._remembers = remembers
        self._pools: dict[Hashable, _Pool] = {}
        self._given = Scratch("CREATE TABLE taken (answer TEXT PRIMARY KEY, seat TEXT) WITHOUT ROWID")

    async def answer_for(self, seat: Seat, shelves: Sequence[Shelf], *, may_borrow: bool = True) -> Kept | None:
        if (pool := self._pools.get(key := pool_key(seat, shelves))) is None:
            if not (answers := [kept for shelf in shelves for kept in await shelf.answers(seat)]):
                return None
            pool = self._pools.get(key) or _Pool(answers)
            if self._remembers and len(answers) >= ANSWERS_WORTH_REMEMBERING:
                self._pools[key] = pool
        for own in pool.by_seat.get((seat.row, seat.sample), ()):
            oldest_claim = next(kept for kept in pool.copies[own.mark] if kept is own or self._has_row(kept.row))
            if oldest_claim is own and self._take(seat, own):
                return own
        while may_borrow and pool.unoffered:
            copies = pool.unoffered.pop()
            if not any(self._has_row(kept.row) for kept in copies) and self._take(seat, copies[0]):
                return copies[0]
        return None

    def _take(self, seat: Seat, kept: Kept) -> bool:
        taker = f"{seat.row} {seat.sample}"
        return self._given.run(_TAKE, kept.mark + seat.question_id, taker) == [(taker,)]
