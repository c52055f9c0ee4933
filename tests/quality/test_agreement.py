"""`.map(agreement=...)`."""

import enum
import itertools
import random
import re
from collections import Counter
from typing import Literal

import pandas as pd
import polars as pl
import pytest

import kedi
from kedi_lang.model.events import Progress, Report
from tests.support.fake_batches import FakeBatches
from tests.support.fake_provider import HttpError
from tests.support.jobs import cell, paid
from tests.support.programs import Watcher
from tests.support.similar import OnAnotherCpu

_chance = random.Random(0)
TEXTS = [f"{topic} {topic} n{number}" for number in range(300) for topic in [_chance.choice(["card", "cash", "loan"])]]
TEAMS = [text[:4] for text in TEXTS]


@kedi.query(adapter="direct")
def triage(text: str) -> Literal["card", "cash", "loan"]:
    """kedi
    >> <text>|[team: Literal["card", "cash", "loan"]]
    = `team`
    """


@pytest.fixture(autouse=True)
def _a_model_that_reads_the_first_word(provider):
    provider.script = lambda request: {"team": request.prompts[0][:4]}
    kedi.configure(embedder=OnAnotherCpu(0))


def asked(provider):
    return sorted(prompt.partition("|")[0] for prompt in paid(provider))


def test_the_student_labels_most_rows_and_the_display_says_what_is_certified(provider):
    frame = pd.DataFrame({"text": TEXTS}, index=range(1000, 1300))
    with Watcher() as watcher:
        result = triage.map(frame, agreement=0.9)
    assert list(result.columns) == ["triage", "source"] and list(result["triage"]) == TEAMS
    assert sorted(frame["text"][result["source"] == "model"]) == (first := asked(provider)) and len(first) < 160
    assert set(result["source"]) == {"model", "student"} and watcher.seen(Progress)[-1].done == 300
    (report,) = watcher.seen(Report)
    assert f"about {len(first)} of 300 rows, and the student saved {300 - len(first)} calls" in report.heading
    assert 90 <= float(re.search(r"at least ([\d.]+)%", report.heading)[1]) < 100
    # In another order and another container, it is the same job.
    assert cell(triage.map)(TEXTS[::-1], agreement=0.9) == TEAMS[::-1]
    assert list(cell(triage.map)(pl.Series(TEXTS), agreement=0.9)["source"]) == list(result["source"])
    assert not provider.requests


def test_a_stop_or_a_failed_row_costs_no_call_more_than_one_clean_run(provider):
    answer, count = provider.script, itertools.count()

    def failing_once(request):
        if next(count) == 50:
            raise HttpError(400, "refused")
        return answer(request)

    provider.script = failing_once
    with pytest.raises(kedi.BatchError, match="1 of 300 rows failed") as failed:
        triage.map(TEXTS, agreement=0.9)
    assert len(failed.value.untried) == 200
    with kedi.context(budget=kedi.RunBudget(request_limit=10)), pytest.raises(kedi.RunBudgetExceeded):
        triage.map(pd.Series(TEXTS), agreement=0.9)
    assert Counter(kedi.last_map["source"].dropna()) == {"model": 109}
    result = triage.map(pd.Series(TEXTS), agreement=0.9)
    assert len(provider.requests) == (result["source"] == "model").sum() + 1


def test_a_cassette_replays_where_the_vectors_differ(provider, tmp_path):
    with kedi.context(cassette=tmp_path / "c.jsonl"):
        recorded = triage.map(pd.Series(TEXTS), agreement=0.9)
    paid(provider)
    with kedi.context(cassette=tmp_path / "c.jsonl", cassette_mode="replay", embedder=(other := OnAnotherCpu(50))):
        assert cell(triage.map)(pd.Series(TEXTS), agreement=0.9).equals(recorded)
    assert not provider.requests and not other.texts


