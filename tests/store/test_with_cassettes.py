"""A cassette comes first, and in `auto` mode neither it nor the store lets an answer be paid for twice."""

import threading

import pandas as pd
import pytest

from kedi.errors import CassetteMissError, InvalidReplyError
from kedi_lang.model.events import Notice
from kedi_lang.store import cassette, cassette_file
from kedi_lang.store.lines import encode
from tests.support.fake_provider import FakeProvider
from tests.support.jobs import SAY, cell, paid
from tests.support.programs import Watcher


@pytest.fixture
def mode(monkeypatch, tmp_path):
    def use(name):
        monkeypatch.setenv("KEDI_CASSETTE", str(tmp_path / "calls.jsonl") if name else "")
        monkeypatch.setenv("KEDI_CASSETTE_MODE", name or "")

    use("auto")
    return use


@pytest.mark.parametrize("store_setting", ["", "off"])
def test_what_differs_in_no_question_is_not_paid_for_again_and_then_replays(
    session, say, provider, mode, monkeypatch, store_setting
):
    def notebook():
        jobs = [
            lambda: say("a"),
            lambda: say.map(["a", "b"]),
            lambda: list(say.map(pd.DataFrame({"text": ["b", "a"], "extra": [1, 2]}))),
            lambda: session.execute(SAY.replace("direct", "pydantic")).map(["a", "b"]),
            lambda: say("b"),
        ]
        return [cell(job)() for job in jobs]

    monkeypatch.setenv("KEDI_STORE", store_setting)
    a, b, shown = "a #0", "b #1", notebook()
    assert (shown, paid(provider)) == ([a, [a, b], [b, a], [a, b], b], ["a", "b"])
    mode("replay")
    assert notebook() == shown


def test_a_borrower_in_one_job_with_its_lender_gets_its_own_answer_and_every_job_replays(mapped, provider, mode):
    def notebook():
        return [list(mapped(pd.DataFrame({"text": "a", "extra": rows}))) for rows in ([1], [2], [2, 1], [3], [3, 2])]

    shown = notebook()
    assert shown[:3] == [["a #0"], ["a #0"], ["a #1", "a #0"]] and set(shown[4]) == {"a #0", "a #1"}
    assert notebook() == shown and len(paid(provider)) == 2
    mode("replay")
    assert notebook() == shown


def test_an_answer_that_both_hold_is_still_one_answer(mapped, provider, mode):
    mapped(["a"])
    assert sorted(mapped(pd.DataFrame({"text": "a", "extra": [1, 2]}))) == ["a #0", "a #1"]


def test_a_cassette_ignores_servers_passes_and_temperature(say, provider, mode, monkeypatch):
    warm = say.using(settings={"temperature": 1})
    first = warm.map(["a"])
    with FakeProvider() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert warm.map(["a"]) == first and other.requests == []


def test_a_repeat_in_one_cell_is_told_that_it_got_the_same_answers(say, mode):
    cell(say.map)(["a"])
    with Watcher() as watcher:
        first = say.map(["a"])
        assert [say.using(model=f"openai-chat:{name}").map(["a"]) for name in "xy"] != [first] * 2
        assert not watcher.seen(Notice)
        assert say.map(["a"]) == first
    assert ["same answers again" in notice.text for notice in watcher.seen(Notice)] == [True]


def test_replay_never_opens_the_store_and_refresh_replaces_it_unread(mapped, provider, mode, store):
    old = mapped(["a"])
    mode("refresh")
    new = mapped(["a"])
    mode(None)
    assert mapped(["a"]) == new != old
    store.write_text("ruined")
    mode("replay")
    assert mapped(["a"]) == new
    with pytest.raises(CassetteMissError):
        mapped(["b"])


@pytest.mark.parametrize("method", ["map", "stream"])
def test_resume_false_warns_once_where_the_cassette_answers(say, mode, method):
    for warnings in (0, 1):
        with Watcher() as watcher:
            list(getattr(say, method)(["a", "b"], resume=False))
        assert ["--refresh" in notice.text for notice in watcher.seen(Notice)] == [True] * warnings


@pytest.mark.parametrize(
    "lost", [{"OPENAI_BASE_URL": "http://127.0.0.1:9/v1"}, {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}]
)
def test_a_refused_row_replays_without_the_provider(session, provider, mode, monkeypatch, quick_retries, lost):
    provider.script = lambda request: "no" if "bad" in request.prompts[0] else {"n": 1}
    count = cell(session.execute("> adapter: direct\n@count(t) -> int:\n  >> <t> [n: int]\n  = `n`\n= `count`").map)
    recorded = count(["bad", "good"], errors="keep")
    for name, value in lost.items():
        monkeypatch.setenv(name, value)
    failure, result = count(["bad", "good"], errors="keep")
    assert (type(failure), failure.message, result) == (InvalidReplyError, recorded[0].message, 1)


def test_a_large_cassette_is_indexed_off_the_loop_and_scanned_once_for_all_misses(say, mode, tmp_path, monkeypatch):
    def watched(owner, name):
        def watch(*arguments):
            if name == "miss" or arguments[0].unread_bytes():
                threads.append((name, threading.current_thread().name.partition("_")[0]))
            return real(*arguments)

        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, watch)

    lines = ({"id": str(n), "request": {"model": "m", "prompt": f"Line {n}"}, "reply": ""} for n in range(5000))
    (tmp_path / "calls.jsonl").write_bytes(b"".join(map(encode, lines)))
    mode("replay")
    threads = []
    watched(cassette, "miss")
    watched(cassette_file.CassetteFile, "_catch_up")
    with pytest.raises(CassetteMissError, match="The nearest one differs"):
        say.map(map(str, range(500)), concurrency=64)
    assert threads == [("_catch_up", "kedi-io"), ("miss", "kedi-io")]
