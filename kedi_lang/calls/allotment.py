"""Shares out kept answers among the seats of one job or cell, so that no two of them get the same one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from kedi_lang.store.shelf import Kept, Seat, Shelf

# A question with fewer answers is looked up again if it comes again, which saves a table memory for each row.
ANSWERS_WORTH_REMEMBERING = 5


class _Shares(NamedTuple):
    by_seat: dict[tuple[str, int], Kept]
    spare: list[Kept]


def _is_outside_jobs(row: str) -> bool:
    return not row.partition("/")[0]


class Allotment:
    """Used on the background loop."""

    def __init__(self, has_row: Callable[[str], bool] = _is_outside_jobs) -> None:
        self._has_row = has_row
        self._shares: dict[Hashable, _Shares] = {}
        self._taken: set[tuple[str, str]] = set()

    async def answer_for(self, seat: Seat, shelves: Sequence[Shelf], *, may_borrow: bool = True) -> Kept | None:
        """The one that the seat had before, or else one that no seat here has a claim to."""
        key = pool_key(seat, shelves)
        if (shares := self._shares.get(key)) is None:
            answers: list[Kept] = []
            for shelf in shelves:
                answers += await shelf.answers(seat)
            if not answers:
                return None
            if len(answers) == 1 and answers[0].belongs_to(seat) and not self._taken:
                return answers[0]
            # Another seat may have got here during the wait.
            shares = self._shares.get(key) or self._share_out(seat, answers)
            if len(answers) >= ANSWERS_WORTH_REMEMBERING:
                self._shares[key] = shares
        if (own := shares.by_seat.get((seat.row, seat.sample))) is not None or not may_borrow:
            return own
        while shares.spare:
            if (taken := (seat.question_id, (spare := shares.spare.pop()).mark)) not in self._taken:
                self._taken.add(taken)
                return spare
        return None

    def lose(self, seat: Seat, shelves: Sequence[Shelf], kept: Kept) -> None:
        """Somebody else has taken `kept`, and may have taken more."""
        self._taken.add((seat.question_id, kept.mark))
        self._shares.pop(pool_key(seat, shelves), None)

    def _share_out(self, seat: Seat, answers: Iterable[Kept]) -> _Shares:
        """The oldest claim wins, so what is kept later never changes what an earlier job gets."""
        by_seat: dict[tuple[str, int], Kept] = {}
        given: set[str] = set()
        others: dict[str, Kept] = {}
        for kept in answers:
            if kept.mark in given or (seat.question_id, kept.mark) in self._taken:
                continue
            if self._has_row(kept.row) and by_seat.setdefault((kept.row, kept.sample), kept) is kept:
                given.add(kept.mark)
            else:
                others.setdefault(kept.mark, kept)
        return _Shares(by_seat, [kept for mark, kept in others.items() if mark not in given])


def pool_key(seat: Seat, shelves: Sequence[Shelf]) -> Hashable:
    return seat.question_id, seat.question.backend.name, seat.server.id, *shelves
