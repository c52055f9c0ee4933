"""The guarantee of `agreement=`, on many small made-up tables."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from kedi_lang.quality.audit import Audit
from kedi_lang.quality.teaching import Teaching

ROWS = 500
KINDS = ("noisy", "imbalanced", "sorted", "unlearnable", "borderline")


class MadeUp:
    """Three clusters, and a model whose label mostly follows them."""

    def __init__(self, kind, seed):
        chance = np.random.default_rng(seed)
        self.truth = chance.choice(3, ROWS, p=[0.9, 0.07, 0.03] if kind == "imbalanced" else None)
        if kind == "sorted":
            self.truth.sort()
        points = np.eye(6)[self.truth] + chance.normal(size=(ROWS, 6)) * 0.3
        self.points = points / np.linalg.norm(points, axis=1, keepdims=True)
        # At "borderline", labelling every row by its cluster just misses the target, and no vector shows where.
        is_random = chance.random(ROWS) < {"noisy": 0.2, "unlearnable": 1, "borderline": 0.09}.get(kind, 0)
        self.truth[is_random] = chance.choice(3, is_random.sum())
        self.asked = []

    def vectors(self):
        return self.points

    def ask(self, rows):
        self.asked += rows.tolist()
        return self.truth[rows]

    def choose(self, labels, choose):
        return choose()


def test_in_200_runs_the_guarantee_is_broken_in_at_most_10():
    broken, asked = 0, {kind: [] for kind in KINDS}
    with threadpool_limits(1):
        for seed in range(200):
            table = MadeUp(kind := KINDS[seed % len(KINDS)], seed)
            # Every other table has rows that stand for several, as with `unique=True`.
            weights = np.random.default_rng(seed).geometric(0.4 if seed % 2 else 1, ROWS)
            rows, labels, bound = Teaching(table, [f"{seed} {n}" for n in range(ROWS)], weights, 0.95, 0.25).perform()
            assert sorted([*table.asked, *rows]) == list(range(ROWS)) and bound <= 0.05 * weights.sum()
            broken += weights[rows] @ (table.truth[rows] != labels) > bound
            asked[kind].append(len(table.asked) / ROWS)
    assert broken <= 10
    assert min(asked["unlearnable"]) == 1
    assert max(np.mean(asked["imbalanced"]), np.mean(asked["sorted"])) < 0.5
    assert np.mean(asked["borderline"]) < 0.9


@pytest.mark.parametrize("weight", [1, 5])
def test_the_bound_holds_though_it_is_looked_at_after_every_few_draws(weight):
    """The wrong rows weigh `weight`, and the others 1."""
    chance, broken = np.random.default_rng(0), 0
    is_wrong = np.arange(400) < 60 // weight
    weights = np.where(is_wrong, weight, 1)
    for _ in range(200):
        audit, order = Audit(), np.argsort(chance.exponential(size=400) / weights)
        for start in range(0, 200, 20):
            drawn, left = order[start : start + 20], order[start + 20 :]
            audit.note_draws(weights[drawn], is_wrong[drawn], weights[order[start:]].sum())
            if audit.most_wrong(weights[left].sum()) < weights[left] @ is_wrong[left]:
                broken += 1
                break
    assert broken <= 10


def test_a_clean_audit_bounds_the_errors_nearly_as_tightly_as_an_exact_test():
    audit = Audit()
    audit.note_draws(np.ones(300, int), np.zeros(300, bool), 100_000)
    # The rule of three gives 1%.
    assert 1_000 < audit.most_wrong(99_700) < 1_600
