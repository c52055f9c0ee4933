import dask.dataframe as dd
import pandas as pd
import pytest
from aiohttp import web

from kedi_lang.model.errors import ConfigurationError, KediExecutionError
from tests.support.batch_jobs import double_in
from tests.support.fake_provider import sure
from tests.support.jobs import SAY, cell


@pytest.fixture
def say(session, provider):
    def counting_tokens(request):
        choice = {"message": {"content": "ok"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 12 + len(request.prompt) // 4, "completion_tokens": 2}
        return web.json_response({"choices": [choice], "usage": usage})

    provider.script = counting_tokens
    return session.execute("> model: openai-chat:gpt-4o-mini\n" + SAY)


def table(long_at, column="text"):
    rows = pd.DataFrame({"text": [f"Short note {n}" for n in range(200)], "extra": ""})
    rows.loc[long_at, column] = "Many words. " * 4000
    return rows


@pytest.mark.parametrize("lazy", [False, True], ids=["pandas", "Dask"])
@pytest.mark.parametrize(
    "rows", [table([3, 7, 150]), table([20]), table([3, 7], "extra")], ids=["missed", "sampled", "not in the prompt"]
)
def test_a_few_long_rows_count_as_much_as_they_weigh(say, rows, lazy):
    estimate = say.estimate(dd.from_pandas(rows, npartitions=3) if lazy else rows)
    tokens = sum(12 + len(text) // 4 for text in rows["text"])
    assert estimate.input_tokens == pytest.approx(tokens, rel=0.25)
    assert estimate.cost == pytest.approx(estimate.input_tokens * 0.15e-6 + 400 * 0.6e-6, rel=0.01)


@pytest.mark.parametrize("recorded", [False, True], ids=["stored", "recorded"])
def test_new_calls_are_those_that_a_map_then_makes(session, say, provider, monkeypatch, tmp_path, recorded):
    def check(function, rows):
        estimate, _ = function.estimate(rows), provider.requests.clear()
        assert function.estimate(rows).new_calls == estimate.new_calls
        cell(function.map)(rows)
        assert estimate.new_calls == len(provider.requests)
        assert estimate.new_cost == pytest.approx(estimate.cost * estimate.new_calls / estimate.calls, rel=0.1)
        return estimate

    if recorded:
        monkeypatch.setenv("KEDI_CASSETTE", str(tmp_path / "calls.jsonl"))
        monkeypatch.setenv("KEDI_STORE", "off")
    rows = [f"Note {n}" for n in range(100, 200)]
    assert "stored" not in repr(check(say, rows[1::2]))
    assert ("Not stored yet: 45 calls, $" in repr(check(say, rows))) is not recorded
    assert check(say, rows).new_calls == check(session.execute(SAY.replace("say", "tell")), rows).new_calls == 0
    assert check(session.execute(SAY.replace("<text>", "Now <text>")), rows).new_calls == 95


def test_a_changed_value_makes_the_calls_new_and_an_unused_argument_does_not(session, say):
    styled = session.execute("[style] = dry\n" + SAY.replace("<text>", "<style> <text>"))
    rows = pd.DataFrame({"text": list(map(str, range(50))), "extra": 1})
    styled.map(rows)
    assert styled.estimate(rows.assign(extra=2)).new_calls == 0
    session.execute("[style] = warm")
    assert [styled.estimate(rows).new_calls for _ in range(2)] == [45, 45]


def test_unique_rows_are_counted_once(say, provider):
    rows = pd.Series([f"Note {n % 20}" for n in range(200)])
    say.map(list(rows[:10]) * 3)
    estimate, _ = say.estimate(rows, unique=True, errors="keep"), provider.requests.clear()
    assert (estimate.rows, estimate.distinct, estimate.calls) == (200, 20, 20)
    assert repr(estimate).startswith("200 rows, 20 distinct: about 20 calls")
    say.map(rows, unique=True)
    assert estimate.new_calls == len(provider.requests) == 7
    assert say.estimate(rows, unique=True, resume=False).new_calls == 20
    assert say.estimate([], unique=True).calls == 0


def test_batches_cost_half_and_take_the_providers_time(say):
    live, batched = (say.estimate(list(map(str, range(40))), batch=batch) for batch in (False, True))
    assert (batched.cost, batched.new_cost) == pytest.approx((live.cost / 2, live.new_cost / 2))
    assert (batched.calls, batched.seconds) == (40, None) and "batch price, up to 24 hours" in repr(batched)


def test_confidence_counts_every_vote_and_the_answers_that_lack_it(session, provider):
    provider.script, rows = lambda request: sure(0.5, twice=2), list(range(40))
    double = double_in(session)
    cell(double.map)(rows)
    estimate, _ = double.estimate(rows, confidence=True), provider.requests.clear()
    cell(double.map)(rows, confidence=True)
    assert estimate.new_calls == len(provider.requests) == 35
    voted = double.with_votes(5)
    assert [voted.estimate(rows, confidence=confidence).calls for confidence in (False, True)] == [120, 200]


def test_with_a_student_the_estimate_is_a_ceiling(session, provider):
    provider.script = lambda request: {"odd": True}
    is_odd = session.execute("@is_odd(n: int) -> bool:\n  >> That <n> is odd is [odd: bool].\n  = `odd`\n= `is_odd`")
    estimate = is_odd.estimate(range(500), agreement=0.95)
    assert (estimate.calls, len(provider.requests)) == (500, 5) and "That is the most" in repr(estimate)


def test_what_a_map_would_refuse_is_refused(say):
    with pytest.raises(ConfigurationError, match="is for choices"):
        say.estimate(["a"], agreement=0.95)
    with pytest.raises(ConfigurationError, match="does not work on Dask"):
        say.estimate(dd.from_pandas(table([]), npartitions=2), unique=True)
    with pytest.raises(KediExecutionError, match="no batch API"):
        say.using(fallback="groq:llama").estimate(["a"], batch=True)


def test_a_parameter_wins_over_a_keyword_that_the_first_release_did_not_take(session, provider):
    f = session.execute("@f(n, resume, batch):\n  [said] << <n> <resume> <batch>\n  = <said>\n= `f`")
    provider.script = lambda request: "ok"
    assert f.estimate(["1"], resume="CV", batch="B7").calls == 1 and provider.requests[0].prompt == "1 CV B7"


def test_a_cost_is_not_known_while_one_model_has_no_price(session, provider):
    provider.script = lambda request: sure(0.5, twice=2)
    double = double_in(session)
    assert double.estimate([1]).cost > 0
    estimate = double.with_escalation("openai-chat:unlisted").estimate([2])
    assert (estimate.calls, estimate.cost, estimate.new_cost) == (2, None, None)
