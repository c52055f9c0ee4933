import dask.dataframe as dd
import pandas as pd
import pytest
from aiohttp import web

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
