import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
import threading
import time

import pandas as pd
import polars as pl
import pytest

import kedi
from kedi_lang.model.errors import ConfigurationError, KediExecutionError
from kedi_lang.model.events import CallFinished
from kedi_lang.runtime.cell import Cell, Observer
from tests.support.fake_provider import HttpError, sure
from tests.support.jobs import SAY, cell, paid


@pytest.fixture
def say(provider, session):
    numbers = itertools.count()
    provider.script = lambda request: f"{request.prompt} {next(numbers)}"
    return session.execute(SAY)


@pytest.fixture
def joke(say, session):
    return session.execute("@joke(_n: int):\n  [told] << A joke\n  = <told>\n= `joke`")


def prompts_of(results):
    return [result.split()[0] for result in results]


def test_results_come_in_the_order_of_the_rows(provider, say):
    async def later_rows_first(request):
        await asyncio.sleep(0.03 - int(request.prompt) / 1000)
        return request.prompt

    provider.script = later_rows_first
    assert list(say.stream(map(str, range(30)))) == list(map(str, range(30)))
    assert list(say.stream([])) == list(say.stream(iter(()))) == []


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_table_gives_its_columns_by_name(say, frame):
    table = frame({"other": [1, 2], "text": ["a", "b"]})
    assert prompts_of(say.stream(table)) == prompts_of(say.stream(table["text"], extra=3)) == ["a", "b"]


def test_an_endless_input_is_read_a_window_ahead_and_closing_keeps_what_was_paid_for(provider, say):
    source, threads = itertools.count(), set(threading.enumerate())
    stream = say.stream(map(str, source), concurrency=2)
    first = list(itertools.islice(stream, 5))
    time.sleep(0.2)
    stream.close()
    assert next(source) <= 5 + 8
    assert len(paid(provider)) <= 5 + 8
    for thread in set(threading.enumerate()) - threads:
        if thread.name in ("kedi-row", "kedi-stream"):
            thread.join(5)
            assert not thread.is_alive()
    assert say.map(list("01234")) == first
    assert paid(provider) == []


def test_a_result_does_not_wait_for_the_next_row(say):
    heard = threading.Event()

    def rows():
        yield "a"
        assert heard.wait(10)
        yield "b"

    stream = say.stream(rows())
    assert prompts_of([next(stream)]) == ["a"]
    heard.set()
    assert prompts_of(stream) == ["b"]


def test_an_interrupt_cancels_the_calls_under_way(provider, say):
    cancelled = threading.Event()

    async def hang(request):
        if request.prompt == "a":
            return "done"
        await asyncio.sleep(30)

    class Impatient(Observer):
        def notify(self, event):
            if results and len(provider.requests) == 2 and not cancelled.is_set():
                cancelled.set()
                raise KeyboardInterrupt

    provider.script, results = hang, []
    with Cell(Impatient()), pytest.raises(KeyboardInterrupt):
        for result in say.stream(["a", "b"]):
            results.append(result)
    provider.script = lambda request: "again"
    assert say.map(["a", "b"]) == ["done", "again"]


@pytest.mark.parametrize("count", [3, 30])
def test_equal_rows_and_equal_questions_keep_their_own_answers_as_in_a_map(provider, say, joke, count):
    rows = ["a", "b"] * count
    said, jokes = list(say.stream(rows)), cell(joke.map)(range(count))
    assert len({*said, *jokes}) == len(paid(provider)) == 3 * count
    assert cell(say.map)(rows) == list(say.stream(rows)) == said
    assert list(joke.stream(reversed(range(count)))) == jokes[::-1]
    assert sorted(joke.stream(range(100, 100 + count))) == sorted(jokes)
    assert paid(provider) == []
    # The new rows borrow answers whose owners come later.
    mixed = list(joke.stream([*range(200, 200 + count), *range(count), *range(100, 100 + count)], concurrency=1))
    assert len(set(mixed)) == 3 * count
    assert len(paid(provider)) == 2 * count


def test_resume_false_replaces_the_stored_answers(say):
    rows = ["a"] * 7 + ["b"]
    old, new = list(say.stream(rows)), list(say.stream(rows, resume=False))
    assert len({*old, *new}) == 16
    assert list(say.stream(rows)) == new


def test_at_a_temperature_only_an_unfinished_stream_resumes(say):
    warm = say.using(settings={"temperature": 0.9})
    first = next(warm.stream(["a", "b"]))
    finished = list(warm.stream(["a", "b"]))
    assert finished[0] == first
    assert not {*finished} & {*warm.stream(["a", "b"])}


