import pickle
import re

import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.errors import KediError
from kedi_lang.model.events import Progress
from tests.support.fake_provider import HttpError
from tests.support.jobs import cell, paid
from tests.support.programs import Watcher

PROGRAM = """
> adapter: direct
> model: openai-chat:gpt-4o-mini
~Order(item: str, count: int, size: Literal["S", "L"])
@triage(ticket):
  >> <ticket> is for [team: Literal["billing", "tech", "sales"]].
  = <team>
@order(ticket) -> Order:
  >> <ticket> orders [order: Order].
  = `order`
@judge(got, wanted) -> bool:
  >> <got> means <wanted>: [same: bool].
  = `same`
= `triage, order, judge`
"""
TEAMS = ["billing", "tech", "tech", "sales"] * 10
DEV = {"id": list(range(100, 140)), "ticket": [f"{team} {at}" for at, team in enumerate(TEAMS)], "team": TEAMS}


def script(request):
    """The small model takes sales for billing, and the large one fails on one row."""
    if "order" in request.schema["properties"]:
        return {"order": {"item": "pen", "count": 2, "size": "S"}}
    if "same" in request.schema["properties"]:
        return request.prompt.startswith("tech")
    team, is_small = request.prompt.split()[0], "mini" in request.body["model"]
    if not is_small and request.prompt.startswith("tech 1 "):
        raise HttpError(400)
    return {"team": "billing" if is_small and team == "sales" else team}


@pytest.fixture
def procedures(session, provider):
    provider.script = script
    return session.execute(PROGRAM)


@pytest.fixture
def variants(procedures):
    return {"small": procedures[0], "large": procedures[0].using(model="openai-chat:gpt-4o")}


def test_scores_and_the_rows_behind_them(variants):
    result = kedi.compare(variants, pd.DataFrame(DEV).set_index("id"), expected="team")
    small, large = result.scores.values()
    assert (small.score, small.failed, small.calls, large.score, large.failed) == (0.75, 0, 40, 0.975, 1)
    assert (small.low, small.high, small.macro_f1) == pytest.approx((0.598, 0.858, (2 / 3 + 1 + 0) / 3), abs=1e-3)
    assert small.cost == pytest.approx(40 * (20 * 0.15 + 5 * 0.6) / 1e6)
    assert small.seconds > 0
    found, reverse = result.difference("large", "small"), result.difference("small", "large")
    assert 0 < found.low < found.delta == pytest.approx(0.225)
    assert (reverse.low, reverse.p) == (-found.high, found.p)
    assert result.confusion("small").to_dict("index")["sales"] == {"billing": 10, "tech": 0, "sales": 0}
    assert result.confusion("large").loc["tech"].to_dict() == {"billing": 0, "tech": 19, "sales": 0, "(failed)": 1}
    assert result.mistakes("small").loc[103].tolist() == ["sales 3", "sales", "billing", 0]
    assert "400" in result.mistakes("large").loc[101, "error"]
    assert result.to_frame().loc[103].to_dict() == {
        "ticket": "sales 3",
        "wanted": "sales",
        "small": "billing",
        "large": "sales",
    }
    assert repr(pickle.loads(pickle.dumps(result.scores))) == repr(result.scores)
    with pytest.raises(KeyError, match="Did you mean small"):
        result.mistakes("smal")


def test_polars_and_lists_give_the_same(variants, monkeypatch):
    triage = variants["small"]
    result = kedi.compare(triage, pl.DataFrame(DEV | {"triage": TEAMS}), "team")
    assert result.to_frame().row(3, named=True) == {
        "id": 103,
        "ticket": "sales 3",
        "triage_": "sales",
        "wanted": "sales",
        "triage": "billing",
    }
    assert result.confusion("triage").row(2) == ("sales", 10, 0, 0)
    assert result.mistakes()["position"].to_list() == list(range(3, 40, 4))
    assert kedi.compare(triage, iter(DEV["ticket"]), iter(TEAMS)).mistakes().index.tolist() == list(range(3, 40, 4))
    assert kedi.compare(triage, pl.Series(["tech 1"]), ["tech"]).mistakes().shape == (0, 5)
    monkeypatch.setattr("kedi_lang.quality.comparison.find_spec", lambda name: None)
    wrong = {"ticket": "sales 3", "wanted": "sales", "got": "billing", "score": 0, "position": 0}
    assert kedi.compare(triage, ["sales 3"], ["sales"]).mistakes() == [wrong]


def test_the_display_is_the_same_when_nothing_is_paid_for(variants, provider):
    with Watcher() as watcher:
        first = kedi.compare(variants, DEV["ticket"], TEAMS)
    assert {event.label for event in watcher.seen(Progress)} == {"small", "large"}
    assert len(paid(provider)) == 80
    again = kedi.compare(variants, DEV["ticket"], TEAMS)
    assert len(paid(provider)) == 1
    assert (repr(again), again._repr_html_()) == (repr(first), first._repr_html_())
    assert re.sub(" +", " ", repr(first)).splitlines() == [
        "2 variants on 40 rows",
        "variant score 95% interval macro F1 failed calls tokens cost",
        "small 75.0% 59.8% to 85.8% 0.556 0 40 1,000 $0.0002",
        "large 97.5% 87.1% to 99.6% 0.991 1 40 975 $0.0039",
        "large is 22.5 points ahead of small (95% interval +6.3 to +37.6, p = 0.0071). That is unlikely to be chance.",
        "Always answering 'tech' would score 50.0%.",
        "large failed on 1 row, first with ModelCallError. See .mistakes('large').",
    ]
    assert "Score against cost" in first._repr_html_()
    assert "That may be noise." in repr(kedi.compare(variants, DEV["ticket"][:8], TEAMS[:8]))
    marked_up = kedi.compare({"<b>": variants["small"], "[red]": variants["small"]}, ["tech 2"], ["tech"])
    assert "<b>" not in marked_up._repr_html_()
    assert "<b> and [red] score the same" in repr(marked_up)


