"""Seeded simulations. A score of right and wrong is a count, so its coverage swings with the size of the table."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest
from sklearn.metrics import f1_score

from kedi_lang.quality.statistics import difference, interval, macro_f1

RUNS = 1500
SIZES = (50, 100, 300)
FRACTIONS = {
    "four fields": (0.6, lambda random, size: random.binomial(4, 0.6, size) / 4),
    "four easy fields": (0.95, lambda random, size: random.binomial(4, 0.95, size) / 4),
    "a similarity": (0.8, lambda random, size: random.beta(8, 2, size)),
    "mostly whole": (0.85, lambda random, size: np.where(random.random(size) < 0.7, 1, random.random(size))),
}


def disagreeing(wins, losses):
    def draw(random, size):
        gaps = random.choice([1, -1, 0], size, p=[wins, losses, 1 - wins - losses])
        return 1.0 * (gaps >= 0), 1.0 * (gaps <= 0)

    return wins - losses, draw


def independent(first, second):
    (one, draw_one), (other, draw_other) = FRACTIONS[first], FRACTIONS[second]
    return one - other, lambda random, size: (draw_one(random, size), draw_other(random, size))


@pytest.mark.parametrize(("size", "too_often"), [(50, 6), (100, 2), (200, 0), (500, 0)])
def test_the_interval_of_right_and_wrong_covers_the_truth(size, too_often):
    """Exactly, for each true score from 5% to 95%. In a small table, one count more is a step of several points."""
    lows, highs = np.transpose([interval([1.0] * right + [0.0] * (size - right)) for right in range(size + 1)])
    truths = np.arange(5, 96)[:, None] / 100
    coverages = (binom.pmf(np.arange(size + 1), size, truths) * ((lows <= truths) & (truths <= highs))).sum(axis=1)
    assert coverages.min() >= 0.93
    assert (coverages > 0.97).sum() == too_often
    assert coverages.mean() == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize(("right", "size"), [(0, 1), (0, 20), (13, 20), (20, 20), (499, 500)])
def test_for_right_and_wrong_it_is_wilsons(right, size):
    wilson = binomtest(right, size).proportion_ci(method="wilson")
    assert interval([1.0] * right + [0.0] * (size - right)) == pytest.approx(tuple(wilson))


@pytest.mark.parametrize("metric", FRACTIONS)
def test_the_interval_of_fractions_covers_the_truth(metric):
    (truth, draw), random = FRACTIONS[metric], np.random.default_rng(1)
    for size in SIZES:
        spans = map(interval, draw(random, (RUNS, size)))
        assert 0.93 <= np.mean([low <= truth <= high for low, high in spans]) <= 0.97, size


@pytest.mark.parametrize(
    ("truth", "draw"),
    [
        disagreeing(0.1, 0.1),
        disagreeing(0.25, 0.25),
        disagreeing(0.1, 0.03),
        disagreeing(0.4, 0.05),
        independent("a similarity", "a similarity"),
        independent("mostly whole", "mostly whole"),
        independent("four easy fields", "four fields"),
    ],
)
def test_a_difference_covers_the_truth_and_equals_are_seldom_told_apart(truth, draw):
    random = np.random.default_rng(2)
    for size in SIZES:
        found = list(map(difference, *draw(random, (RUNS, size))))
        assert 0.93 <= np.mean([one.low <= truth <= one.high for one in found]) <= 0.97, size
        assert all((one.p < 0.05) != (one.low <= 0 <= one.high) for one in found)
        told_apart = np.mean([one.p < 0.05 for one in found])
        assert told_apart <= 0.06 if truth == 0 else told_apart >= 0.9 or size < 300


def test_a_few_rows_prove_nothing():
    assert difference([1.0], [0.0]).p == difference([1.0] * 9, [1.0] * 9).p == 1
    assert difference([1.0] * 3, [0.0] * 3).p > 0.05
    assert difference([0.1 + 0.2] * 99, [0.3] * 99).p == 1
    same = difference([1.0] * 20, [1.0] * 20)
    assert same.low < -0.05 < 0.05 < same.high


def test_macro_f1_is_scikit_learns():
    random = np.random.default_rng(3)
    wanted, got = random.choice(list("abcd"), 60).tolist(), random.choice(list("bcde"), 60).tolist()
    assert macro_f1(wanted, got) == pytest.approx(f1_score(wanted, got, average="macro"))


def test_a_failed_row_misses_its_label():
    assert macro_f1(list("aabb"), ["a", None, "b", "b"]) == pytest.approx((2 / 3 + 1) / 2)
