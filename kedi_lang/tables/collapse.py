"""Notices a column in which nearly every row got the same choice, as when a small model ignores the text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from kedi_lang.model.events import CallRecord
from kedi_lang.model.json_parts import enums_in
from kedi_lang.tables.records import as_data

if TYPE_CHECKING:
    from kedi_lang.model.schema import OutputSchema

_FEWEST_ROWS, _FEWEST_CHOICES, _SHARE = 50, 3, 0.9
# Enough to tell nine in ten from eight in ten.
_ROWS_FOR_A_FIRST_LOOK = 500
_MOST_SCHEMAS = 64


class CollapseWatch:
    def __init__(self) -> None:
        self._schemas: set[OutputSchema] = set()
        self._is_all_replayed = True

    def note(self, call: CallRecord) -> None:
        self._is_all_replayed &= call.provenance == "cassette"
        if call.question is not None and call.question.output is not None and len(self._schemas) < _MOST_SCHEMAS:
            self._schemas.add(call.question.output)

    def warning(self, name: str, results: Sequence[Any]) -> str | None:
        """`results` are those of the rows that succeeded."""
        if self._is_all_replayed or len(results) < _FEWEST_ROWS:
            return None
        offered = {choice for schema in self._schemas for choice in _choices_in(schema.json_schema)}
        sample = results[:: len(results) // _ROWS_FOR_A_FIRST_LOOK + 1]
        if not offered or _commonest(sample, offered)[1] < (_SHARE - 0.1) * len(sample):
            return None
        (field, choice), count = _commonest(results, offered)
        if count < _SHARE * len(results):
            return None
        return (
            f"{name} gave {choice!r}{f' as {field}' if field else ''} for {count:,} of {len(results):,} rows. "
            "If you did not expect that, label a few rows yourself and check the model with kedi.compare."
        )


def _choices_in(schema: object) -> Iterator[object]:
    for choices in enums_in(schema):
        if len(choices) >= _FEWEST_CHOICES:
            yield from (choice for choice in choices if type(choice) in (str, int))


def _commonest(results: Sequence[Any], offered: set[object]) -> tuple[tuple[object, object], int]:
    """The field and the choice that come together most often, and how often."""
    counts = Counter(
        (field, value)
        for result in results
        for field, value in _fields(result)
        if type(value) in (str, int) and value in offered
    )
    return counts.most_common(1)[0] if counts else (("", None), 0)


def _fields(result: Any) -> list[tuple[object, Any]]:
    try:
        data = result if type(result) is str else as_data(result)
    except RecursionError:
        return []
    return list(data.items()) if isinstance(data, dict) else [("", data)]
