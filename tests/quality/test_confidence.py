"""`.map(confidence=True)`, against the shapes in which providers send log-probabilities."""

import itertools
import math

import pandas as pd
import polars as pl
import pytest
from aiohttp import web

import kedi
from kedi_lang.model.events import Caution, Notice
from tests.support.fake_provider import HttpError, in_tokens, sure
from tests.support.jobs import cell, paid
from tests.support.native_apis import NativeApis
from tests.support.programs import Watcher

TEAM = 'Literal["card", "card_arrival", "card_lost", "cash", "café"]'
OPENING, CLOSING = ('{"', "team", '":"'), '"}'


def procedure(session, captures=f"[team: {TEAM}]", result="team", adapter="direct", returns="str"):
    return session.execute(
        f"> adapter: {adapter}\n@ask(text) -> {returns}:\n  >> <text>: {captures}\n  = `{result}`\n= `ask`"
    )


def confidence_of(ask):
    return ask.map(["a"], confidence=True)[0].confidence


@pytest.mark.parametrize(
    ("tokens", "value", "chance"),
    [
        # A label of several tokens has the product of theirs.
        (
            (*OPENING, {"card": 0.8, "cash": 0.2}, {"_": 0.9, '"}': 0.1}, {"lost": 0.75, "arr": 0.25}, CLOSING),
            "card_lost",
            0.8 * 0.9 * 0.75,
        ),
        # One that starts others must also end where they go on, in whichever way the ending is written.
        ((*OPENING, {"card": 0.8, "cash": 0.2}, {'"}': 0.5, "_": 0.4, '"': 0.1}), "card", 0.8 * 0.6),
        # The same label, cut into other tokens, is no rival.
        ((*OPENING, {"cash": 0.6, "cas": 0.3, "card": 0.1}, CLOSING), "cash", 0.9),
        # A start that other labels share could have led to any of them.
        ((*OPENING, {"cash": 0.6, "ca": 0.4}, CLOSING), "cash", 0.6),
        # A token spans the quote and the label's start.
        (('{"team":', {'"ca': 0.9, '"card': 0.1}, {"sh": 0.5, "rd": 0.5}, CLOSING), "cash", 0.45),
        # Half a character.
        ((*OPENING, {"caf": 0.7, "cash": 0.3}, b"\xc3", b"\xa9", CLOSING), "café", 0.7),
        # Doubt about white space and names is no doubt about the value.
        (({"{": 0.5, '{"': 0.5}, {' "': 0.4, '"': 0.6}, "team", '":"', "cash", {'"': 0.5, '"}': 0.5}, "}"), "cash", 1),
        # -9999.0
        ((*OPENING, {"cash": 0.0, "card": 1.0}, CLOSING), "cash", 0),
    ],
)
def test_it_is_the_chance_of_the_whole_label(session, provider, tokens, value, chance):
    provider.script = lambda request: in_tokens(*tokens)
    assert procedure(session).map(["a"], confidence=True) == [(value, pytest.approx(chance, abs=1e-6))]


@pytest.mark.parametrize(
    ("adapter", "model"),
    [("direct", "openai-chat:fake"), ("pydantic", "openai-chat:fake"), ("pydantic", "openai:fake")],
)
def test_each_api_is_asked_for_json_with_log_probabilities(session, provider, adapter, model):
    provider.script = lambda request: sure(0.7, team="cash")
    assert confidence_of(procedure(session, adapter=adapter).using(model=model)) == pytest.approx(0.7)
    assert provider.requests[0].output_tool is None


def test_gemini_has_a_shape_of_its_own(session, monkeypatch):
    chosen = [
        {"token": token, "logProbability": math.log(p)} for token, p in (('{"team":"', 1), ("cash", 0.6), ('"}', 1))
    ]
    result = {"chosenCandidates": chosen, "topCandidates": [{"candidates": [one]} for one in chosen]}
    content = {"role": "model", "parts": [{"text": '{"team":"cash"}'}]}
    reply = {"candidates": [{"content": content, "finishReason": "STOP", "logprobsResult": result}]}
    with NativeApis(lambda posted: web.json_response(reply)) as apis:
        for name, value in apis.env.items():
            monkeypatch.setenv(name, value)
        ask = procedure(session, adapter="pydantic").using(model="google:gemini-3.5-flash-lite")
        assert confidence_of(ask) == pytest.approx(0.6)
        assert apis.requests[0].body["generationConfig"]["responseLogprobs"] is True


