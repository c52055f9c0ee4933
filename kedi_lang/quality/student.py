"""The student of `agreement=`: kernel ridge regression on the rows' vectors.

It has a closed form, so it is quick, the same on every run, and knows what it would say of each row that it learnt
from had that row been left out. Those guesses tell it how far to trust itself.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

_RIDGE = 0.3
_ROWS_AT_ONCE = 2048
# Processors differ in the last digits, which must not change the order of two rows.
_DIGITS = 6


class Student:
    def __init__(self, vectors: NDArray[Any], labels: Ints, is_typical: NDArray[np.bool_]) -> None:
        """`vectors` have length 1. It judges itself by the typical rows: the others were picked for being hard."""
        self._known = vectors.astype(np.float64)
        self._labels, places = np.unique(labels, return_inverse=True)
        centre = self._known.mean(axis=0)
        # Embedders differ in how far apart they put any two texts.
        self._spread = max(1 - float(centre @ centre), 1e-3)
        wanted = np.eye(max(len(self._labels), 2))[places]
        self._shares = wanted.mean(axis=0)
        kernel = self._likeness(self._known)
        kernel[np.diag_indices_from(kernel)] += _RIDGE
        # The kernel's inverse is root @ root.T.
        root, _ = linalg.lapack.dtrtri(linalg.cholesky(kernel.T, overwrite_a=True), overwrite_c=True)
        self._weights = root @ (root.T @ (wanted - self._shares))
        guesses, margins = _best(wanted - self._weights / np.einsum("ij,ij->i", root, root)[:, None])
        self._risk_curve = _risk_curve(margins[is_typical], (guesses != places)[is_typical])

    def guess(self, vectors: NDArray[Any], rows: Ints) -> tuple[Ints, Floats]:
        """For those rows, a label and an estimate of the chance that the model would give another."""
        lots = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        found = [_best(self._likeness(vectors[lot]) @ self._weights + self._shares) for lot in lots]
        places, margins = map(np.concatenate, zip(*found, strict=True))
        return self._labels[places], special.expit(np.polyval(self._risk_curve, margins)).round(_DIGITS)

    def _likeness(self, vectors: NDArray[Any]) -> Floats:
        likeness: Floats = (vectors.astype(np.float64) / self._spread) @ self._known.T
        likeness -= 1 / self._spread
        return np.exp(likeness, out=likeness)


def _best(scores: Floats) -> tuple[Ints, Floats]:
    """Each row's best column, and its lead over the second."""
    scores = scores.round(_DIGITS + 3)
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return scores.argmax(axis=1), first - second


def _risk_curve(margins: Floats, is_wrong: NDArray[np.bool_]) -> Floats:
    """A logistic fit, by Newton's method. A made-up toss-up and a sure guess keep it finite when none is wrong."""
    inputs = np.vander(np.append(margins, [0, 0, 1]), 2)
    wanted, curve = np.append(is_wrong, [0.5, 0.5, 0.01]), np.zeros(2)
    for _ in range(15):
        risks = special.expit(inputs @ curve)
        curve += np.linalg.solve(
            (inputs.T * (risks * (1 - risks))) @ inputs + 1e-6 * np.eye(2), (wanted - risks) @ inputs
        )
    # A lead that foretells nothing still puts the rows in order.
    return curve if curve[0] < -0.01 else np.array([-0.01, special.logit(wanted.mean())])