def test_it_combines_with_unique_votes_and_kept_errors(provider):
    answer = provider.script

    def refusing_some(request):
        if re.search(r"n\d*00\|", request.prompts[0]):
            raise HttpError(400, "refused")
        return answer(request)

    provider.script = refusing_some
    rows = pd.Series([*TEXTS, *TEXTS[:150], None])
    result = triage.with_votes(3).map(rows, agreement=0.9, unique=True, errors="keep")
    assert list(result.columns) == ["triage", "source", "error"] and max(Counter(asked(provider)).values()) == 2
    assert result[:150].equals(result[300:450].set_axis(range(150)))
    assert "must be str" in result["error"].iloc[-1] and (result["source"].isna() == result["error"].notna()).all()
    done = result["error"].isna()
    assert list(result["triage"][done]) == list(rows[done].str[:4]) and (result["source"] == "student").sum() > 150


def test_each_round_is_one_batch(monkeypatch, provider):
    monkeypatch.setattr("kedi_lang.calls.dispatcher._SHORTEST_PAUSE", 0.005)
    with FakeBatches(provider.script) as batches:
        for name, value in batches.env.items():
            monkeypatch.setenv(name, value)
        cheap = triage.using(model="openai-chat:gpt-4o-mini")
        result = cheap.map(pd.Series(TEXTS * 2), agreement=0.9, batch=True, unique=True)
    assert list(result["triage"]) == TEAMS * 2 and not batches.requests
    assert batches.sizes[0] == 100 and 2 * sum(batches.sizes) == (result["source"] == "model").sum() < 400


class Size(enum.Enum):
    SMALL, LARGE = 1, 2


def test_booleans_enums_and_choices_returned_as_text_keep_their_types():
    with kedi.interactive(embedder=OnAnotherCpu(0)) as other:
        is_card, team = other.execute(
            "@is_card(text) -> bool | None:\n  = `{'card': True, 'cash': False}.get(text[:4])`\n"
            '@team(text):\n  [team: Literal["card", "cash", "loan"]] = `text[:4]`\n  = <team>\n= `is_card, team`'
        )
        assert is_card.map(TEXTS, agreement=0.9) == [{"card": True, "cash": False}.get(one) for one in TEAMS]
        assert team.map(TEXTS, agreement=0.9) == TEAMS

    @kedi.query(env={"Size": Size})
    def size(text: str) -> Size:
        """kedi
        = `Size(1 + text.startswith("card"))`
        """

    assert size.map(TEXTS, agreement=0.9) == [Size(1 + (one == "card")) for one in TEAMS]


def test_a_small_table_goes_to_the_model_with_no_embedder(provider):
    with kedi.context(embedder=lambda texts: 1 / 0), Watcher() as watcher:
        assert list(triage.map(pl.Series(TEXTS[:3]), agreement=0.95)["source"]) == ["model"] * 3
        assert triage.map(pd.Series([], dtype=str), agreement=0.95).shape == (0, 2)
    assert ["too few" in report.heading for report in watcher.seen(Report)] == [True]


def test_what_cannot_work_is_refused_before_any_call(provider, session):
    say, count = session.execute(
        "@say(text):\n  >> <text> [gist]\n  = <gist>\n@count(text) -> list[bool]:\n  = `[True]`\n= `say, count`"
    )
    for call, cause in [
        (lambda: say.map(TEXTS, agreement=0.9), "for choices and booleans, and say returns free text"),
        (lambda: count.map(TEXTS, agreement=0.9), r"count returns list\[bool\]"),
        (lambda: triage.map(TEXTS, agreement=0.9, confidence=True), "cannot go with confidence"),
        (lambda: triage.map(TEXTS, agreement=95), "agreement cannot be 95"),
        (lambda: triage.map(pd.DataFrame({"text": TEXTS, "source": "web"}), agreement=0.9), "column named source"),
        (lambda: triage.map(TEXTS, agreement=0.9), "the embedder"),
    ]:
        with kedi.context(embedder=lambda texts: 1 / 0), pytest.raises(kedi.errors.KediError, match=cause):
            call()
    assert not provider.requests
