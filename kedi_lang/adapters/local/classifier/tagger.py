"""Learns from labelled rows which stretches of a text are the values of which fields.

It is a conditional random field over words. A word is known by its spelling, its neighbours and the encoder's vectors.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array

from kedi_lang.adapters.local.encoder import token_states
from kedi_lang.adapters.local.transformer import Floats, Transformer
from kedi_lang.adapters.local.work import Waiter

Field = TypeVar("Field")
Array = NDArray[np.float64]

_WORD = re.compile(r"\w+|[^\w\s]")
_PENALTY, _PENALTY_OF_STEPS = 0.01, 0.1
_WEIGHT_OF_SPELLING = 0.25
_MOST_ROUNDS = 80
_TRAITS = 2**20
_IMPOSSIBLE = -40.0


class Words(NamedTuple):
    text: str
    spans: list[tuple[int, int]]
    vectors: Floats


def count_words(text: str, enough: int) -> int:
    """Each mark of punctuation is a word too. Counting stops past `enough`."""
    return sum(1 for _ in islice(_WORD.finditer(text), enough + 1))


def words_of(texts: Sequence[str], network: Transformer, waiter: Waiter) -> list[Words | None]:
    """`None` for a text that has no words or does not fit the network."""
    vocabulary = network.vocabulary
    spans = [[word.span() for word in _WORD.finditer(text[: vocabulary.most_tokens * 32])] for text in texts]
    pieces = [
        [vocabulary.pieces(text[start:end]) or vocabulary.pieces("?") for start, end in places]
        for text, places in zip(texts, spans, strict=True)
    ]
    inputs = [vocabulary.framed([piece for word in words for piece in word]) for words in pieces]
    found: list[Words | None] = [None] * len(texts)
    for place, states in token_states(inputs, network, waiter):
        if pieces[place] and len(states) < vocabulary.most_tokens:
            inner = states[1:-1] - states.mean(axis=0)
            vectors = np.add.reduceat(inner, np.cumsum([0, *map(len, pieces[place][:-1])]))
            found[place] = Words(texts[place], spans[place], vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return found


def tags_of(words: Words, values: Sequence[Sequence[str]]) -> list[int] | None:
    """0 outside, and for the field `n`, `2n + 1` at a value's first word and `2n + 2` after it.

    `None` if a value is not in the text.
    """
    tags = [0] * len(words.spans)
    starts, ends = ({span[side]: place for place, span in enumerate(words.spans)} for side in (0, 1))
    wanted = [(field, value.strip()) for field, some in enumerate(values) for value in some]
    for field, value in sorted(wanted, key=lambda pair: -len(pair[1])):
        for match in re.finditer(re.escape(value), words.text):
            first, last = starts.get(match.start()), ends.get(match.end())
            if first is not None and last is not None and not any(tags[first : last + 1]):
                tags[first : last + 1] = [2 * field + 1] + [2 * field + 2] * (last - first)
                break
        else:
            return None
    return tags


class Tagger(Generic[Field]):
    def __init__(self, fields: Sequence[Field], rows: Sequence[tuple[Words, list[int]]], waiter: Waiter) -> None:
        self._fields, count = fields, 2 * len(fields) + 1
        self._vectors, self._spellings = _features([words for words, _ in rows])
        lengths = np.array([len(tags) for _, tags in rows])
        present = np.arange(lengths.max()) < lengths[:, None]
        wanted = np.eye(count)[np.concatenate([tags for _, tags in rows])]
        wanted_steps = np.zeros((count, count))
        for _, tags in rows:
            np.add.at(wanted_steps, ([0, *tags[:-1]], tags), 1)
        before, after = np.indices((count, count))
        barred = _IMPOSSIBLE * ((after > 0) & (after % 2 == 0) & (before != after) & (before != after - 1))
        # The weights lie in the span of the labelled words, which has far fewer dimensions than the features.
        strengths, directions = np.linalg.eigh(self._likeness(self._vectors, self._spellings))
        kept = strengths > 1e-4
        basis = directions[:, kept] * np.sqrt(strengths[kept])

        def loss(flat: Array) -> tuple[float, Array]:
            waiter.check()
            steps, weights = np.split(flat.reshape(-1, count), [count])
            scores = np.zeros((*present.shape, count))
            scores[present] = basis @ weights
            total, expected, expected_steps = _expectations(scores, steps + barred, present)
            fit = total - (scores[present] * wanted).sum() - (steps * wanted_steps).sum()
            slope_of_steps = expected_steps - wanted_steps + _PENALTY_OF_STEPS * steps
            slope = np.vstack([slope_of_steps, basis.T @ (expected - wanted) + _PENALTY * weights])
            return fit + (_PENALTY * (weights**2).sum() + _PENALTY_OF_STEPS * (steps**2).sum()) / 2, slope.ravel()

        start = np.zeros((count + basis.shape[1]) * count)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _MOST_ROUNDS}).x
        steps, weights = np.split(best.reshape(-1, count), [count])
        self._steps, self._weights = steps + barred, basis / strengths[kept] @ weights

    def find(self, words: Words) -> tuple[Mapping[Field, list[str]], float]:
        """Each field's values, the likeliest first word first, and the probability of the whole reading."""
        scores = self._likeness(*_features([words])) @ self._weights
        best, sources = self._steps[0] + scores[0], []
        for row in scores[1:]:
            routes = best[:, None] + self._steps
            sources.append(routes.argmax(axis=0))
            best = routes.max(axis=0) + row
        tags = [int(best.argmax())]
        for source in reversed(sources):
            tags.insert(0, int(source[tags[0]]))
        total, chances, _ = _expectations(scores[None], self._steps, np.ones((1, len(scores)), bool))
        found: dict[Field, list[tuple[float, str]]] = {field: [] for field in self._fields}
        for first, tag in enumerate(tags):
            if tag % 2:
                end = next(place for place, later in enumerate([*tags, 0]) if place > first and later != tag + 1)
                value = words.text[words.spans[first][0] : words.spans[end - 1][1]]
                found[self._fields[tag // 2]].append((chances[first, tag], value))
        values = {field: [value for _, value in sorted(some, reverse=True)] for field, some in found.items()}
        return values, float(np.exp(best.max() - total))

    def _likeness(self, vectors: Floats, spellings: Any) -> Array:
        likeness: Array = vectors @ self._vectors.T + _WEIGHT_OF_SPELLING * (spellings @ self._spellings.T).toarray()
        return likeness


def _expectations(scores: Array, steps: Array, present: NDArray[np.bool_]) -> tuple[float, Array, Array]:
    """Forward and backward: the log of all readings' weight, and how often each tag and step occurs."""
    peaks, moves = scores.max(axis=2, keepdims=True), np.exp(steps)
    odds, forward, sums = np.exp(scores - peaks), np.zeros_like(scores), np.ones(present.shape)
    for place in range(scores.shape[1]):
        reached = odds[:, place] * (forward[:, place - 1] @ moves if place else moves[0])
        sums[:, place] = reached.sum(axis=1)
        forward[:, place] = reached / sums[:, place, None]
    backward, taken = np.ones_like(scores), np.zeros_like(steps)
    for place in range(scores.shape[1] - 1, 0, -1):
        rows = present[:, place]
        onward = (odds[:, place] * backward[:, place] / sums[:, place, None])[rows]
        backward[rows, place - 1] = onward @ moves.T
        taken += moves * (forward[rows, place - 1].T @ onward)
    chances = forward * backward
    taken[0] += chances[:, 0].sum(axis=0)
    return float((np.log(sums) + peaks[:, :, 0])[present].sum()), chances[present], taken


def _features(rows: Sequence[Words]) -> tuple[Floats, Any]:
    around = [np.pad(words.vectors, ((1, 1), (0, 0))) for words in rows]
    vectors = np.vstack([np.hstack([2 * one[1:-1], one[:-2], one[2:]]) for one in around])
    spellings = [one for words in rows for one in _spellings(words)]
    columns = np.array([[zlib.crc32(trait.encode(errors="replace")) % _TRAITS for trait in one] for one in spellings])
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return vectors, csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(len(columns), _TRAITS))


def _spellings(words: Words) -> Iterator[list[str]]:
    written = ["^", "^", *(words.text[start:end] for start, end in words.spans), "$", "$"]
    lower = [word.lower() for word in written]
    shapes = [
        "0" if word[0].isdigit() else "A" if word[0].isupper() else "a" if word.isalpha() else word for word in written
    ]
    for at in range(2, len(written) - 2):
        yield [
            "any",
            f"end {lower[at][-3:]}",
            f"start {lower[at][:3]}",
            f"shapes {shapes[at - 1]} {shapes[at]}",
            *(f"word {step} {lower[at + step]}" for step in (-2, -1, 0, 1, 2)),
            *(f"shape {step} {shapes[at + step]}" for step in (-1, 0, 1)),
        ]
