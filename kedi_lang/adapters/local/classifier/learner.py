"""Learns a choice from labelled rows: kernel ridge regression on the encoders' vectors.

It has a closed form for leaving a row out. That calibrates it, and keeps a labelled row from answering itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kedi_lang.adapters.local.classifier.reading import Array, Reader, softmax
from kedi_lang.adapters.local.transformer import Floats

_NARROWNESS, _RIDGE = 2.0, 0.1
_SHARPNESSES = np.geomspace(1, 40, 33)
_USUAL_SHARPNESS = 6.0
# So that a few rows which all come out right do not count as certainty.
_DOUBTED_ROWS = 5


class Guess(NamedTuple):
    scores: Array
    """Log-probabilities, but for a constant."""
    accuracy: float
    """On labelled rows, each left out in turn."""


class Learner:
    def __init__(self, labelled: Mapping[str, int], phrases: Sequence[str], reader: Reader) -> None:
        """Each option's own phrase counts as one more row, so that an option without any can still win."""
        self._places = {text: place for place, text in enumerate(labelled)}
        self._wanted = np.array(list(labelled.values()))
        self._vectors = reader.vectors([*labelled, *phrases])
        targets = np.eye(len(phrases))[[*self._wanted, *range(len(phrases))]]
        self._inverse = np.linalg.inv(self._likeness(self._vectors) + _RIDGE * np.eye(len(targets))).astype(np.float64)
        self._weights, self._targets = self._inverse @ targets, targets
        self._calibration = self._calibrate(self._weights, self._inverse.diagonal(), np.arange(len(labelled)))

    def guess(self, text: str, reader: Reader) -> Guess:
        weights, (sharpness, accuracy) = self._weights, self._calibration
        counts = self._targets.sum(axis=0)
        if (own := self._places.get(text)) is not None:
            column, counts = self._inverse[own], counts - self._targets[own]
            weights = weights - np.outer(column, weights[own]) / column[own]
            others = np.delete(np.arange(len(self._wanted)), own)
            sharpness, accuracy = self._calibrate(weights, self._inverse.diagonal() - column**2 / column[own], others)
        # A few reviewed rows are no fair sample, so a label is not favoured in full for having more of them.
        balance = np.sqrt(counts.mean() / counts)
        return Guess(sharpness * balance * (self._likeness(reader.vectors([text]))[0] @ weights), accuracy)

    def _likeness(self, vectors: Floats) -> Array:
        likeness: Array = np.exp(_NARROWNESS * (vectors @ self._vectors.T - 1), dtype=float)
        return likeness

    def _calibrate(self, weights: Array, diagonal: Array, places: NDArray[np.intp]) -> tuple[float, float]:
        left_out, wanted = self._targets[places] - weights[places] / diagonal[places, None], self._wanted[places]
        fits = [np.log(softmax(one * left_out)[np.arange(len(wanted)), wanted]).sum() for one in _SHARPNESSES]
        best = np.argmax(fits - 2 * np.log(_SHARPNESSES / _USUAL_SHARPNESS) ** 2)
        return float(_SHARPNESSES[best]), float(
            (left_out.argmax(axis=1) == wanted).sum() / (len(wanted) + _DOUBTED_ROWS)
        )
