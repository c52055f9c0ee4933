"""Counts how often a cell has finished the same job, so that a deliberate repeat gets answers of its own."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Hashable
from itertools import chain

_cell_numbers: list[Callable[[], object]] = []


def follow_cells(number: Callable[[], object]) -> None:
    """For a host whose cells Kedi does not run: passes start over whenever `number` gives something new."""
    _cell_numbers.append(number)


class Passes:
    """Counted for each question, since the same job under another model or prompt repeats nothing."""

    def __init__(self) -> None:
        # Flat, because most jobs are never repeated and a script keeps this to its end.
        self._finished: dict[Hashable, array[int]] = {}
        self._cell: list[object] = []

    def earlier(self, job: Hashable, *, is_afresh: bool) -> Counter[int]:
        """The next pass for each question's hash. Jobs that ask afresh count alone, and so replace the first passes."""
        if (cell := [number() for number in _cell_numbers]) != self._cell:
            self._finished, self._cell = {}, cell
        afresh = Counter(self._finished.get((job, True), ()))
        return afresh if is_afresh else afresh | Counter(self._finished.get((job, False), ()))

    def repeats(self, job: Hashable) -> bool:
        """Notes a finished job that has no passes, and says whether the cell has finished it before."""
        has_finished = bool(self.earlier(job, is_afresh=False))
        self._finished[job, False] = array("q", [0])
        return has_finished

    def finish(self, job: Hashable, asked: array[int], earlier: Counter[int], *, is_afresh: bool) -> None:
        if asked:
            self._finished[job, is_afresh] = array("q", chain(earlier.elements(), set(asked)))