def test_a_cassette_of_a_map_replays_in_a_stream(provider, joke, tmp_path, monkeypatch):
    monkeypatch.setenv("KEDI_CASSETTE", str(tmp_path / "calls.jsonl"))
    jokes = cell(joke.map)(range(12))
    monkeypatch.setenv("KEDI_CASSETTE_MODE", "replay")
    assert list(joke.stream(range(12))) == jokes
    assert len(paid(provider)) == 12


def test_a_failed_row_raises_in_its_turn_or_is_kept(say):
    stream = say.stream(["a", None, "c"])
    assert prompts_of([next(stream)]) == ["a"]
    with pytest.raises(kedi.BatchError, match="the row at position 1 failed") as raised:
        next(stream)
    assert list(raised.value.errors) == [1]
    kept = list(say.stream(["a", None, "c"], errors="keep"))
    assert [isinstance(one, KediExecutionError) for one in kept] == [False, True, False]


def test_a_failure_that_all_rows_share_ends_an_endless_stream(provider, session):
    limited = session.execute(f"> budget:\n  request_limit: 3\n{SAY}")
    results = []
    with pytest.raises(kedi.RunBudgetExceeded, match="stopped after 3 rows"):
        results.extend(limited.stream(map(str, itertools.count()), errors="keep", concurrency=1))
    assert len(results) == len(paid(provider)) == 3

    def refuse(request):
        raise HttpError(401)

    provider.script = refuse
    with pytest.raises(kedi.BatchError, match="stopped after 0 rows"):
        list(limited.stream(itertools.repeat("x"), errors="keep"))


def test_an_error_of_the_input_comes_after_the_rows_before_it(say):
    results = []
    with pytest.raises(ZeroDivisionError):
        results.extend(say.stream(str(6 // n) for n in (2, 1, 0)))
    assert prompts_of(results) == ["3", "6"]


def test_an_input_that_is_tied_to_its_thread_says_what_to_do(say):
    database = sqlite3.connect(":memory:")
    with pytest.raises(sqlite3.ProgrammingError, match="check_same_thread=False"):
        list(say.stream(text for (text,) in database.execute("SELECT 'a'")))
    database.close()


@pytest.mark.parametrize("keyword", [{"unique": True}, {"agreement": 0.9}, {"batch": True}, {"concurrency": 0}])
def test_a_keyword_that_makes_no_sense_is_refused_at_once(say, keyword):
    with pytest.raises(ConfigurationError, match=next(iter(keyword))):
        say.stream(["a"], **keyword)


def test_a_query_streams_with_confidence(provider):
    @kedi.query
    def is_odd(n: int) -> bool:
        """kedi
        > adapter: direct
        >> <n> is [odd: bool].
        = `odd`
        """

    provider.script = lambda request: sure(0.75, odd=True)
    assert list(is_odd.stream([1], confidence=True)) == [(True, pytest.approx(0.75))]


def test_streams_chain_and_nest(say, session):
    assert prompts_of(say.stream(say.stream(iter("abc")))) == ["a", "b", "c"]
    both = session.execute("@both(text) -> list[str]:\n  = `list(say.stream([text, text]))`\n= `both`")
    assert len({one for pair in both.map(["x", "x"]) for one in pair}) == 4


def test_a_later_cell_that_reads_on_is_told_of_its_calls(say):
    events = []

    class Watcher(Observer):
        notify = staticmethod(events.append)

    stream = say.stream(map(str, range(20)), concurrency=1)
    cell(next)(stream)
    with Cell(Watcher()):
        assert len(list(stream)) == 19
    assert sum(isinstance(event, CallFinished) for event in events) >= 15


def test_a_stream_ends_with_its_session(say, session):
    stream = say.stream(map(str, itertools.count()))
    next(stream)
    session.close()
    with pytest.raises(KediExecutionError, match="closed"):
        list(stream)


def test_a_script_may_end_with_a_stream_open(provider, say):
    script = f"import itertools, kedi\ns = kedi.interactive().execute({SAY!r}).stream(map(str, itertools.count()))\n"
    done = subprocess.run([sys.executable, "-c", f"{script}print(next(s))"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert os.listdir(os.environ["KEDI_HOME"]) == ["answers.db"]
    assert say.map(["0"]) == [done.stdout.strip()]
