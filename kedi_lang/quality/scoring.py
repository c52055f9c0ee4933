"""Marks one variant's answers against the expected ones."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeAlias

from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.quality.answers import Answers, answers_for
from kedi_lang.quality.expected import Labelled, rows_of
from kedi_lang.quality.kinds import Kind, Misfit
from kedi_lang.quality.statistics import interval, macro_f1
from kedi_lang.runtime.columns import plain
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.types.checks import describe
from kedi_lang.tables.records import as_data

Metric: TypeAlias = Callable[[Any, Any], Any]


class _Failed:
    """Stands for the answer of a row that has none, since `None` may be an answer."""

    def __repr__(self) -> str:
        return "(failed)"

    def __reduce__(self) -> str:
        return "FAILED"


FAILED = _Failed()


@dataclass(frozen=True)
class Accuracy:
    score: float
    low: float
    high: float
    """With `low`, the 95% interval."""
    macro_f1: float | None
    """`None` unless the result is one of some choices."""


@dataclass(frozen=True)
class Score(Accuracy):
    """How one variant did, and what it used. `score` is from 0 to 1, and `low` and `high` are its 95% interval."""

    failed: int
    calls: int
    tokens: int
    cost: float | None
    """US dollars for all the answers, stored ones too. `None` where a price is not known."""
    seconds: float = field(repr=False)
    """What this run took, which is little for stored answers."""
    fields: Mapping[str, Accuracy]
    """For a record, how often each field is equal."""


class Column:
    """The wanted and the given values of a result or of one field, as plain data."""

    def __init__(self, kind: Kind, wanted: list[Any], got: list[Any]) -> None:
        self.kind, self.wanted, self.got = kind, wanted, got
        self.hits = [
            float(one is not FAILED and _are_equal(one, other)) for one, other in zip(got, wanted, strict=True)
        ]

    def accuracy(self, marks: Sequence[float]) -> Accuracy:
        f1 = None
        if self.kind.choices:
            f1 = macro_f1(list(map(repr, self.wanted)), [None if one is FAILED else repr(one) for one in self.got])
        return Accuracy(fmean(marks), *interval(marks), f1)


class Marked:
    def __init__(self, given: Labelled, answers: Answers, metric: Metric | None, options: MapOptions) -> None:
        self.given, self.answers = given, answers
        wanted = list(map(as_data, given.wanted))
        got = [FAILED if at in answers.errors else _data_of(one, given.kind) for at, one in enumerate(answers.results)]
        self.whole = Column(given.kind, wanted, got)
        self.fields = {
            name: Column(kind, [_field(one, name) for one in wanted], [_field(one, name) for one in got])
            for name, kind in _fields_in(given).items()
        }
        if metric is not None:
            self.marks = _measured(metric, given, answers, options)
        elif self.fields:
            by_row = zip(wanted, got, *(column.hits for column in self.fields.values()), strict=True)
            self.marks = [fmean(hits) if (one is None) == (other is None) else 0.0 for one, other, *hits in by_row]
        else:
            self.marks = self.whole.hits
        self.score = Score(
            **vars(self.whole.accuracy(self.marks)),
            failed=len(answers.errors),
            calls=answers.calls,
            tokens=answers.tokens,
            cost=answers.cost,
            seconds=answers.seconds,
            fields={name: column.accuracy(column.hits) for name, column in self.fields.items()},
        )


def _fields_in(given: Labelled) -> dict[str, Kind]:
    if given.fields:
        return {name: given.kind.fields[name] for name in given.fields}
    # A function that declares no more than `dict` is scored by the keys, if all the labels have the same.
    first = as_data(given.wanted[0])
    if given.kind.core in (Any, dict) and isinstance(first, dict):
        records = map(as_data, given.wanted)
        if all(isinstance(record, dict) and record.keys() == first.keys() for record in records):
            return dict.fromkeys(first, Kind(Any))
    return {}


def _field(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, Mapping) else None if record is None else FAILED


def _data_of(result: Any, kind: Kind) -> Any:
    # A query's annotation is not enforced, so its `= <count>` gives text.
    if isinstance(result, str) and kind.core in (int, float, bool):
        with suppress(Misfit):
            return kind.read(result)
    return as_data(result)


def _are_equal(got: Any, wanted: Any) -> bool:
    return bool(plain(got) == wanted)


def _measured(metric: Metric, given: Labelled, answers: Answers, options: MapOptions) -> list[float]:
    positions = [at for at in range(len(given.wanted)) if at not in answers.errors]
    got, wanted = [answers.results[at] for at in positions], [given.wanted[at] for at in positions]
    judged = None
    if isinstance(metric, Mappable):
        # As a job, so that a model's verdicts are made in parallel and paid for once.
        table = dict(zip(metric.__signature__.parameters, (got, wanted), strict=False))
        judged = answers_for(rows_of(metric, table, {}), options)
        if judged.errors:
            raise judged.errors[min(judged.errors)]
    marks = [0.0] * len(given.wanted)
    for index, position in enumerate(positions):
        try:
            mark = plain(judged.results[index] if judged else metric(got[index], wanted[index]))
        except Exception as error:
            error.add_note(f"The metric was given {got[index]!r:.200} and {wanted[index]!r:.200}, of row {position}.")
            raise
        # A cosine of equal vectors may pass 1 by a rounding error.
        if not isinstance(mark, numbers.Real) or not -1e-6 <= float(mark) <= 1 + 1e-6:
            message = f"the metric must give a number from 0 to 1, but gave {describe(mark)} at position {position}"
            raise KediValueExecutionError(message, hint="Scale it, or give True or False.")
        marks[position] = min(max(float(mark), 0.0), 1.0)
    return marks
