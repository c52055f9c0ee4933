"""`kedi.join`, `dedupe`, `top` and `reduce`."""

import _thread
import random
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi_lang.api.sessions import open_session
from kedi_lang.model.events import Caution, Progress
from kedi_lang.model.source import Source
from kedi_lang.tables.whole import candidates
from tests.support.fake_provider import HttpError
from tests.support.jobs import paid
from tests.support.programs import Watcher
from tests.support.similar import OnAnotherCpu, by_words

LEFT = ["sony kdl40 tv", "canon sd1100 camera", "bosch shx45 dishwasher"]
RIGHT = ["camera canon sd1100", "oak table", "tv sony kdl40", "sony ps3 console", "canon ink", "red kettle"]
MATCHES = [(0, 2), (1, 0)]
NUMBERS = [str(number) for number in random.Random(1).sample(range(40), 40)]
PROGRAM = """> adapter: direct
@same(a, b) -> bool:
  >> <a>|<b>|same [yes: bool]
  = `yes`
@larger(a, b) -> bool:
  >> <a>|<b>|larger [yes: bool]
  = `yes`
@glue(parts: list[str]):
  [joined] = `"+".join(parts)`
  >> <joined>||glue [text]
  = <text>
= `same, larger, glue`"""


def is_same(a, b):
    return set(a.split()) == set(b.split())


def judging(request):
    a, b, question = request.prompts[0].split("|")
    if question.startswith("glue"):
        return {"text": f"({a})"}
    return {"yes": is_same(a, b) if question.startswith("same") else int(a) > int(b)}


@kedi.query(adapter="direct")
def alike(a: str, b: str) -> bool:
    """kedi
    >> <a>|<b>|same [yes: bool]
    = `yes`
    """


@pytest.fixture(autouse=True)
def _cheap_embedder():
    kedi.configure(embedder=by_words)


@pytest.fixture
def procedures(provider):
    provider.script = judging
    with closing(open_session()) as session:
        yield session.execute(Source(PROGRAM, "<test>")).result


@pytest.fixture(params=["join", "dedupe", "top", "reduce"])
def job(request, procedures):
    """A call that takes several requests, and what it must give."""
    same, larger, glue = procedures
    return {
        "join": (lambda **more: kedi.join(LEFT, RIGHT, same, 3, **more), MATCHES),
        "dedupe": (lambda **more: kedi.dedupe(LEFT + RIGHT, same, 2, **more), [0, 1, 2, 1, 3, 0, 4, 5, 6]),
        "top": (lambda **more: kedi.top(list("31975208"), larger, 3, **more), ["9", "8", "7"]),
        "reduce": (lambda **more: kedi.reduce(list("abcdefg"), glue, 2, **more), "(((a+b)+(c+d))+((e+f)+g))"),
    }[request.param]


def test_a_job_obeys_a_budget_resumes_shows_progress_and_is_paid_once(job, provider):
    run, wanted = job
    with kedi.context(budget=kedi.RunBudget(request_limit=4)), pytest.raises(kedi.RunBudgetExceeded, match="4 of"):
        run(concurrency=1)
    with Watcher() as watcher:
        assert run() == wanted
    asked, last = paid(provider), watcher.seen(Progress)[-1]
    assert len(asked) == len(set(asked)) > 4
    assert last.finished and last.done == last.total >= len(asked) and "4 reused" in last.detail
    assert run() == wanted and not paid(provider)
    assert run(resume=False) == wanted and paid(provider) == asked


def test_an_interrupted_job_keeps_its_answers(job, provider):
    def interrupting(request):
        if len(provider.requests) == 4:
            _thread.interrupt_main()
        return judging(request)

    (run, wanted), provider.script = job, interrupting
    with pytest.raises(KeyboardInterrupt):
        run(concurrency=1)
    assert run() == wanted
    assert len(provider.requests) - len(set(paid(provider))) <= 2


