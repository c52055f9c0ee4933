"""Finds each row's most similar rows, by meaning and by spelling, in memory that grows with the rows alone."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, combinations, pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.model.events import Progress
from kedi_lang.runtime.run import Run
from kedi_lang.tables.choices import fingerprint, recorded_choice
from kedi_lang.tables.similarity import Traits, Vectors, Wordless, vectors

Side = Sequence[Traits]

# The rows that are the same thing mostly share a name or a code. Meaning decides where they do not.
_SPELLING = 0.75
# A shared number weighs just enough to decide between rows whose texts are equal.
_NUMBER = 0.05
_LONGEST_CELL = 300
_SCORES_AT_ONCE, _ROWS_AT_ONCE = 2**24, 10_000
# Past this many meetings a row, the commonest n-grams count only once a row is on the shortlist.
_MEETINGS_A_ROW, _MEETINGS_ANYWAY = 3_000, 10**8
_SHORTLISTED_BESIDES, _BLOCK = 15, 64
_LABEL = "Finding candidates"


def candidate_pairs(run: Run, left: Side, right: Side | None, count: int) -> list[tuple[int, int]]:
    """Each left row with its `count` nearest right rows, or its nearest fellows. The most similar pairs come first.

    Each side is sorted.
    """
    others = len(left) - 1 if right is None else len(right)
    if not left or count >= others:
        return list(combinations(range(len(left)), 2) if right is None else product(range(len(left)), range(others)))
    left, right = _words_of(left, others), right and _words_of(right, others)
    sides = left, right or ()
    facts = [count, *(fingerprint(repr(row.texts) for row in side) for side in sides)]
    if has_ties := any(one.texts == other.texts for one, other in pairwise(right or left)):
        facts += [fingerprint(repr(row.numbers) for row in side) for side in sides]
    found = recorded_choice(run, "candidates", facts, lambda: _nearest(run, left, right, count, has_ties))
    return list(zip(*found, strict=True))


def _words_of(rows: Side, others: int) -> Side:
    words = [row._replace(texts=[text for text in row.texts if not isinstance(text, Wordless)]) for row in rows]
    if not all(row.texts for row in words):
        hint = f"Add a column of text, such as a caption or a transcript. Or ask about all pairs: candidates={others}."
        raise KediValueExecutionError("candidates are found by text, and some rows hold only media or scans", hint=hint)
    return words


def _nearest(run: Run, left: Side, right: Side | None, count: int, has_ties: bool) -> list[list[int]]:
    rows, size = [*left, *(right or ())], len(left)
    sides = slice(size), slice(0 if right is None else size, None)
    meaning, spelling = vectors(run, ["\n".join(row.texts) for row in rows]), _ngrams([row.texts for row in rows])
    if has_ties:
        spelling = _with_numbers(spelling, [row.numbers for row in rows])
    search = _Search(*(meaning[side] for side in sides), *(spelling[side] for side in sides), is_self=right is None)
    del spelling
    step, found = max(1, min(_SCORES_AT_ONCE // search.others, _ROWS_AT_ONCE // (count + _SHORTLISTED_BESIDES))), []
    report = run.cell.emit if size > _ROWS_AT_ONCE and run.context.row is None else lambda _: None
    try:
        for start in range(0, size, step):
            report(Progress(_LABEL, start, size, "rows"))
            found.append(search.best(start, min(start + step, size), count))
    finally:
        report(Progress(_LABEL, min(len(found) * step, size), size, "rows", finished=True))
    others, scores = (np.concatenate(part).ravel() for part in zip(*found, strict=True))
    order = np.argsort(-scores, kind="stable")
    return [(order // count).tolist(), others[order].tolist()]


def _ngrams(rows: Sequence[list[str]]) -> Any:
    """TF-IDF of character 3- and 4-grams. Each cell weighs the same, so a description does not drown a name."""
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
    from sklearn.preprocessing import normalize

    hashing = HashingVectorizer(
        analyzer="char_wb",
        ngram_range=(3, 4),
        strip_accents="unicode",
        binary=True,
        norm=None,
        alternate_sign=False,
        dtype=np.float32,
    )
    # The hash takes no lone surrogate.
    texts = (cell[:_LONGEST_CELL].encode(errors="replace").decode() for cell in chain.from_iterable(rows))
    cells = TfidfTransformer().fit_transform(hashing.transform(texts))
    starts = np.cumsum([0, *map(len, rows)])
    of_row = sparse.csr_matrix((np.ones(starts[-1], np.float32), np.arange(starts[-1]), starts))
    return normalize(of_row @ cells, copy=False)


def _with_numbers(ngrams: Any, numbers: Sequence[list[str]]) -> Any:
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer

    hashing = HashingVectorizer(analyzer=list, binary=True, alternate_sign=False, dtype=np.float32)
    return sparse.hstack([ngrams, hashing.transform(numbers) * _NUMBER], format="csr")


class _Search:
    def __init__(self, left: Vectors, right: Vectors, left_grams: Any, right_grams: Any, *, is_self: bool) -> None:
        self._left, self._right, self._left_grams, self._right_grams = left, right, left_grams, right_grams
        self._is_self, self.others = is_self, len(right)
        meetings = left_grams.getnnz(axis=0).astype(np.int64) * right_grams.getnnz(axis=0)
        rarest_first = np.argsort(meetings, kind="stable")
        self._rare = rarest_first[meetings[rarest_first].cumsum() <= max(_MEETINGS_A_ROW * len(left), _MEETINGS_ANYWAY)]
        self._rare = np.sort(self._rare[meetings[self._rare] > 0])
        self._holders = right_grams[:, self._rare].T.tocsr() * _SPELLING
        self._left_rare = left_grams[:, self._rare]

    def best(self, start: int, stop: int, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """For those left rows, the right rows and their scores."""
        left, rows = self._left[start:stop] * (1 - _SPELLING), np.arange(start, stop)
        rough, shared = left @ self._right.T, (self._left_rare[start:stop] @ self._holders).tocoo()
        rough[shared.row, shared.col] += shared.data
        if self._is_self:
            rough[rows - start, rows] = -np.inf
        listed = np.sort(_highest(rough, min(count + _SHORTLISTED_BESIDES, self.others - self._is_self)))
        spelt = self._left_grams[rows.repeat(listed.shape[1])].multiply(self._right_grams[listed.ravel()]).sum(axis=1)
        meant = np.einsum("ik,ijk->ij", left, self._right[listed], dtype=np.float64)
        # Rounded, so that the last digits of another processor seldom change the order.
        scores = (meant + _SPELLING * np.asarray(spelt).reshape(listed.shape)).round(4)
        best = np.argsort(-scores, kind="stable")[:, :count]
        return np.take_along_axis(listed, best, 1), np.take_along_axis(scores, best, 1)


def _highest(scores: NDArray[Any], count: int) -> NDArray[Any]:
    """The columns of each row's `count` highest scores, which lie in the `count` blocks with the highest maxima."""
    height, width = scores.shape
    blocks = width // _BLOCK
    if blocks <= 2 * count:
        return np.argpartition(scores, -count)[:, -count:]
    maxima = scores[:, : blocks * _BLOCK].reshape(height, _BLOCK, blocks).max(axis=1)
    columns = (np.argpartition(maxima, -count)[:, -count:, None] + blocks * np.arange(_BLOCK)).reshape(height, -1)
    columns = np.hstack([columns, np.tile(np.arange(blocks * _BLOCK, width), (height, 1))])
    return np.take_along_axis(columns, np.argpartition(np.take_along_axis(scores, columns, 1), -count)[:, -count:], 1)
