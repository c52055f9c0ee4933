"""`with_examples`."""

import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.errors import KediError
from tests.support.embedded import install_encoder
from tests.support.fake_provider import sure
from tests.support.jobs import cell, paid
from tests.support.similar import OnAnotherCpu, by_words

SORT = '@sort(text) -> str:\n  >> <text> is for [team: Literal["cards", "loans", "app"]].\n  = `team`\n= `sort`'
SEEN = {
    "text": ["card lost abroad", "loan rate high", "app crashes daily", "card lost", "loan paid early"],
    "team": ["cards", "loans", "app", "cards", "loans"],
}


@pytest.fixture
def session(provider):
    with kedi.interactive(embedder=by_words, adapter="direct") as opened:
        yield opened


@pytest.fixture
def sort(session):
    return session.execute(SORT)


def shown(request):
    """Each example's text before the template's own words, with its reply."""
    replies = [json.loads(turn["content"]) for turn in request.messages if turn["role"] == "assistant"]
    return [(prompt.partition(" is ")[0], reply) for prompt, reply in zip(request.prompts, replies, strict=False)]


@pytest.mark.parametrize("adapter", ["direct", "pydantic", "langchain", "dspy"])
def test_the_most_similar_rows_are_earlier_turns(provider, adapter):
    with kedi.interactive(embedder=by_words, adapter=adapter) as session:
        session.execute(SORT).with_examples(pd.DataFrame(SEEN), "team", k=2)("my card lost")
    sent = json.dumps(provider.requests[0].messages)
    assert 0 < sent.index("card lost abroad") < sent.index("card lost is") < sent.index("my card lost")
    assert "loan rate" not in sent


@pytest.mark.parametrize(
    ("rows", "expected"), [(pd.DataFrame(SEEN), "team"), (pl.DataFrame(SEEN), "team"), (SEEN["text"], SEEN["team"])]
)
def test_a_row_never_sees_itself(sort, provider, rows, expected):
    sort.with_examples(rows, expected, k=1).map(["card lost"])
    assert shown(provider.requests[0]) == [("card lost abroad", {"team": "cards"})]


def test_equal_examples_are_shown_once_and_k_may_exceed_them(sort, provider):
    sort.with_examples(["a b", "a b", "c"], ["app", "app", "loans"])("a")
    assert shown(provider.requests[0]) == [("c", {"team": "loans"}), ("a b", {"team": "app"})]


def test_only_rows_whose_examples_change_are_paid_for_again(sort, provider):
    rows = ["my card lost", "my loan rate high"]
    cell(sort.with_examples(SEEN["text"], SEEN["team"], k=1).map)(rows)
    paid(provider)
    cell(sort.with_examples([*SEEN["text"], "my loan rate high now"], [*SEEN["team"], "loans"], k=1).map)(rows)
    assert [request.prompt.partition(" is ")[0] for request in provider.requests] == ["my loan rate high"]


def test_examples_follow_a_variable_of_the_template(session, provider):
    sort = session.execute("[bank] = Old\n" + SORT.replace(">> ", ">> At <bank>: "))
    taught = sort.with_examples(SEEN["text"], SEEN["team"], k=2)
    taught.map(["x"])
    session.execute("[bank] = New")
    taught.map(["x"])
    assert [{prompt[:6] for prompt in request.prompts} for request in provider.requests] == [{"At Old"}, {"At New"}]


def test_records_and_several_captures_can_be_taught(session, provider):
    source = "~Who(name, age: int)\n@find(text) -> Who:\n  >> <text> is {}.\n  = `{}`\n= `find`"
    rows, wanted = ["Ada 36"], [{"name": "Ada", "age": 36}]
    session.execute(source.format("[who: Who]", "who")).with_examples(rows, wanted)("Bo 4")
    session.execute(source.format("[name], [age: int]", "Who(name=name, age=age)")).with_examples(rows, wanted)("Bo 4")
    assert list(map(shown, provider.requests)) == [[("Ada 36", {"who": wanted[0]})], [("Ada 36", wanted[0])]]


def test_a_query_with_two_parameters(provider):
    @kedi.query
    def same(left: str, right: str = "none") -> bool:
        """kedi
        >> <left>, <right> is one thing: [a: bool]
        = `a`
        """

    seen = pd.DataFrame({"left": ["a", "a"], "right": ["none", "b"], "same": [False, True]})
    with kedi.context(embedder=by_words):
        same.with_examples(seen, "same")("a")
    assert shown(provider.requests[0]) == [("a, b", {"a": True})]


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (">> <text> [a]\n  >> <a> [b]\n  = `b`", "makes more than one"),
        ("= `text`", "makes none"),
        (">> <text> [a]\n  = `a.upper()`", "returns 'CARDS' when it has captured 'cards'"),
    ],
)
def test_a_procedure_that_cannot_be_taught_is_refused_at_once(session, provider, body, fault):
    with pytest.raises(KediError, match=f"one template call and returns what it captured, and odd {fault}"):
        session.execute(f"@odd(text):\n  {body}\n= `odd`").with_examples(SEEN["text"], SEEN["team"])
    assert not provider.requests