def test_it_starts_no_pass_and_shares_answers_with_map(variants, provider):
    @cell
    def work(triage, rows):
        kedi.compare(triage, rows, ["tech"] * 2)
        triage.map(rows)
        kedi.compare({"a": triage, "b": triage}, rows, ["tech"] * 2)

    work(variants["small"], ["tech 2", "tech 2"])
    assert len(paid(provider)) == 2


def test_the_variants_share_a_budget(session, procedures, provider):
    session.execute("> budget:\n  request_limit: 50")
    variants = {"a": procedures[0], "b": procedures[0].using(system="Be brief.")}
    with pytest.raises(kedi.RunBudgetExceeded, match="pays only for the answers that are missing"):
        kedi.compare(variants, DEV["ticket"], TEAMS)
    assert len(provider.requests) == 50


def test_a_variant_that_always_fails_scores_nothing(variants, provider):
    provider.script = lambda request: "no JSON"
    score = kedi.compare(variants["small"], DEV["ticket"], TEAMS, concurrency=1).scores["triage"]
    assert (score.score, score.failed, score.macro_f1) == (0, 40, 0)
    assert score.cost > 0


def test_records_are_scored_field_by_field(procedures):
    wanted = pd.DataFrame({"item": ["pen", "ink"], "count": [2, 3], "size": ["S", "S"]})
    result = kedi.compare(procedures[1], ["a", "b"], wanted)
    score = result.scores["order"]
    assert (score.score, score.macro_f1) == (pytest.approx(2 / 3), None)
    assert {name: (one.score, one.macro_f1) for name, one in score.fields.items()} == {
        "item": (0.5, None),
        "count": (0.5, None),
        "size": (1, 1),
    }
    assert re.search(r"count +50.0%", repr(result))
    assert result.mistakes().loc[1, ["wanted.count", "got.count"]].tolist() == [3, 2]
    assert result.confusion().to_dict() == {"S": {"S": 2}}
    assert result.confusion("order", "item").loc["ink", "pen"] == 1
    assert kedi.compare(procedures[1], ["a", "b"], wanted[["count", "size"]]).scores["order"].score == 0.75
    near = kedi.compare(procedures[1], ["a", "b"], wanted, lambda got, wanted: got.count / wanted.count)
    assert near.scores["order"].score == pytest.approx(5 / 6)


def test_a_query_with_a_constant_and_a_dict_for_a_result(provider):
    @kedi.query(adapter="direct")
    def sized(text: str, unit: str) -> dict:
        """kedi
        >> <text> is [count: int] <unit> of [item].
        = `{"count": count, "item": item}`
        """

    provider.script = lambda request: {"count": 2, "item": "rope"}
    result = kedi.compare(sized, ["a"], pl.DataFrame({"count": [2], "item": ["wire"]}), unit="metres")
    assert (result.scores["sized"].score, result.scores["sized"].cost) == (0.5, None)


def test_a_procedure_as_the_metric_is_paid_for_once(procedures, provider):
    triage, _, judge = procedures
    for calls in (8, 0):
        assert kedi.compare(triage, DEV["ticket"][:4], TEAMS[:4], judge).scores["triage"].score == 0.5
        assert len(paid(provider)) == calls


@pytest.mark.parametrize("mark", [2, -1, float("nan"), None, "1"])
def test_a_metric_gives_0_to_1(variants, mark):
    with pytest.raises(ValueError, match=r"from 0 to 1, but gave .* at position 0"):
        kedi.compare(variants["small"], ["tech 2"], ["tech"], lambda got, wanted: mark)


def test_a_fault_in_any_variant_comes_before_any_call(procedures, provider):
    triage, order, _ = procedures
    for arguments, message in [
        (({"a": triage, "b": order}, ["x"], ["tech"]), "expected result of order at position 0"),
        (({"a": triage, "b": len}, ["x"], ["tech"]), "the variant 'b' must be a procedure"),
        (([triage], ["x"], ["tech"]), "a dict of procedures"),
        (({}, ["x"], ["tech"]), "a dict of procedures"),
        ((triage, [], []), "no rows"),
        ((triage, ["x"], ["tech"], "f1"), "the metric cannot be 'f1'"),
        ((triage, ["x"], ["tech"], lambda got: 1), "a function of (got, wanted)"),
    ]:
        with pytest.raises(KediError, match=re.escape(message)):
            kedi.compare(*arguments)
    assert not provider.requests


def test_a_constant_goes_to_the_variants_that_take_it(session, procedures):
    hinted = session.execute("@hinted(ticket, hint):\n  >> <ticket> <hint> [team]\n  = <team>\n= `hinted`")
    variants, rows = {"plain": procedures[0], "hinted": hinted}, (["tech 0"], ["tech"])
    result = kedi.compare(variants, *rows, hint="Be brief.")
    assert [one.score for one in result.scores.values()] == [1, 1]
    assert pickle.loads(pickle.dumps(result)).to_frame().equals(result.to_frame())
    with pytest.raises(KediError, match="'batch'") as refused:
        kedi.compare(variants, *rows, hint="", batch=True)
    assert refused.value.hint == "Leave it out here: batch is a keyword of .map."