def test_a_failed_call_is_named_and_alone_is_asked_again(job, provider):
    def failing(request):
        if len(provider.requests) == 2:
            raise HttpError(400, "refused")
        return judging(request)

    (run, wanted), provider.script = job, failing
    with pytest.raises(kedi.BatchError, match=r"1 of \d+ \w+ failed. The first, of the rows at \d+ \w+ \d+") as raised:
        run(concurrency=1)
    assert len(raised.value.errors) == 1 and isinstance(raised.value.partial, list)
    assert run() == wanted
    assert len(provider.requests) == len(set(paid(provider))) + 1


def test_a_cassette_replays_a_job_where_the_vectors_differ(job, provider, tmp_path):
    run, wanted = job
    with kedi.context(cassette=tmp_path / "c.jsonl", embedder=OnAnotherCpu(0)):
        assert run() == wanted and paid(provider)
    with kedi.context(cassette=tmp_path / "c.jsonl", cassette_mode="replay", embedder=(other := OnAnotherCpu(50))):
        assert run() == wanted and not paid(provider) and not other.texts
        with Watcher() as watcher:
            run(resume=False)
    assert "refresh" in watcher.seen(Caution)[0].text


def test_sorted_rows_ask_nothing_new(procedures, provider):
    same, larger, _ = procedures
    for step in (1, -1):
        kedi.join(LEFT[::step], RIGHT[::step], same, 2)
        kedi.dedupe((LEFT + RIGHT)[::step], same, 2)
        assert kedi.top(NUMBERS[::step], larger, 2) == ["39", "38"]
        assert bool(paid(provider)) == (step == 1)


def test_join_asks_about_each_rows_candidates_with_queries_and_variants(procedures, provider):
    assert kedi.join(LEFT, RIGHT, alike, candidates=2) == MATCHES
    asked = paid(provider)
    assert len(asked) == 6 and any("sony kdl40 tv|sony ps3 console" in prompt for prompt in asked)
    assert kedi.join(LEFT, RIGHT, procedures[0].with_votes(3), candidates=1) == MATCHES
    assert kedi.join(LEFT, RIGHT, lambda a, b: alike(a, b), candidates=2) == MATCHES
    # Each pair's first vote was stored.
    assert len(paid(provider)) == 3


def test_equal_rows_are_asked_once_and_empty_ones_never(procedures, provider):
    same = procedures[0]
    found = kedi.join(["a b", None, "a b", " "], ["b a", float("nan"), "b a", "b a", "c"], same, candidates=1)
    assert found == [(one, other) for one in (0, 2) for other in (0, 2, 3)] and len(paid(provider)) == 1
    assert kedi.dedupe(["x", None, "x", None, "y \ud800"], is_same) == [0, 1, 0, 2, 3]


def test_empty_tables_ask_nothing(procedures, provider):
    same, larger, _ = procedures
    assert kedi.join([], RIGHT, same) == kedi.join(LEFT, [], same) == kedi.dedupe([], same) == []
    assert kedi.top([], larger, 3) == kedi.top(NUMBERS, larger, 0) == []
    assert (kedi.dedupe(["a"], same), kedi.top(["1"], larger, 3)) == ([0], ["1"])
    for library in (pd, pl):
        empty = library.DataFrame({"name": LEFT}).head(0)
        assert kedi.join(empty, library.DataFrame({"name": RIGHT}), same).shape == (0, 2)
        assert len(kedi.dedupe(empty, same)) == len(kedi.top(empty, larger, 2)) == 0
    assert not provider.requests


@pytest.mark.parametrize("library", [pd, pl])
def test_tables_give_tables_of_their_library(library):
    left = library.DataFrame({"id": [7, 8, 9], "name": LEFT})
    right = library.DataFrame({"name": RIGHT, "price": [1.5, 2.0, None, 4.0, 5.0, 6.0]})

    def by_name(a, b):
        return is_same(a["name"], b["name"])

    joined = kedi.join(left, right, by_name)
    assert type(joined) is library.DataFrame and list(joined.columns) == ["id", "name", "name_right", "price"]
    assert list(joined["id"]) == [7, 8] and list(joined["name_right"]) == [RIGHT[2], RIGHT[0]]
    assert list(kedi.join(left["name"], right["name"], is_same).columns) == ["name", "name_right"]
    assert list(kedi.join(LEFT, right["name"], is_same)["left"]) == LEFT[:2]
    other = (pl if library is pd else pd).DataFrame({"name": RIGHT})
    assert list(kedi.join(left, other, by_name)["name_right"]) == [RIGHT[2], RIGHT[0]]
    groups = kedi.dedupe(library.DataFrame({"name": ["a b", "c", "b a"]}), by_name)
    assert type(groups) is library.Series and groups.name == "group" and list(groups) == [0, 1, 0]
    assert list(kedi.top(left, lambda a, b: a["id"] > b["id"], 2)["name"]) == LEFT[:0:-1]
    assert list(kedi.top(left["id"], lambda a, b: a > b, 5)) == [9, 8, 7]
    assert kedi.reduce(left["id"], lambda parts: sum(parts), 2) == 24