@pytest.mark.parametrize(
    ("rows", "expected", "k", "fault"),
    [
        (["a", "b"], ["app"], 8, r"\b1\b"),
        (pd.DataFrame(SEEN), "teem", 8, "team"),
        (["a", "b"], ["app", "card"], 8, r"(?s)position 1.*cards"),
        (pd.DataFrame({"text": ["a", None], "team": "app"}), "team", 8, "position 1"),
        ([], [], 8, "no rows"),
        (["a"], ["app"], 0, "k cannot be 0"),
    ],
)
def test_bad_examples_are_refused_at_once(sort, rows, expected, k, fault):
    with pytest.raises(KediError, match=fault):
        sort.with_examples(rows, expected, k)


def test_it_combines_and_pickles(sort, provider):
    provider.script = lambda request: sure(0.5, team="app")
    taught = sort.with_examples(SEEN["text"], SEEN["team"], k=1)
    copy = pickle.loads(pickle.dumps(taught.with_escalation("openai-chat:large")))
    with kedi.context(embedder=by_words):
        assert copy.map(["app crashes"], confidence=True) == [("app", 0.5)]
    sort.with_votes(1).with_examples(SEEN["text"], SEEN["team"], k=1)("app crashes")
    assert [request.body["model"] for request in provider.requests] == ["fake", "large", "fake"]
    assert list(map(shown, provider.requests)) == [[("app crashes daily", {"team": "app"})]] * 3
    with pytest.raises(KediError, match="has examples already"):
        taught.with_votes(3).with_examples(["a"], ["app"])


def test_a_replay_shows_the_recorded_examples_without_an_encoder(provider, tmp_path):
    def run(mode, embedder):
        with kedi.interactive(embedder=embedder, cassette=tmp_path / "calls.jsonl", cassette_mode=mode) as session:
            return session.execute(SORT).with_examples(SEEN["text"], SEEN["team"], k=2).map(["card", "loan", "x"])

    other = OnAnotherCpu(10)
    assert run("auto", OnAnotherCpu(0)) == run("replay", other)
    assert (len(provider.requests), other.texts) == (3, [])


def test_the_embedded_encoder_goes_by_meaning(provider):
    install_encoder()
    with kedi.interactive() as session:
        session.execute(SORT).with_examples(SEEN["text"], SEEN["team"], k=1)("the program keeps freezing")
    assert shown(provider.requests[0]) == [("app crashes daily", {"team": "app"})]


def taught_and_rated(cassette, mode):
    with kedi.interactive(
        embedder=by_words, model="openai-chat:fake", cassette=cassette, cassette_mode=mode
    ) as session:
        return session.execute(SORT).with_examples(SEEN["text"], SEEN["team"], k=1).map(["app"], confidence=True)


def test_a_cassette_of_version_1_with_examples_and_a_confidence_replays():
    assert taught_and_rated(Path(__file__).with_name("taught_version_1.jsonl"), "replay") == [("app", 0.75)]


def test_dask_rows_get_their_examples_from_the_chosen_embedder(provider):
    def by_first_letter(texts):
        return [[text[0] in "ml", text.endswith(("early", "crashes"))] for text in texts]

    with kedi.interactive(embedder=by_first_letter, adapter="direct") as session:
        taught = session.execute(SORT).with_examples(pd.DataFrame(SEEN), "team", k=np.int64(1))
        rows = pd.Series(["my app crashes"])
        taught.map(dd.from_pandas(rows, 1), concurrency=np.int64(2)).compute(scheduler="sync")
    assert shown(provider.requests[0]) == [("loan paid early", {"team": "loans"})]


def test_examples_take_constants_and_follow_a_variable_that_only_some_read(session, provider):
    session.execute("[note] = old")
    noted = '@noted(text, place):\n  [more] = `note * ("loan" in text)`\n  >> <place> <text> <more> [team]\n  = <team>'
    taught = session.execute(f"{noted}\n= `noted`").with_examples(pd.DataFrame(SEEN), "team", k=1, place="Oslo")
    session.execute("[note] = new")
    taught("loan rate", "Rome")
    assert provider.requests[0].prompts[0].startswith("Oslo loan rate high new")


@pytest.mark.parametrize(("result", "wanted"), [("`n`", 2), ("<`n`>", "2"), ("<n>", "2")])
def test_labels_take_the_form_in_which_an_untyped_procedure_returns_its_capture(session, provider, result, wanted):
    provider.script = lambda request: {"n": 2}
    rate = session.execute(f"@rate(text) -> Any:\n  >> <text> is [n: Literal[1, 2]].\n  = {result}\n= `rate`")
    compared = kedi.compare({"taught": rate.with_examples(["a", "b"], [1, 2])}, ["c"], [2])
    assert (compared.scores["taught"].score, list(compared.to_frame()["wanted"])) == (1, [wanted])