@pytest.mark.parametrize(
    ("captures", "tokens", "chance"),
    [
        ("[a: bool]", ('{"a":', {"true": 0.6, " true": 0.1, "false": 0.3}, "}"), 0.7),
        ("[a: int]", ('{"a":', {"12": 0.5, "13": 0.5}, {"}": 0.8, "0": 0.2}), 0.4),
        ("[a: bool] [b: bool]", ('{"a":', {"true": 0.9}, ',"b":', {"false": 0.5}, "}"), 0.45),
        ("[why] [a: bool]", ('{"why":"', {"so": 0.1}, '","a":', {"true": 0.9}, "}"), 0.9),
        ("[a]", ('{"a":"', {"Ada": 0.5}, {" King": 0.8}, '"}'), 0.4),
        ("[a: list[int]]", ('{"a":[', {"1": 0.9}, {"]": 0.5, ",": 0.5}, "}"), 0.45),
        ("[a: bool]", ("<think>", {'{"a":false}': 0.01}, "</think>", '{"a":', {"true": 0.9}, "}"), 0.9),
    ],
)
def test_every_kind_of_capture_counts_but_an_explanation(session, provider, captures, tokens, chance):
    provider.script = lambda request: in_tokens(*tokens)
    assert confidence_of(procedure(session, captures, "a", returns="Any")) == pytest.approx(chance)


def test_a_row_has_its_lowest_call_and_one_without_calls_is_sure(session, provider):
    provider.script = lambda request: sure(0.9 if "first" in request.prompt else 0.6, a=True)
    both = session.execute(
        "@both(n: int) -> int:\n  > if: `n > 0`:\n    >> first [a: bool]\n    >> second [a: bool]\n  = `n`\n= `both`"
    )
    assert both.map([1, 0], confidence=True) == [(1, pytest.approx(0.6)), (0, 1)]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_table_gets_a_column(session, provider, library):
    def script(request):
        if request.prompt.startswith("b"):
            raise HttpError(400)
        return sure(0.75, team="cash")

    provider.script = script
    result = procedure(session).map(library.DataFrame({"text": ["a", "b"]}), confidence=True, errors="keep")
    assert list(result.columns) == ["ask", "confidence", "error"]
    assert result["confidence"][0] == 0.75
    assert pd.isna(result["confidence"][1])


def test_dask_gets_it_too(session, provider):
    import dask.dataframe as dd

    provider.script = lambda request: sure(0.75, team="cash")
    rows = dd.from_pandas(pd.DataFrame({"text": list("abcd")}), npartitions=2)
    assert list(procedure(session).map(rows, confidence=True).compute(scheduler="sync")["confidence"]) == [0.75] * 4
    for keyword in ({"unique": True}, {"agreement": 0.95}, {"batch": True}):
        with pytest.raises(kedi.errors.ConfigurationError, match="does not work on Dask"):
            procedure(session).map(rows, **keyword)
    assert len(provider.requests) == 4


def test_a_column_of_that_name_is_refused_and_a_parameter_wins(session, provider):
    with pytest.raises(kedi.errors.KediError, match="confidence"):
        procedure(session).map(pd.DataFrame({"text": ["a"], "confidence": [1]}), confidence=True)
    own = session.execute("@own(text, confidence: bool) -> bool:\n  = `confidence`\n= `own`")
    assert own.map(["a"], confidence=True) == [True]
    assert not provider.requests


def refusing(request):
    if request.body.get("logprobs"):
        raise HttpError(400, "logprobs are not supported with reasoning models.")
    return {"team": "cash"}


