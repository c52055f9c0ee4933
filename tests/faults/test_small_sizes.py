"""The checks of `make faults` at a size that the suite can afford, and that they do notice a fault."""

import sys

import psutil
import pytest

from tests.faults import limits, load, parsers
from tests.faults.fuzzing import Target, edited, fuzz


@pytest.mark.parametrize("name", parsers.TARGETS)
def test_a_reader_keeps_its_promise_for_damaged_input(name, tmp_path):
    with parsers.TARGETS[name](tmp_path) as target:
        found = fuzz(target, 1000, seed=0)
    assert found.faults == {} and found.outcomes.keys() == {"read", "refused"}


def test_the_fuzzer_counts_distinct_inputs_and_keeps_the_shortest_that_shows_a_fault():
    tried = []
    target = Target(lambda chance: edited(chance, ["1234"], ["x"]), lambda text: tried.append(text) or str(int(text)))
    found = fuzz(target, 300, seed=0)
    assert len(tried) == len(set(tried)) == found.outcomes.total() == 300
    assert list(found.faults.values()) == [""]


def test_a_failing_third_loses_no_row(tmp_path, quick_retries):
    assert [holds for _, holds in load.failing_third(tmp_path, size=0.005, seed=0)] == [True] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
def test_a_case_is_judged_by_its_words_and_killed_past_a_cap(tmp_path, provider, monkeypatch):
    assert limits.try_limit("10,001 iterations", tmp_path, provider)[1]
    monkeypatch.setattr(limits, "MOST_BYTES", 2**20)
    before = psutil.Process().children()
    line, holds = limits.try_limit("sandbox time", tmp_path, provider)
    assert "passed the cap on memory" in line and not holds and psutil.Process().children() == before
