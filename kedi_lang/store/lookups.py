"""Finds a job's stored answers, and knows most misses without asking."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial

from kedi_lang.model.identity import call_id, described, form_of
from kedi_lang.store import records
from kedi_lang.store.records import StoredAnswer
from kedi_lang.store.shelf import Seat
from kedi_lang.store.worker import Batches, StoreWorker

# Listing a question costs about a twentieth of looking one up.
_LISTED_A_ROW, _LISTED_ANYWAY = 10, 1000
_MOST_FORMS = 16


class Lookups:
    """A miss that waits for the store's thread delays its request, so each form's questions are listed once."""

    def __init__(self, worker: StoreWorker, job: str, attempt: str, rows: int) -> None:
        self._worker, self._job, self._attempt = worker, job, attempt
        self._most_listed = _LISTED_ANYWAY + _LISTED_A_ROW * rows
        self._listed: dict[str, array[int] | None] = {}
        """Sorted hashes, or `None` for a form that has too many."""
        self._has_answers_by_call_id = False
        self._listings, self._searches = Batches(worker, self._list), Batches(worker, self._search)

    async def find(self, seat: Seat) -> Sequence[StoredAnswer]:
        """Of every server and pass."""
        if (form := form_of(seat.question_id)) not in self._listed and len(self._listed) < _MOST_FORMS:
            await self._listings.ask(form)
        # An earlier job within the row, or a tool that outlived an interrupt, may have stored it since.
        may_be_stored = _may_hold(self._listed.get(form), seat.question_id) or "/" in seat.row or seat.question.tools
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
        found: dict[str, list[StoredAnswer]] = {question: [] for question in questions}
        for one in self._worker.do(partial(records.find, questions=found, job=self._job, attempt=self._attempt)):
            found[one.question].append(one)
        return [found[question] for question in questions]


def _may_hold(listed: array[int] | None, question: str) -> bool:
    if listed is None:
        return True
    at = bisect_left(listed, hash(question))
    return at < len(listed) and listed[at] == hash(question)
