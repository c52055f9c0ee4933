"""Counts the answers that are kept for a table, without running its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kedi_lang.model.events import CallRecord
from kedi_lang.model.identity import form_of, id_of_described, question_id
from kedi_lang.runtime.run import Run
from kedi_lang.store import records
from kedi_lang.store.cassette_file import CassetteFile
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.mapping import TableJob


class Stock(NamedTuple):
    answers: int
    rows: Collection[str]
    """The keys of the rows that have any."""


def kept_answers(run: Run, mapping: TableJob, keys: RowKeys, calls: Sequence[CallRecord], *, is_whole: bool) -> Stock:
    """Counts those that were made as the sampled `calls` were. Unless `is_whole`, `keys` are only some of the rows'."""
    answers, choice, by_row = mapping.storing.answers, run.configured().cassette_choice(), Counter[str]()
    is_rated = all(call.question and call.question.wants_confidence for call in calls)
    if answers is not None and answers.recipes and not mapping.storing.is_afresh:
        read = partial(records.answers_by_row, recipes=answers.recipes, job=answers.facts.key, is_rated=is_rated)
        run.cell.wait(found := answers.worker.submit(read))
        by_row = found.result()
    if choice is not None and choice.mode != "refresh":
        by_row |= Counter(_recorded_rows(CassetteFile(choice.path), calls, "confidence" if is_rated else "reply"))
    own = {row: count for row, count in by_row.items() if not is_whole or keys.has(row)}
    # Other rows' answers serve this table as far as they served its sample.
    borrowed = len(keys) * (answers.borrowed if answers else 0) // max(len(mapping.rows), 1)
    count = sum(own.values())
    return Stock(max(count, min(borrowed, by_row.total() - count)), own.keys())


def _recorded_rows(cassette: CassetteFile, calls: Sequence[CallRecord], needed: str) -> Iterator[str]:
    wording: dict[tuple[object, str], set[str]] = {}
    for call in calls:
        if call.question is not None:
            texts = {part for part in call.question.parts if isinstance(part, str)}
            wording.setdefault((call.place, form_of(question_id(call.question))), texts).intersection_update(texts)
    seen = set()
    for entry in cassette.entries():
        asked, prompt = id_of_described(entry["request"]), str(entry["request"].get("prompt", ""))
        fits = any(
            form == form_of(asked) and all(text in prompt for text in texts) for (_, form), texts in wording.items()
        )
        if fits and needed in entry and (seat := (asked, entry.get("row", ""), str(entry.get("sample")))) not in seen:
            seen.add(seat)
            yield seat[1]