@pytest.mark.parametrize("script", [lambda request: {"team": "cash"}, refusing])
def test_a_model_without_them_costs_one_call_at_most(session, provider, script):
    provider.script = script
    with pytest.raises(kedi.BatchError, match=r"(?s)gives no log-probabilities.*with_votes"):
        procedure(session).map(map(str, range(200)), confidence=True, errors="keep")
    assert len(provider.requests) == 1


def test_claude_is_refused_without_a_call(session, provider):
    ask = procedure(session, adapter="pydantic").using(model="anthropic:claude-sonnet-4-5")
    with pytest.raises(kedi.BatchError, match="with_votes"):
        ask.map(["a"], confidence=True)


def test_it_is_stored_and_an_answer_without_it_is_asked_again_with_a_note(session, provider):
    provider.script = lambda request: sure(0.75, team="cash")
    ask = procedure(session)
    assert cell(ask.map)(["a"]) == ["cash"]
    assert "logprobs" not in provider.requests[0].body
    with Watcher() as watcher:
        assert ask.map(["a"], confidence=True) == [("cash", 0.75)]
    assert "kept without a confidence" in watcher.seen(Caution)[0].text
    assert len(paid(provider)) == 2
    assert cell(ask.map)(["a"], confidence=True) == [("cash", 0.75)]
    assert cell(ask.map)(["a"]) == ["cash"]
    assert not paid(provider)


def test_it_is_recorded(provider, tmp_path):
    provider.script = lambda request: sure(0.75, team="cash")

    def run(mode, **keywords):
        with kedi.interactive(cassette=tmp_path / "calls.jsonl", cassette_mode=mode) as session:
            return cell(procedure(session).map)(["a"], **keywords)

    run("auto")
    with pytest.raises(kedi.BatchError, match="without a confidence"):
        run("replay", confidence=True)
    assert run("auto", confidence=True) == run("replay", confidence=True) == [("cash", 0.75)]
    assert run("replay") == ["cash"]
    assert len(provider.requests) == 2


@pytest.mark.parametrize("mode", ["auto", "refresh"])
@pytest.mark.parametrize("later_rows", [["a"], ["a", "a"]])
def test_asking_again_for_it_leaves_earlier_cells_their_answers(provider, tmp_path, mode, later_rows):
    numbers = itertools.count()
    provider.script = lambda request: sure(0.75, team=f"#{next(numbers)}")

    def notebook(mode):
        with kedi.interactive(cassette=tmp_path / "calls.jsonl", cassette_mode=mode) as session:
            ask = cell(procedure(session, "[team]").map)
            return ask(["a"]), ask(["a"], confidence=True), ask(later_rows), ask(later_rows, confidence=True)

    for _ in range(2):
        plain, rated, plain_later, rated_later = recorded = notebook(mode)
        assert plain != [rated[0].value] and (plain_later[:1], rated_later[:1]) == (plain, rated)
        assert len(set(plain_later)) == len(set(rated_later)) == len(later_rows)
        paid(provider)
        assert notebook("replay") == notebook("auto") == recorded and not paid(provider)


def test_a_job_that_asks_in_another_manner_is_no_repeat(session, provider):
    provider.script = lambda request: sure(0.75, team="cash")
    ask = procedure(session)
    with Watcher() as watcher:
        ask.map(["a", "b"], confidence=True), ask.map(["a", "b"]), ask.map(["a", "b"], unique=True)
        assert len(paid(provider)) == 2 and not watcher.seen(Notice)
        ask.map(["a", "b"])
    assert len(paid(provider)) == 2 and "repeats a finished one" in watcher.seen(Notice)[0].text


def test_a_cached_query_has_it(provider):
    @kedi.query(cache=True)
    def spam(text: str) -> bool:
        """kedi
        >> <text> is spam: [a: bool]
        = `a`
        """

    provider.script = lambda request: sure(0.75, a=True)
    assert spam("a") is True
    assert spam.map(["a"], confidence=True) == [(True, 0.75)]
