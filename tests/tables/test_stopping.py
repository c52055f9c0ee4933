"""When a job gives up early, and what it refuses before it pays."""

import pickle

import pandas as pd
import pytest

import kedi
from kedi.errors import KediTypeExecutionError, RowNotRun
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.tables import job
from tests.support.fake_provider import HttpError
from tests.support.jobs import SAY, cell, paid

BAD = [f"bad {n}" for n in range(60)]


@pytest.fixture
def mapped(session, provider):
    def script(request):
        if request.prompt.startswith("bad"):
            raise HttpError(400, "no")
        return "fine"

    provider.script = script
    return cell(session.execute(SAY).map)


@pytest.mark.parametrize("concurrency", [1, 8, 64])
def test_bad_rows_at_the_top_block_no_other(mapped, concurrency):
    assert mapped([*BAD, "good", "too"], errors="keep", concurrency=concurrency)[60:] == ["fine"] * 2


def test_failed_rows_that_are_retried_are_all_tried(mapped, provider):
    mapped(["good", *BAD], errors="keep")
    paid(provider)
    assert all("no" in error.message for error in mapped(BAD, errors="keep")) and paid(provider) == sorted(BAD)


def test_a_job_that_stops_names_the_rows_that_it_did_not_try_and_goes_further_each_time(mapped):
    tried = []
    for _ in range(2):
        with pytest.raises(kedi.BatchError, match="first 20 rows failed alike") as caught:
            mapped(pd.Series(BAD), errors="keep", concurrency=1)
        errors, untried = caught.value.errors, caught.value.untried
        assert sorted([*errors, *untried]) == list(range(60))
        assert caught.value.partial["error"].str.startswith("RowNotRun").to_numpy().nonzero()[0].tolist() == untried
        tried.append(len(errors))
    assert tried[0] == 20 and tried[1] > 30


def test_a_list_holds_an_error_for_each_row_that_a_budget_kept_out(session, mapped):
    session.execute("> budget:\n  request_limit: 1")
    with pytest.raises(kedi.RunBudgetExceeded) as caught:
        mapped(["a", "b", "c"], errors="keep", concurrency=1)
    assert list(map(type, caught.value.partial)) == [str, kedi.RunBudgetExceeded, RowNotRun]


def test_a_replay_stops_where_its_recording_did_and_goes_on_where_that_went_on(mapped, monkeypatch, tmp_path):
    def outcomes():
        with pytest.raises(kedi.BatchError) as caught:
            mapped([f"{row}!" for row in BAD], concurrency=1)
        return caught.value.message, mapped(["good", *BAD], errors="keep")[0], len(mapped(BAD, errors="keep"))

    monkeypatch.setenv("KEDI_CASSETTE", str(tmp_path / "calls.jsonl"))
    recorded = outcomes()
    monkeypatch.setenv("KEDI_CASSETTE_MODE", "replay")
    assert outcomes() == recorded and "failed alike" in recorded[0]


def test_rows_run_only_a_window_ahead_of_a_slow_one(monkeypatch):
    def slow_first(n):
        started.append(n)
        while n == 0 and len(started) < 5:
            pass
        return max(started)

    monkeypatch.setattr(job, "_WINDOW", 5)
    started = []
    with kedi.interactive(env={"slow_first": slow_first}) as session:
        furthest = session.execute("@f(n: int) -> int:\n  = `slow_first(n)`\n= `f`").map(range(50), concurrency=3)
    assert furthest[0] == 4 and sorted(started) == list(range(50))


EDITED = {
    "a result": "@f(text) -> Fact:\n  >> <text> [fact: Fact]\n  = `fact`",
    "a list": "@f(text) -> list[Fact] | None:\n  >> <text> [facts: list[Fact]]\n  = `facts`",
    "a result that Python builds": "@f(text) -> Fact:\n  >> <text> [mood]\n  = `Fact(mood)`",
    "an argument": "@g(fact: Fact):\n  = x\n@f(text):\n  >> <text> [fact: Fact]\n  = <g(<fact>)>",
    "a field": "~Case(fact: Fact)\n@f(text) -> Any:\n  >> <text> [fact: Fact]\n  = `Case(fact)`",
}


@pytest.mark.parametrize("case", EDITED)
def test_an_edited_type_is_refused_before_a_row_is_paid_for(session, provider, case):
    f = session.execute(f"~Fact(mood)\n{EDITED[case]}\n= `f`")
    session.execute("~Fact(mood)")
    assert len(f.map(["run again"])) == len(paid(provider))
    session.execute("~Fact(mood, stars: int = `1`)")
    with pytest.raises(KediTypeExecutionError, match=r"Fact has changed since \w+ was defined"):
        f.map(["a"])
    if "-> " in EDITED[case] and case != "a field":
        with pytest.raises(KediTypeExecutionError, match="Run the definition of f again"):
            f("a")
    assert paid(provider) == []
    assert len(session.execute(f"{EDITED[case]}\n= `f`").map(["a"])) == 1


@pytest.mark.parametrize("method", ["map", "estimate"])
def test_a_row_that_would_print_as_ten_gigabytes_is_refused_unprinted(session, provider, method):
    f = session.execute("@f(texts: list):\n  [r] << <texts>\n  = <r>\n= `f`")
    with pytest.raises(kedi.BatchError, match="limit of 20 MB"):
        getattr(f, method)([["x" * 10**6] * 10**4])


@pytest.mark.parametrize(
    "start",
    [
        lambda outer: outer.map([["a"], ["b"]]),
        lambda outer: list(outer.stream([["a"], ["b"]])),
        lambda outer: kedi.reduce(["a", "b"], outer),
    ],
    ids=["map", "stream", "reduce"],
)
def test_a_failure_that_stops_a_job_within_a_row_stops_the_outer_job_as_the_same_class(provider, session, start):
    def refuse(request):
        raise HttpError(401, "a wrong key")

    provider.script = refuse
    session.execute(SAY)
    outer = session.execute("@outer(texts: list[str]):\n  = `say.map(texts)[0]`\n= `outer`")
    with pytest.raises(kedi.BatchError, match="a wrong key") as raised:
        start(outer)
    assert isinstance(raised.value, SharedCallError) and raised.value.stopped_by is SharedCallError
    assert raised.value.hint.lower().count("running again") == 1
    assert pickle.loads(pickle.dumps(raised.value)).stopped_by is SharedCallError
