"""Finds a job's stored answers, mostly without waiting for the store's thread."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

from kedi_lang.model.identity import call_id, described, form_of
from kedi_lang.store import records
from kedi_lang.store.records import StoredAnswer
from kedi_lang.store.shelf import Seat
from kedi_lang.store.worker import Gatherer, StoreWorker

# Listing a question costs about a twentieth of looking one up.
_LISTED_A_ROW, _LISTED_ANYWAY = 10, 1000
_MOST_FORMS = 16
_READ_AHEAD = 1000


class Lookups:
    """Each form's questions are listed once, which settles the misses, and hits are read ahead in their old order."""

    def __init__(self, worker: StoreWorker, job: str, attempt: str, rows: int) -> None:
        self._worker, self._job, self._attempt = worker, job, attempt
        self._most_listed = _LISTED_ANYWAY + _LISTED_A_ROW * rows
        self._listed: dict[str, array[int] | None] = {}
        """Sorted hashes, or `None` for a form that has too many."""
        self._ahead: dict[str, list[StoredAnswer]] = {}
        self._read_ahead, self._read_up_to = min(rows, _READ_AHEAD), 0
        self._has_answers_by_call_id = False
        self._listings, self._searches = Gatherer(worker, self._list), Gatherer(worker, self._search)

    async def find(self, seat: Seat) -> Sequence[StoredAnswer]:
        """Of every server and pass."""
        # An earlier job within the row, or a tool that outlived an interrupt, may have stored it since.
        may_be_new = "/" in seat.row or seat.question.tools
        if (found := self._ahead.pop(seat.question_id, None)) is None or may_be_new:
            if (form := form_of(seat.question_id)) not in self._listed and len(self._listed) < _MOST_FORMS:
                await self._listings.ask(form)
            may_be_stored = may_be_new or _may_hold(self._listed.get(form), seat.question_id)
            found = await self._searches.ask(seat.question_id) if may_be_stored else []
        if self._has_answers_by_call_id:
            return found + await self._searches.ask(call_id(described(seat.question), seat.row, seat.sample))
        return found

    def _list(self, forms: list[str]) -> list[str]:
        self._has_answers_by_call_id = self._worker.do(records.has_answers_by_call_id)
        for form in set(forms).difference(self._listed):
            questions = self._worker.do(partial(records.questions_of_form, form=form, most=self._most_listed))
            self._listed[form] = None if questions is None else array("q", sorted(map(hash, questions)))
        return forms

    def _search(self, questions: list[str]) -> list[list[StoredAnswer]]:
        found = self._found(questions)
        # If much of what was read ahead is still unused, the rows come in another order.
        if len(self._ahead) < self._read_ahead // 2 and (ids := [one[0].id or 0 for one in found.values() if one]):
            start = max(self._read_up_to, min(ids))
            later, last = self._worker.do(partial(records.questions_after, answer_id=start, count=self._read_ahead))
            self._read_up_to = last or start
            self._ahead |= self._found([one for one in later if one not in found and form_of(one) in self._listed])
        return [found[question] for question in questions]

    def _found(self, questions: list[str]) -> dict[str, list[StoredAnswer]]:
        found: dict[str, list[StoredAnswer]] = {question: [] for question in questions}
        for one in self._worker.do(partial(records.find, questions=found, job=self._job, attempt=self._attempt)):
            found[one.question].append(one)
        return found


def _may_hold(listed: array[int] | None, question: str) -> bool:
    if listed is None:
        return True
    at = bisect_left(listed, hash(question))
    return at < len(listed) and listed[at] == hash(question)
