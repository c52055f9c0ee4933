"""`.map` against a provider: faults, limits and the answer store."""

import _thread
import asyncio
import random
import stat
from collections import Counter

import pandas as pd
import pytest

import kedi
from kedi_lang.model.events import Progress
from kedi_lang.system.home import kedi_home
from tests.support.fake_provider import Drop, HttpError
from tests.support.programs import Watcher

DOUBLE = "> adapter: direct\n@double(n: int) -> int:\n  >> Twice <n> is [twice: int].\n  = `twice`\n= `double`"


def number_in(request):
    return int(request.prompts[0].split()[1])


def doubling(request):
    return {"twice": 2 * number_in(request)}


def failing_at(*numbers):
    def script(request):
        if number_in(request) in numbers:
            raise HttpError(400, "no")
        return doubling(request)

    return script


def asked(provider):
    numbers, provider.requests = sorted(map(number_in, provider.requests)), []
    return numbers


@pytest.fixture(params=["in fibers", "in threads"])
def double(request, session, provider):
    provider.script = doubling
    return session.execute(DOUBLE if request.param == "in fibers" else DOUBLE.replace("  >>", "  `pass`\n  >>"))


@pytest.fixture
def store():
    return kedi_home() / "answers.db"


@pytest.mark.parametrize("adapter", ["direct", "pydantic"])
def test_on_a_bad_day_every_row_is_right_or_has_its_own_error(session, provider, quick_retries, adapter):
    chance = random.Random(7)

    def bad_day(request):
        roll = chance.random()
        if roll < 1 / 3:
            raise HttpError(chance.choice([429, 500, 503]))
        if roll < 0.4:
            raise Drop
        return '{"twice": ' if roll < 0.5 or number_in(request) == 13 else doubling(request)

    provider.script = bad_day
    numbers = pd.Series(range(200), index=[n // 2 for n in range(200)]).sample(frac=1, random_state=1)
    result = session.execute(DOUBLE.replace("direct", adapter)).map(numbers, concurrency=32, errors="keep")
    failed = result["error"].notna().to_numpy()
    assert result.index.equals(numbers.index) and 13 in numbers[failed].tolist() and failed.sum() < 20
    assert result["double"][~failed].tolist() == (numbers[~failed] * 2).tolist()
    assert result["double"][failed].isna().all()


def test_concurrency_is_reached_and_not_passed(double, provider):
    barrier = asyncio.Barrier(20)

    async def together(request):
        await asyncio.wait_for(barrier.wait(), 20)
        return doubling(request)

    provider.script = together
    with Watcher() as watcher:
        assert double.map(range(60), concurrency=20) == list(range(0, 120, 2))
    assert provider.peak == 20
    assert watcher.seen(Progress)[-1] == Progress("double", 60, 60, "rows", finished=True)


def test_a_wrong_key_stops_the_job_within_one_round(double, provider):
    def refuse(request):
        raise HttpError(401, "wrong key")

    provider.script = refuse
    with pytest.raises(kedi.BatchError, match="wrong key"):
        double.map(range(1000), concurrency=16, errors="keep")
    assert len(provider.requests) <= 16


@pytest.mark.parametrize("concurrency", [1, 7, 64])
def test_a_budget_lets_exactly_its_requests_out_and_keeps_their_answers(session, double, provider, concurrency):
    provider.latency = 0.01
    session.execute("> budget:\n  request_limit: 10")
    with pytest.raises(kedi.RunBudgetExceeded) as caught:
        double.map(range(100), concurrency=concurrency)
    assert isinstance(caught.value, kedi.BatchError) and caught.value.limit == len(provider.requests) == 10
    assert sum(value is not None for value in caught.value.partial) == 10


def test_only_rows_without_an_answer_are_asked_again(session, double, provider, store):
    provider.script = failing_at(3)
    double.map([1, 2, 2, 3], errors="keep")
    assert asked(provider) == [1, 2, 2, 3] and stat.S_IMODE(store.stat().st_mode) == 0o600
    provider.script = doubling
    mended = session.execute(DOUBLE.replace("= `twice`", "= `twice + 1`"))
    assert mended.map([3, 2, 2, 2, 1]) == [7, 5, 5, 5, 3]
    assert asked(provider) == [2, 3]
    mended.map([1])
    assert asked(provider) == []


def test_resume_false_asks_again(double, provider):
    provider.script = failing_at(2)
    double.map([1, 2], errors="keep")
    double.map([1, 2], errors="keep", resume=False)
    assert asked(provider) == [1, 1, 2, 2]


def test_a_small_trial_or_another_model_leaves_an_unfinished_jobs_answers(double, provider):
    provider.script = failing_at(9)
    double.map(range(10), errors="keep")
    double.map([0])
    double.using(model="openai-chat:rival").map(range(9))
    asked(provider)
    double.map(range(10), errors="keep")
    assert asked(provider) == [9]


def test_an_interrupt_keeps_the_finished_rows_and_repeats_only_those_in_flight(double, provider):
    async def interrupting(request):
        if number_in(request) >= 30:
            if number_in(request) == 33:
                _thread.interrupt_main()
            await asyncio.sleep(60)
        return doubling(request)

    provider.script = interrupting
    with pytest.raises(KeyboardInterrupt):
        double.map(range(50), concurrency=4)
    assert kedi.last_map == [*range(0, 60, 2), *[None] * 20]
    provider.script = doubling
    assert double.map(range(50)) == list(range(0, 100, 2))
    assert {number for number, times in Counter(asked(provider)).items() if times > 1} <= {30, 31, 32, 33}


def test_with_a_cassette_rows_replay_in_any_order(provider, tmp_path):
    provider.script = lambda request: {"twice": len(provider.requests)}
    with kedi.interactive(cassette=tmp_path / "calls.jsonl") as session:
        double = session.execute(DOUBLE)
        assert double.map([5, 5, 6], concurrency=1) == [1, 2, 3]
        assert double.map([6, 5, 5]) == [3, 1, 2]


def test_each_row_starts_with_empty_history(session, provider):
    session.execute(
        "> history: enabled\n[r] << before\n@chat(t):\n  [a] << one <t>\n  [b] << two\n`chat.map(['xy', 'xy'])`"
    )
    assert (
        sorted(request.prompts for request in provider.requests)
        == [["before"]] + [["one xy"]] * 2 + [["one xy", "two"]] * 2
    )


def test_a_map_inside_a_row_resumes_with_the_outer_job(session, double, provider):
    total = session.execute("@total(ns: list[int]) -> int:\n  = `sum(double.map(ns))`\n= `total`")
    provider.script = failing_at(4)
    assert total.map([[1, 2], [3, 4]], errors="keep", concurrency=1)[0] == 6
    asked(provider)
    provider.script = doubling
    assert (total.map([[1, 2], [3, 4]]), asked(provider)) == ([6, 14], [4])


def test_an_estimate_projects_from_spread_rows_whose_answers_the_map_reuses(double, provider):
    priced = double.using(model="openai-chat:gpt-4o-mini")
    estimate = priced.estimate(range(100), sample=4, rpm=6000)
    assert asked(provider) == [12, 37, 62, 87]
    assert (estimate.calls, estimate.tokens, estimate.cost) == (100, 2500, pytest.approx(0.0006))
    assert estimate.seconds >= 1 and "100 calls, 2,500 tokens, $0.0006" in repr(estimate)
    again = priced.estimate(range(100), sample=4)
    assert (again.tokens, again.cost, again.seconds) == (2500, estimate.cost, None)
    priced.map(range(100))
    assert len(asked(provider)) == 96


@pytest.fixture
def use_cassette(monkeypatch, tmp_path):
    def use(mode):
        monkeypatch.setenv("KEDI_CASSETTE", str(tmp_path / "calls.jsonl"))
        monkeypatch.setenv("KEDI_CASSETTE_MODE", mode)

    return use


def test_a_cassette_takes_over_the_answers_of_a_stopped_job(double, provider, use_cassette):
    provider.script = failing_at(2)
    double.map(range(4), errors="keep")
    provider.script = doubling
    asked(provider)
    for mode, paid_for in (("auto", [2]), ("replay", [])):
        use_cassette(mode)
        assert double.map(range(4)) == [0, 2, 4, 6]
        assert asked(provider) == paid_for


def test_a_replay_leaves_another_jobs_answers_alone(double, provider, monkeypatch, use_cassette):
    use_cassette("auto")
    double.map(range(2))
    monkeypatch.delenv("KEDI_CASSETTE")
    double.estimate(range(2))
    use_cassette("replay")
    double.map(range(2))
    monkeypatch.delenv("KEDI_CASSETTE")
    asked(provider)
    assert double.map(range(3)) == [0, 2, 4]
    assert asked(provider) == [2]


def test_a_stored_answer_outranks_a_cassettes_failure(double, provider, monkeypatch, use_cassette):
    use_cassette("auto")
    provider.script = failing_at(0)
    double.map([0], errors="keep")
    monkeypatch.delenv("KEDI_CASSETTE")
    provider.script = doubling
    double.estimate([0])
    use_cassette("auto")
    asked(provider)
    assert (double.map([0]), asked(provider)) == ([0], [])


def test_a_refreshed_cassette_takes_nothing_from_the_store(double, provider, use_cassette):
    double.estimate(range(2))
    asked(provider)
    use_cassette("refresh")
    double.map(range(2))
    assert asked(provider) == [0, 1]


def test_an_estimate_reads_the_same_in_a_replay(double, use_cassette):
    use_cassette("auto")
    made = double.estimate(range(50))
    use_cassette("replay")
    assert repr(double.estimate(range(50))) == repr(made)
    assert made.seconds > 0


def test_gaps_at_the_top_of_a_table_stop_nothing(double):
    found = double.map(pd.Series([None] * 25 + [1, 2]), errors="keep")
    assert found["double"].dropna().tolist() == [2, 4]


def test_gaps_do_not_hide_that_every_other_row_fails_alike(double, provider):
    provider.script = failing_at(*range(200))
    with pytest.raises(kedi.BatchError, match="first 20 rows failed alike"):
        double.map(pd.Series([None, *range(200)]), concurrency=1)
    assert len(provider.requests) == 20


@pytest.mark.parametrize(
    ("attempt", "hint"),
    [
        (lambda double: double.map(pd.Series([None])), "The cell is empty. Drop or fill such rows"),
        (lambda double: double.map(pd.DataFrame({"amount": [1]})), "table.rename(columns={'amount': 'n'})"),
        (lambda double: double.map([1], concurency=2), "Did you mean concurrency?"),
        (lambda double: double.map([1], model="openai:big"), ".using(model=...)"),
        (lambda double: double(pd.Series([1])), "use its .map()"),
    ],
)
def test_a_common_mistake_costs_nothing_and_its_hint_leads_the_right_way(double, provider, attempt, hint):
    with pytest.raises(kedi.errors.KediExecutionError) as caught:
        attempt(double)
    assert hint in caught.value.hint
    assert provider.requests == []


def test_a_constant_that_names_a_column_is_warned_of(session, caplog):
    pair = session.execute("@pair(text, product):\n  = <text> <product>\n= `pair`")
    pair.map(pd.DataFrame({"review": ["good"], "product": ["kettle"]}), text="review")
    assert "text='review' gives every row the word itself" in caplog.text
