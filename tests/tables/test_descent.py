import itertools
import threading

import pytest

import kedi
from kedi.errors import BatchError
from kedi_lang.tables import descent, workers


def procedure(body, **names):
    session = kedi.interactive(env=names)
    return session, session.execute(f"@leaf(n: int) -> int:\n  = `n`\n@f(n: int) -> int:\n{body}\n= `f`")


@pytest.fixture(autouse=True)
def few_threads(monkeypatch):
    monkeypatch.setattr(workers, "_spare_threads", threading.Semaphore(32))


@pytest.fixture
def lead_never_lapses(monkeypatch):
    monkeypatch.setattr(descent, "_SHORTEST_LEAD", 1e9)
    monkeypatch.setattr(descent, "_LONGEST_LEAD", 1e9)


@pytest.mark.parametrize("first", ["0", "leaf.map([n])"])
def test_only_one_branch_of_an_endless_descent_reaches_the_limit(first, lead_never_lapses):
    visits = itertools.count()
    session, f = procedure(f"  `next(visits), {first}`\n  = `f.map([n, n])[0]`", visits=visits)
    with session, pytest.raises(BatchError, match="limit of 200"):
        f.map([0])
    # All 32 threads would make thousands.
    assert 199 <= next(visits) < 1000


def test_a_lone_branch_never_waits_for_its_own_jobs(lead_never_lapses):
    session, f = procedure("  = `n and f.map([n - 1])[0] + leaf.map([1])[0] + leaf.map([1])[0]`")
    with session:
        assert f.map([30]) == [60]


def test_deep_branches_that_wait_for_each_other_both_get_on(monkeypatch):
    monkeypatch.setattr(descent, "_SHORTEST_LEAD", 0.01)
    monkeypatch.setattr(workers, "_spare_threads", threading.Semaphore(64))
    bottom = threading.Barrier(2, timeout=30)
    session, f = procedure("  = `sum(f.map([n - 1] * (1 + (n == 16)))) if n else bottom.wait() + 1`", bottom=bottom)
    with session:
        assert f.map([16]) == [3]
