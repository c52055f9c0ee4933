"""The course of `agreement=`: teach the student, fix its labels, and audit them until they are certified."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kedi_lang.quality.audit import Audit
from kedi_lang.quality.student import Floats, Ints, Student

NO_LABEL = -1
FIRST_ROUND = 100

_FEWEST_A_ROUND = 40
# They find the kinds of row that the student is wrongly sure of.
_SHARE_BY_CHANCE = 0.1
_MOST_LEARNT_FROM, _MOST_LOOKED_AT = 6_000, 20_000
# How many expected errors the student's own estimate is worth, beside those that the audit finds.
_TRUST = 5


class Table(Protocol):
    """Its rows are numbered from 0."""

    def vectors(self) -> NDArray[Any]: ...

    def ask(self, rows: Ints) -> Ints:
        """The model's labels as numbers, with `NO_LABEL` where it failed."""

    def choose(self, labels: Ints, choose: Callable[[], Any]) -> Any:
        """What `choose` gives, which is JSON and rests on the vectors and on the labels so far."""


class Certified(NamedTuple):
    rows: Ints
    """Those that are left to the student."""
    labels: Ints
    most_wrong: int


class Teaching:
    def __init__(self, table: Table, keys: Sequence[str], weights: Ints, agreement: float, growth: float) -> None:
        """All chance comes from `keys`, so the rows' order is of no account. Each round adds the share `growth`."""
        self._table, self._keys, self._weights, self._growth = table, keys, weights, growth
        self._agreement = agreement
        self._allowed = math.floor((1 - Fraction(str(agreement))) * int(weights.sum()))
        self._labels = np.full(len(keys), NO_LABEL)
        self._is_asked = np.zeros(len(keys), bool)
        self._shuffled = np.argsort(self._chances("teaching"), kind="stable")
        self._last_round = self._shuffled[:0]

    def perform(self) -> Certified:
        while not self._is_asked.all():
            step = self._table.choose(self._labels, self._next_step)
            if "labels" in step:
                return self._audit(*(np.array(step[name]) for name in ("rows", "labels", "risks")))
            self._ask(np.array(step["rows"]))
        return Certified(self._shuffled[:0], self._labels[:0], 0)

    def _next_step(self) -> dict[str, list[Any]]:
        """The rows to ask about; or, when more teaching would not pay, all that remain with the student's labels."""
        vectors, remaining = self._table.vectors(), self._shuffled[~self._is_asked[self._shuffled]]
        known = self._shuffled[self._labels[self._shuffled] != NO_LABEL]
        if len(known) < FIRST_ROUND // 2:
            return {"rows": remaining[: max(FIRST_ROUND, int(self._is_asked.sum()))].tolist()}
        typical = [*self._shuffled[: self._is_asked[self._shuffled].argmin()], *self._last_round]
        student = Student(vectors[known], self._labels[known], np.isin(known, typical))
        # Each round looks at another stretch of a large table.
        looked_at = np.roll(remaining, -len(known) * (_MOST_LOOKED_AT // _FEWEST_A_ROUND))[:_MOST_LOOKED_AT]
        rows, labels, risks = _least_sure_first(student, vectors, looked_at)
        scale = len(remaining) / len(rows)
        way = Audit().cheapest_way(risks, self._weights[rows], self._allowed, self._worst_rate(), scale)
        size = min(max(_FEWEST_A_ROUND, int(self._growth * len(known))), _MOST_LEARNT_FROM - len(known))
        if size > 0 and way.doubtful * scale >= min(_FEWEST_A_ROUND, len(remaining)):
            size = min(size, math.ceil(way.doubtful * scale))
            by_chance = remaining[: int(size * _SHARE_BY_CHANCE)]
            return {"rows": np.union1d(by_chance, _varied(vectors, rows[: 2 * size], size - len(by_chance))).tolist()}
        if scale > 1:
            rows, labels, risks = _least_sure_first(student, vectors, remaining)
        return {"rows": rows.tolist(), "labels": labels.tolist(), "risks": np.ceil(risks * 10_000).astype(int).tolist()}

    def _audit(self, rows: Ints, labels: Ints, risks: NDArray[Any]) -> Certified:
        audit, weights, risks = Audit(), self._weights[rows], risks / 10_000
        # The first of any set of rows in this order is a draw from them by weight. No choice so far has seen it.
        drawn_order = np.argsort(-np.log(self._chances("audit")[rows]) / weights, kind="stable")
        is_left, expected, found = np.ones(len(rows), bool), float(_TRUST), float(_TRUST)
        while True:
            left, among = np.flatnonzero(is_left), int(weights[is_left].sum())
            likely = np.minimum(risks[left] * found / expected, 1)
            is_sure = likely @ weights[left] <= self._worst_rate() * among
            if is_sure and (most_wrong := audit.most_wrong(among)) <= self._allowed:
                return Certified(rows[left], labels[left], most_wrong)
            way = audit.cheapest_way(likely, weights[left], self._allowed, self._worst_rate())
            is_draw = is_sure and way.doubtful < min(_FEWEST_A_ROUND, len(left))
            size = max(_FEWEST_A_ROUND, int((way.draws if is_draw else way.doubtful) * min(1, 0.4 + self._growth)))
            asked = (drawn_order[is_left[drawn_order]] if is_draw else left)[:size]
            is_wrong, is_left[asked] = self._ask(rows[asked]) != labels[asked], False
            if is_draw:
                audit.note_draws(weights[asked], is_wrong, among)
                expected, found = expected + risks[asked].sum(), found + is_wrong.sum()
            else:
                audit.note_chosen(weights[asked], is_wrong)

    def _ask(self, rows: Ints) -> Ints:
        self._is_asked[rows], self._labels[rows], self._last_round = True, self._table.ask(rows), rows
        return self._labels[rows]

    def _worst_rate(self) -> float:
        """A student that errs half as often as a guess of the commonest label has learnt nothing, and gets no rows."""
        first = self._labels[self._shuffled[:FIRST_ROUND]]
        counts = np.bincount(first[first != NO_LABEL], minlength=1)
        return float(max(1 - self._agreement, (1 - counts.max() / max(counts.sum(), 1)) / 2))

    def _chances(self, purpose: str) -> Floats:
        """For each row, a number between 0 and 1 that is independent of those for another purpose."""
        hashes = b"".join(hashlib.sha256(f"{purpose} {key}".encode()).digest()[:8] for key in self._keys)
        return (np.frombuffer(hashes, ">u8").astype(np.float64) + 1) / 2.0**64


def _least_sure_first(student: Student, vectors: NDArray[Any], rows: Ints) -> tuple[Ints, Ints, Floats]:
    labels, risks = student.guess(vectors, rows)
    order = np.argsort(-risks, kind="stable")
    return rows[order], labels[order], risks[order]


def _varied(vectors: NDArray[Any], rows: Ints, count: int) -> Ints:
    """Those that are least like an earlier one, since two rows that are alike teach the same."""
    some = vectors[rows].astype(np.float64)
    likeness = np.tril(some @ some.T, -1).max(axis=1).round(6)
    return rows[np.argsort(likeness, kind="stable")[:count]]