def test_pandas_keeps_the_left_index_and_a_named_right_one():
    left, right = pd.Series(LEFT, list("xxy")), pd.Series(RIGHT, pd.Index(list("abcdef"), name="sku"))
    joined = kedi.join(left, right, is_same)
    assert list(joined.index) == ["x", "x"] and joined.to_dict("list")["sku"] == ["c", "a"]
    assert list(kedi.dedupe(left, is_same).index) == list("xxy")


def test_a_frames_row_becomes_what_the_parameter_takes(session):
    @dataclass
    class Item:
        id: int

    def judge(a: str, b: Item, note):
        return not seen.append((a, b, note))

    frame, seen = pd.DataFrame({"id": [1.0], "name": ["fox"], "note": [None]}), []
    kedi.join(frame, frame, judge, note="!")
    kedi.join(frame[["name"]], frame, judge, note="?")
    assert seen == [("id: 1.0\nname: fox", Item(1), "!"), ("fox", Item(1), "?")]
    typed = session.execute(
        "~Pet(id: int, name: str)\n@same(a: Pet, b: dict) -> bool:\n  = `a.id == b['id']`\n= `same`"
    )
    assert len(kedi.join(frame, frame, typed, candidates=1)) == 1
    with pytest.raises(kedi.errors.KediError, match=r"position 0 makes no Pet.*name"):
        kedi.join(frame[["id"]], frame, typed)


def test_candidates_come_by_spelling_and_else_by_meaning():
    def by_topic(texts):
        return [[1.0, 0.0] if text in ("couch", "sofa") else [0.0, 1.0] for text in texts]

    with kedi.context(embedder=by_topic):
        found = kedi.join(["couch", "KDL-40V"], ["lamp", "kdl-52w", "sofa", "kdl-40v5"], lambda a, b: True, 1)
    assert found == [(0, 2), (1, 3)]


def test_the_shortcuts_for_large_tables_find_the_same_candidates(monkeypatch):
    chance = random.Random(0)
    right = [f"acme widget {''.join(chance.choices('abcdefgh', k=10))}" for _ in range(3_000)]
    for name, value in {"_MEETINGS_ANYWAY": 0, "_MEETINGS_A_ROW": 300, "_SCORES_AT_ONCE": 20_000}.items():
        monkeypatch.setattr(candidates, name, value)
    with kedi.context(embedder=lambda texts: np.ones((len(texts), 2))):
        found = kedi.join([text[:-1] for text in right[::-111]], right, lambda a, b: True, 1)
    assert found == list(enumerate(range(2_999, 0, -111)))


def test_dedupe_skips_the_pairs_that_are_connected():
    rows, asked = [f"{name} {number}" for name in ("alpha ltd", "omega inc") for number in range(8)], []
    groups = kedi.dedupe(rows, lambda a, b: not asked.append((a, b)) and a[:5] == b[:5])
    assert groups == [0] * 8 + [1] * 8 and len(asked) == 14


@pytest.mark.parametrize("judge", ["true", "coin", "always", "never"])
def test_top_10_of_1000_takes_at_most_1200_calls_whatever_the_judge_says(judge):
    chance, asked = random.Random(0), []

    def better(a, b):
        asked.append((a, b))
        return {"true": a > b, "coin": chance.random() < 0.5, "always": True, "never": False}[judge]

    best = kedi.top(range(1000), better, 10, concurrency=1)
    assert len(set(best)) == 10 and len(asked) == len(set(map(frozenset, asked))) <= 1200
    assert judge != "true" or best == list(range(999, 989, -1))


