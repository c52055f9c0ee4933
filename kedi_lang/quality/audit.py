"""Bounds how many of the student's labels the model would contradict, from rows drawn at random.

A gambler bets on each draw that the student is right, at the odds that would be fair if `d` of the remaining labels
were wrong. For the true `d` the wealth is a martingale, so by Ville's inequality it ever grows twentyfold with
probability at most 5%, however often we look and whichever rows are taken out between draws. Wealth rises with `d`, so
once it has grown that much for some `d`, fewer than `d` are wrong. The student's labels must not change meanwhile.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kedi_lang.quality.student import Floats, Ints

CONFIDENCE = 0.95

# Wealth is split evenly among gamblers who each stake a fixed part of theirs.
_STAKES = np.array([0.15, 0.3, 0.5, 0.7, 0.95])
_GOAL = math.log(len(_STAKES) / (1 - CONFIDENCE))
_CUTS_TRIED = 60


class Way(NamedTuple):
    """To a certificate: ask about the `doubtful` least sure rows, and then about `draws` random ones."""

    doubtful: int
    draws: int


class Audit:
    """A row has a weight, which is the number of the table's rows that share its result."""

    def __init__(self) -> None:
        self._found = 0
        self._draws = np.zeros((3, 0))

    def note_draws(self, weights: Ints, is_wrong: NDArray[np.bool_], among: int) -> None:
        """They were drawn in this order, with chances by weight, from rows that together weigh `among`."""
        wrong = weights * is_wrong
        sizes, found_before = among - weights.cumsum() + weights, self._found + wrong.cumsum() - wrong
        self._draws = np.hstack([self._draws, [sizes, found_before, is_wrong]])
        self.note_chosen(weights, is_wrong)

    def note_chosen(self, weights: Ints, is_wrong: NDArray[np.bool_]) -> None:
        """Rows that were not drawn at random are no evidence, but an error that is found is one that is gone."""
        self._found += int(weights @ is_wrong)

    def most_wrong(self, among: int) -> int:
        """Of the rows that remain, which weigh `among`."""
        return bisect_left(range(among), True, key=lambda d: np.logaddexp.reduce(self._wealth(d + 1)) >= _GOAL)

    def cheapest_way(self, risks: Floats, weights: Ints, allowed: int, worst: float, scale: float = 1) -> Way:
        """A forecast, on which the bound does not rest. The rows come least sure first, each standing for `scale`.

        The student may keep `allowed` errors, and only rows of which it expects at most the share `worst` to be wrong.
        """
        count = len(risks)
        cuts = np.unique((np.linspace(0, 1, _CUTS_TRIED) ** 2 * (count - 1)).astype(int))
        wrong, size = (scale * np.cumsum(each[::-1])[::-1][cuts, None] for each in (risks * weights, weights))
        rate, fair = wrong / size, np.minimum((allowed + 1) / size, 1)
        growth = rate * np.log1p(_STAKES * (fair - 1)) + (1 - rate) * np.log1p(_STAKES * fair)
        lacking = _GOAL - self._wealth((allowed + 1 + wrong[0] - wrong)[:, None])
        draws = (np.maximum(lacking, 0) / np.maximum(growth, 1e-12)).min(axis=1)
        costs = np.where(rate[:, 0] <= worst, scale * cuts + draws, np.inf)
        best = int(costs.argmin())
        return Way(int(cuts[best]), math.ceil(draws[best])) if costs[best] < scale * count else Way(count, 0)

    def _wealth(self, wrong_now: float | Floats) -> Floats:
        """Each gambler's, as a logarithm."""
        sizes, found_before, is_wrong = self._draws
        fair = (wrong_now + self._found - found_before) / sizes
        wealth: Floats = np.log1p(_STAKES[:, None] * (fair - is_wrong)).sum(axis=-1)
        return wealth
