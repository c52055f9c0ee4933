"""Rows that only wait for models run in fibers on the event loop; any that could block it get threads."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

import kedi
from kedi.errors import KediExecutionError
from kedi_lang.runtime.cell import Cell, Observer
from tests.support.fake_provider import UseTools, made_up

ASK = "  >> <text> is [mood].\n"
PRELUDE = """```
import enum, re
from kedi import Constraints
labels, weights, many = ["good", "bad"], {"good": 1.5}, list(range(20_000))
ring = []
ring.append(ring)
def shout(text): return text.upper()
class Tone(enum.Enum): GOOD = "good"
class Store:
    def __str__(self): return "a store"
shelf = {"first": [Store()]}
```
~Fact(mood: str, stars: Annotated[int, `Constraints(ge=1)`] = `1`)
~Toned(tone: Tone)
[known] = `Fact("good")`
@inner(text):
  >> <text> is [mood].
  = <mood>
@loud(text):
  = `shout(text)`
"""
IN_FIBERS = {
    "a template": f"@f(text):\n{ASK}  = <mood>",
    "a raw call": "@f(text):\n  [said] << Say <text>\n  = <said>",
    "a claim": "@f(text):\n  > if: <text> is long\n    = yes\n  = no",
    "directives": f"@f(text):\n  > system: Be brief.\n  > settings:\n    temperature: 0\n{ASK}  = <mood>",
    "a record": "@f(text: str | None) -> Fact:\n  >> <text> and <known> give [fact: Fact].\n  = `fact`",
    "plain data": "@f(text) -> dict:\n  >> <text> is [mood: Literal[`labels`]].\n  = `{mood: weights.get(mood)}`",
    "expressions": f"@f(text) -> int:\n{ASK}  = `len([word for word in mood.split() if word in labels])`",
    "another such procedure": "@f(text):\n  = <inner(<text>)>",
}
IN_THREADS = {
    "a function": f"@f(text):\n{ASK}  = `shout(mood)`",
    "a function in another procedure": f"@f(text):\n{ASK}  = <loud(<mood>)>",
    "a function as a default": f"@f(text, then: Any = `shout`):\n{ASK}  = `then(mood)`",
    "a module": f"@f(text):\n{ASK}  = `re.escape(mood)`",
    "a built-in that can block": f"@f(text):\n{ASK}  = `str(open)`",
    "an object within data": f"@f(text):\n{ASK}  = `str(shelf['first'][0])`",
    "a class within a record": "@f(text) -> Any:\n  >> <text> is [toned: Toned].\n  = `toned`",
    "a statement": f"@f(text):\n  `import time`\n{ASK}  = <mood>",
    "a fence": f"@f(text):\n{ASK}  = ```\n  return mood\n  ```",
    "a loop": f"@f(text):\n  > loop [label]: `labels`:\n  {ASK}  = done",
    "recursion": f"@f(text):\n  > if: `not text`:\n    = <f(x)>\n{ASK}  = <mood>",
    "much data": f"@f(text):\n{ASK}  = `str(many[0])`",
    "data that holds itself": f"@f(text):\n{ASK}  = `str(len(ring))`",
}


def row_threads(provider, job):
    """The most threads that rows held while a request was being answered."""
    counts = []

    def counting(request):
        counts.append(sum(thread.name == "kedi-row" and thread not in before for thread in threading.enumerate()))
        return made_up(request)

    before, provider.script = set(threading.enumerate()), counting
    assert len(job()) == 3
    return max(counts)


@pytest.fixture
def define(session, provider):
    session.execute("> adapter: direct\n" + PRELUDE)
    return lambda source: session.execute(source + "\n= `f`")


@pytest.mark.parametrize("case", IN_FIBERS)
def test_rows_that_only_wait_for_models_take_no_thread_and_give_what_single_calls_give(define, provider, case):
    procedure, texts = define(IN_FIBERS[case]), ["a", "b", "c"]
    assert row_threads(provider, lambda: procedure.map(texts)) == 0
    assert procedure.map(texts) == [procedure(text) for text in texts]


@pytest.mark.parametrize("case", IN_THREADS)
def test_rows_that_could_block_keep_off_the_event_loop(define, provider, case):
    assert row_threads(provider, lambda: define(IN_THREADS[case]).map(["a", "b", "c"])) > 0


def test_rows_that_hold_objects_take_threads(define, provider):
    procedure = define(f"@f(text: Any):\n{ASK}  = <mood>")
    assert row_threads(provider, lambda: procedure.map(["a", [1], {"b": None}])) == 0
    assert row_threads(provider, lambda: procedure.map(["c", "d", [object()]])) > 0


@pytest.mark.parametrize(
    ("options", "takes_threads"), [({}, False), ({"cache": True}, True), ({"env": {"len": lambda text: 1}}, True)]
)
def test_the_rows_of_a_query_follow_the_same_rule(provider, options, takes_threads):
    @kedi.query(**options)
    def size(text) -> int:
        """kedi
        >> <text> is [mood].
        = `len(mood)`
        """

    assert (row_threads(provider, lambda: size.map(["a", "b", "c"])) > 0) is takes_threads


def test_a_constant_counts_as_part_of_the_procedure(define, provider):
    procedure = define("@f(text, extra: Any):\n  >> <text> and <extra> are [mood].\n  = <mood>")
    assert row_threads(provider, lambda: procedure.map(["a", "b", "c"], extra=[1])) == 0
    assert row_threads(provider, lambda: procedure.map(["a", "b", "c"], extra=[object()])) > 0


def test_rows_that_block_in_python_still_overlap(define):
    procedure = define(f"@f(text, gate: Any):\n{ASK}  = `str(gate.wait(20))`")
    assert sorted(procedure.map(["a", "b", "c"], gate=threading.Barrier(3))) == ["0", "1", "2"]


def test_a_name_that_is_missing_fails_the_rows_and_not_the_job(define, session):
    procedure = define(f"@f(text):\n{ASK}  = `labels[0]`")
    session.execute("```\ndel labels\n```")
    assert [error.cause_name for error in procedure.map(["a", "b"], errors="keep")] == ["NameError"] * 2


def test_rows_that_make_no_call_let_the_others_be_sent(define, provider):
    procedure = define(f"@f(text, log: list):\n  > if: `not text`:\n    = `str(log.append(0))`\n{ASK}  = <mood>")
    procedure("warm", [])
    skipped, skipped_when_asked = [], []
    provider.script = lambda request: skipped_when_asked.append(len(skipped)) or made_up(request)
    procedure.map(["a", *[""] * 20_000], concurrency=2, log=skipped)
    assert skipped_when_asked[0] < len(skipped) == 20_000


def test_a_tool_of_a_row_in_a_fiber_runs_on_a_thread(session, provider):
    source = "```\nimport threading\n@kedi.tool(risk='read_only')\ndef where() -> str:\n"
    source += "    'Where.'\n    return threading.current_thread().name\n```\n"
    procedure = session.execute(f"```\nimport kedi\n```\n{source}> use: where\n@f(text):\n{ASK}  = <mood>\n= `f`")
    provider.script = lambda asked: {"mood": asked.tool_results[0]} if asked.tool_results else UseTools(("where", {}))
    assert procedure.map(["a", "b"]) == ["kedi-work"] * 2


@pytest.mark.parametrize("source", [IN_FIBERS["a template"], IN_THREADS["a function"]], ids=["fibers", "threads"])
@pytest.mark.parametrize("around", [nullcontext, lambda: Cell(Observer())], ids=["a script", "a cell"])
def test_closing_the_session_under_a_job_is_an_error_and_not_a_list_with_gaps(
    define, session, provider, source, around
):
    procedure, provider.script = define(source), lambda request: asyncio.sleep(60)
    with around(), ThreadPoolExecutor() as pool:
        job = pool.submit(procedure.map, ["a", "b", "c"], concurrency=2)
        while len(provider.requests) < 2:
            time.sleep(0.01)
        session.close()
        with pytest.raises(KediExecutionError, match="session was closed with 0 of 3 rows done"):
            job.result(timeout=60)


def test_a_system_that_gives_no_more_threads_is_named_with_a_way_out(define, provider, monkeypatch):
    procedure, start, started = define(IN_THREADS["a function"]), threading.Thread.start, []
    provider.script = lambda request: asyncio.sleep(60)

    def start_one_row(thread):
        if thread.name == "kedi-row":
            if started:
                raise RuntimeError("can't start new thread")
            started.append(thread)
        start(thread)

    with monkeypatch.context() as patch, pytest.raises(KediExecutionError, match="only 1 of the 3 threads") as raised:
        patch.setattr(threading.Thread, "start", start_one_row)
        procedure.map(["a", "b", "c"])
    started[0].join(30)
    assert not started[0].is_alive()
    assert "lower concurrency" in raised.value.hint
    provider.script = made_up
    assert len(procedure.map(["a", "b", "c"])) == 3


def test_a_failure_in_a_nested_job_is_advised_on_once(define):
    procedure = define("@g(text):\n  = `str(1 / 0)`\n@f(text):\n  = `g.map([text])[0]`")
    with pytest.raises(KediExecutionError) as raised:
        procedure.map(["a"])
    assert raised.value.hint.count("kedi.last_map") == 1