def test_reduce_keeps_the_order_for_every_count():
    for count in range(1, 14):
        sizes, rows = [], list("abcdefghijklm"[:count])
        assert kedi.reduce(rows, lambda parts, sizes=sizes: sizes.append(len(parts)) or "".join(parts), 3) == "".join(
            rows
        )
        assert max(sizes) <= 3 and (min(sizes) > 1 or count == 1)


def test_what_cannot_work_is_refused_before_any_call(procedures, provider, session):
    same, larger, glue = procedures
    wordy, count = session.execute(
        "@say(a, b):\n  = <a><b>\n@count(all: list[str]) -> int:\n  = `len(all)`\n= `say, count`"
    )
    clashing = pd.DataFrame({"name": LEFT, "name_right": LEFT})
    for call, cause in [
        (lambda: kedi.join(LEFT, RIGHT, wordy), "needs a yes or a no from say, which returns str"),
        (lambda: kedi.join(LEFT, RIGHT, lambda a, b: "no"), "must give True or False"),
        (lambda: kedi.join(LEFT, same, RIGHT), "cannot be called"),
        (lambda: kedi.join("text", RIGHT, same), "kedi.join takes rows"),
        (lambda: kedi.join(LEFT, [*RIGHT, 4], same), "position 6, as same takes it, must be str"),
        (lambda: kedi.join(LEFT, RIGHT, same, candidates=0), "candidates cannot be 0"),
        (lambda: kedi.join(LEFT, RIGHT, same, batch=True), "unexpected keyword argument 'batch'"),
        (lambda: kedi.join(clashing, clashing[["name"]], same), "name_right, which is taken"),
        (lambda: kedi.dedupe(LEFT, lambda a: True), "with two rows"),
        (lambda: kedi.dedupe(pl.LazyFrame({"a": LEFT}), same), "takes rows"),
        (lambda: kedi.top(["1", None], larger, 1), "position 1"),
        (lambda: kedi.top(NUMBERS, larger, 2.5), "k cannot be"),
        (lambda: kedi.top(NUMBERS, larger, 2, concurrency=0), "concurrency cannot be"),
        (lambda: kedi.reduce([], glue), "no rows"),
        (lambda: kedi.reduce(NUMBERS, glue, fan_in=1), "fan_in cannot be 1"),
        (lambda: kedi.reduce(NUMBERS, count), "will also get its own results, which are int"),
        (lambda: kedi.reduce(NUMBERS, wordy, b="!"), "gives say a list"),
    ]:
        with pytest.raises(kedi.errors.KediError, match=cause):
            call()
    assert not provider.requests


def test_numbers_decide_between_rows_whose_texts_are_equal(provider):
    phones = pd.DataFrame({"name": "phone", "gb": range(40)})
    joined = kedi.join(phones.astype({"gb": float})[30:33], phones, lambda a, b: a["gb"] == b["gb"], 1)
    assert list(joined["gb_right"]) == [30, 31, 32]
    provider.script = lambda request: False
    kedi.dedupe(phones[:8], alike, 2)
    assert paid(provider)
    kedi.dedupe(phones[:8][::-1], alike, 2)
    assert not paid(provider)


def test_a_joined_table_names_all_of_its_right_side_apart():
    def columns(left, right):
        return list(kedi.join(left, right, lambda a, b: True).columns)

    table = pd.DataFrame({"id": [7], "name": ["oak"]})
    assert columns(table.set_index("id"), table.set_index("id")) == ["name", "id_right", "name_right"]
    assert columns(pl.DataFrame({"a": ["oak"]}), table.set_index("id")) == ["a", "id", "name"]
    assert columns(pl.DataFrame({"a": ["oak"]}), pd.DataFrame(["oak"])) == ["a", "0"]
    nested = pd.concat({"x": table[["name"]]}, axis=1)
    assert columns(nested, nested) == [("x", "name"), ("x", "name_right")]


def test_a_function_without_a_signature_and_a_table_without_columns():
    assert kedi.reduce(range(25), max) == 24
    assert list(kedi.dedupe(pd.DataFrame(index=range(2)), alike)) == [0, 1]
