"""How far a mean of scores from 0 to 1, and the difference of two, can be trusted."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

LEVEL = 0.05
_Z = float(ndtri(1 - LEVEL / 2))
# Beyond these, two scores differ by rounding alone.
_DECIMALS = 12


@dataclass(frozen=True)
class Difference:
    """One variant's score less another's, with its 95% interval."""

    delta: float
    low: float
    high: float
    p: float
    """The chance of a difference this large, in either direction, between variants that are equally good."""


def interval(scores: Sequence[float]) -> tuple[float, float]:
    """Wilson's. Fractions vary less than 0 and 1 do, so they count as more rows (Kish's effective size).

    SciPy's own takes whole counts only, and a t interval covers far too seldom near 0 and 1.
    """
    count, mean, variance = len(scores), float(np.mean(scores)), float(np.var(scores))
    widest = mean * (1 - mean)
    # One more row, of the widest spread, stands for the rare failure that a small sample lacks.
    size = count * (count + 1) / (count * (variance / widest if widest > 0 else 1) + 1)
    pull = _Z**2 / size
    middle, half = (mean + pull / 2) / (1 + pull), math.sqrt(pull * widest + pull**2 / 4) / (1 + pull)
    return min(max(middle - half, 0.0), mean), max(min(middle + half, 1.0), mean)


def difference(first: Sequence[float], second: Sequence[float]) -> Difference:
    """A paired t test, with half a row more for each side (Agresti and Min), since few rows may differ at all."""
    gaps = np.round(np.subtract(first, second), _DECIMALS)
    delta, squares, count = float(gaps.mean()), float(gaps @ gaps), len(gaps)
    if count < 2:
        return Difference(delta, -1.0, 1.0, 1.0)
    usual_gap = squares / float(np.abs(gaps).sum()) if squares else 1.0
    middle = delta * count / (count + 1)
    error = math.sqrt(((squares + usual_gap**2) / (count + 1) - middle**2) / (count + 1))
    half = float(stdtrit(count - 1, 1 - LEVEL / 2)) * error
    p = 2 * float(stdtr(count - 1, -abs(middle) / error))
    return Difference(delta, max(middle - half, -1.0), min(middle + half, 1.0), p)


def macro_f1(wanted: Sequence[str], got: Sequence[str | None]) -> float:
    """Over the labels that either has. `None` is a failed row, which misses its label and is no label itself."""
    # Not scikit-learn's, which some platforms lack.
    hits = Counter(label for label, guess in zip(wanted, got, strict=True) if label == guess)
    uses = Counter(label for label in (*wanted, *got) if label is not None)
    return math.fsum(2 * hits[label] / count for label, count in uses.items()) / len(uses)
