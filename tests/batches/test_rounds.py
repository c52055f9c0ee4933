"""Procedures that take several rounds, and `batch=True` with the other ways to run a table."""

import itertools

import pytest

import kedi
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import CallFinished, CallStarted, Progress
from kedi_lang.runtime.cell import Cell, Observer
from tests.support.batch_jobs import CLAUDE, DOUBLE, OPENAI, ROUTES, WITH_TOOL, double_in, doubled, doubling, number_in
from tests.support.fake_provider import HttpError, UseTools, sure
from tests.support.jobs import cell

CHAIN = """@f(n: int) -> int:
  >> Twice <n> is [a: int].
  >> Two times <n> is [b: int].
  >> Twice <a> is [c: int].
  = `b + c`
= `f`"""
PYDANTIC = ROUTES["chat"]


class Events(Observer):
    def __init__(self):
        self.seen = []

    def notify(self, event):
        self.seen.append(event)

    def of(self, kind):
        return [event for event in self.seen if type(event) is kind]


def test_calls_that_need_no_other_share_a_round_and_each_is_counted_once(provider, session):
    with Cell(events := Events()):
        assert session.execute(OPENAI + CHAIN).map([1, 5], batch=True) == [6, 30]
    assert provider.sizes == [4, 2]
    calls = [event.call for event in events.of(CallFinished)]
    assert [(call.error, call.requests, call.replayed) for call in calls] == [(None, 1, False)] * 6
    assert len(events.of(CallStarted)) == 6
    assert any("waiting for 1 batch at OpenAI: 0 of 4 requests done" in str(one) for one in events.of(Progress))


def test_a_call_with_history_waits_for_the_turn_before_it(provider, session):
    f = session.execute(OPENAI + "> history: enabled\n" + CHAIN)
    assert f.map([1], batch=True) == [4]
    assert [len(request.prompts) for batch in provider.batches for request in batch.items.values()] == [1, 2, 3]


@pytest.mark.parametrize("route", [OPENAI, CLAUDE], ids=["openai", "anthropic"])
def test_an_invalid_reply_is_repaired_in_the_next_round(provider, session, route):
    def script(request):
        is_bad = number_in(request) == 2 or (number_in(request) == 1 and len(request.messages) == 1)
        return {"twice": "many"} if is_bad else doubling(request)

    provider.script, before = script, kedi.usage().requests
    *results, failure = double_in(session, route).map(range(3), batch=True, errors="keep")
    assert results == [0, 2] and "does not fit" in failure.message
    assert provider.sizes == [3, 2, 1] and kedi.usage().requests - before == 6


@pytest.mark.parametrize(
    "route", [PYDANTIC, ROUTES["responses"], CLAUDE + "> effort: low\n"], ids=["chat", "responses", "claude"]
)
@pytest.mark.parametrize("resume", [True, False])
def test_each_tool_runs_once_however_many_rounds_follow(provider, route, resume):
    def script(request):
        if len(request.tool_results) < 2:
            return UseTools(("look", {"n": 10 * number_in(request) + len(request.tool_results)}))
        return {"twice": sum(map(int, request.tool_results))}

    provider.script, noted, before = script, [], kedi.usage().requests
    with (
        kedi.interactive(env={"note": lambda n: noted.append(n) or n}, approval="allow") as session,
        Cell(events := Events()),
    ):
        assert session.execute(route + WITH_TOOL).map([1, 2], batch=True, resume=resume) == [21, 41]
    assert sorted(noted) == [10, 11, 20, 21]
    assert provider.sizes == [2, 2, 2] and kedi.usage().requests - before == 6
    assert "Skipped" not in str(events.seen)
    if "anthropic" in route:
        assert all("'signature': 'signed'" in str(request.body) for request in provider.batches[2].items.values())


def test_a_tool_that_the_model_keeps_miscalling_ends_the_row(provider):
    provider.script = lambda request: UseTools(("look", {"n": "none"}))
    with kedi.interactive(env={"note": int}, approval="allow") as session:
        (failure,) = session.execute(PYDANTIC + WITH_TOOL).map([1], batch=True, errors="keep")
    assert "failed 4 times" in failure.message and provider.sizes == [1] * 4


def test_a_model_call_inside_a_tool_is_live_so_that_the_tool_runs_once(provider):
    def script(request):
        return UseTools(("look", {"n": 4})) if request.tools and not request.tool_results else doubling(request)

    provider.script, noted = script, []
    with kedi.interactive(env={"keep": noted.append}, approval="allow") as session:
        f = session.execute(PYDANTIC + DOUBLE + WITH_TOOL.replace("note(n)", "keep(n) or double(n)"))
        assert f.map([1], batch=True) == [2]
    assert (noted, provider.sizes, len(provider.requests)) == ([4], [1, 1], 1)


def test_a_map_within_a_row_and_a_bare_except_both_wait_for_the_batch(provider):
    def guarded(function, n):
        try:
            return function(n)
        except BaseException:
            return -1

    with kedi.interactive(env={"guarded": guarded}) as session:
        source = "@f(n: int) -> int:\n  = `guarded(double, n) + sum(double.map([n + 1, n + 2]))`\n= `f`"
        assert session.execute(OPENAI + DOUBLE + source).map([0, 10], batch=True) == [6, 66]
    assert (provider.sizes, provider.requests) == ([6], [])


def test_a_prompt_that_changes_in_every_round_stops_the_job(provider):
    with kedi.interactive(env={"tick": itertools.count().__next__}) as session:
        f = session.execute(OPENAI + DOUBLE + "@f(n: int) -> int:\n  = `double(tick())`\n= `f`")
        with pytest.raises(kedi.BatchError, match="asks something else each time"):
            f.map(range(3), batch=True)
    assert provider.sizes == [3]


def test_paid_rows_that_fail_alike_are_all_kept_for_the_mended_procedure(provider, session):
    with pytest.raises(kedi.BatchError, match="30 of 30 rows failed"):
        session.execute(OPENAI + DOUBLE.replace("`twice`", "`twice // 0`") + "= `double`").map(range(30), batch=True)
    assert double_in(session).map(range(30)) == doubled(range(30))
    assert (provider.sizes, provider.requests) == ([30], [])


@pytest.mark.parametrize("route", [OPENAI, ROUTES["responses"]], ids=["chat", "responses"])
def test_confidence_costs_one_live_call_and_no_round(provider, session, route):
    provider.script = lambda request: sure(number_in(request) / 10, twice=2 * number_in(request))
    rated = double_in(session, route).map(range(1, 9), batch=True, confidence=True)
    assert rated == [(2 * n, pytest.approx(n / 10)) for n in range(1, 9)]
    assert (provider.sizes, len(provider.requests)) == ([7], 1)


@pytest.mark.parametrize(("route", "live"), [(OPENAI, 1), (CLAUDE, 0)], ids=["openai", "anthropic"])
def test_a_model_with_no_confidence_is_found_out_before_any_batch(provider, session, route, live):
    with pytest.raises(kedi.BatchError, match="with_votes"):
        double_in(session, route).map(range(8), batch=True, confidence=True)
    assert (provider.sizes, len(provider.requests)) == ([], live)


def test_the_unsure_rows_are_escalated_in_a_second_batch(provider, session):
    def script(request):
        return {"twice": -1} if "claude" in request.body["model"] else sure(number_in(request) / 10, twice=1)

    provider.script = script
    escalating = double_in(session, PYDANTIC).with_escalation("anthropic:claude-haiku-4-5", below=0.5)
    assert escalating.map([9, 1, 8, 2], batch=True) == [1, -1, 1, -1]
    assert [(batch.maker, len(batch.items)) for batch in provider.batches] == [("openai", 3), ("anthropic", 2)]


def test_examples_go_into_the_batch(provider):
    kedi.configure(embedder=lambda texts: [[1.0, len(text)] for text in texts])
    provider.script = lambda request: {"twice": len(request.prompts)}
    with kedi.interactive() as session:
        assert double_in(session).with_examples([1, 2, 3], [2, 4, 6], k=2).map([7, 8], batch=True) == [3, 3]
    assert provider.sizes == [2]


@pytest.mark.parametrize("confidence", [False, True])
def test_the_votes_that_are_certainly_needed_share_a_round(provider, session, confidence):
    votes = {3: iter([7, 7, 7, 7, 7]), 1: iter([7, 8, 7, 7, 7]), 2: iter([7, 8, 7, 8, 7])}
    provider.script, voted = (
        lambda request: {"twice": next(votes[number_in(request)])},
        double_in(session).with_votes(5),
    )
    results = cell(voted.map)([3, 1, 2], batch=True, confidence=confidence)
    assert results == ([(7, 1), (7, 0.8), (7, 0.6)] if confidence else [7, 7, 7])
    assert provider.sizes == ([15] if confidence else [9, 2, 1])
    assert cell(voted.map)([3, 1, 2], confidence=confidence) == results and provider.requests == []


def test_equal_rows_share_their_votes_and_their_confidence(provider, session):
    votes = {1: iter([7, 8, 7]), 2: iter([9, 9, 9])}
    provider.script = lambda request: {"twice": next(votes[number_in(request)])}
    voted = double_in(session).with_votes(3)
    rated = voted.map([1, 2, 1, 1], batch=True, unique=True, confidence=True)
    assert [(value, round(share, 2)) for value, share in rated] == [(7, 0.67), (9, 1), (7, 0.67), (7, 0.67)]
    assert (provider.sizes, provider.requests) == ([6], [])


@pytest.mark.parametrize("limit", [{"request_limit": 9}, {"token_limit": 100}, {"cost_limit": 1e-6}], ids=str)
def test_a_batch_that_would_break_the_budget_is_not_submitted(provider, limit):
    ((name, value),) = limit.items()
    with kedi.interactive() as session, pytest.raises(kedi.BatchError, match=f"the next batch needs .* {name}"):
        session.execute(
            f"{OPENAI}> budget:\n  {name}: {value:f}".removesuffix(".000000")
            + f"\n{DOUBLE}= `double.map(range(10), batch=True)`"
        )
    assert (provider.sizes, provider.files) == ([], {})


def test_budgets_count_each_request_once_and_are_checked_before_every_round(provider):
    def run(limit, rows, own=3):
        with kedi.interactive() as session:
            chain = CHAIN.replace("int:\n", f"int:\n  > budget:\n    request_limit: {own}\n", 1)
            source = chain.replace("`f`", f"`f.map({rows}, batch=True)`")
            return session.execute(f"{OPENAI}> budget:\n  request_limit: {limit}\n{source}")

    assert run(6, [1, 5]) == [6, 30]
    with pytest.raises(kedi.BatchError, match="needs 2 more, but request_limit is 5, and 4 used"):
        run(5, [7, 9])
    assert run(2, [7, 9]) == [42, 54]
    assert provider.sizes == [4, 2, 4, 2]
    with pytest.raises(kedi.BatchError, match="request_limit is 2"):
        run(100, [11], own=2)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (f"> model: google:gemini-2.5-flash\n{DOUBLE}= `double`", "google:gemini-2.5-flash, which has no batch API"),
        (f"> model: local:tiny\n{DOUBLE}= `double`", "local:tiny, which has no batch API"),
        (f"> adapter: langchain\n{DOUBLE}= `double`", "with the langchain backend"),
        (f"{OPENAI}{DOUBLE}= `double.using(fallback='groq:llama')`", "groq:llama"),
        (f"{OPENAI}{DOUBLE}= `double.with_escalation('groq:llama')`", "groq:llama"),
        (OPENAI + CHAIN.replace("  >> Twice <a>", "  > model: groq:llama\n  >> Twice <a>"), "groq:llama"),
        (f"{OPENAI}{DOUBLE}@f(n: int):\n  = `double.map([n], batch=True)`\n= `lambda: f.map([1])`", "outermost"),
    ],
    ids=["provider", "embedded", "adapter", "backup", "escalation", "second call", "nested"],
)
def test_what_cannot_be_batched_is_an_error_before_any_call(provider, session, source, cause, caplog):
    made = session.execute(source)
    with pytest.raises(KediExecutionError, match=cause) as raised:
        made.map(range(3), batch=True) if hasattr(made, "map") else made()
    assert "leave out batch=True" in raised.value.hint
    assert (provider.sizes, provider.requests, caplog.text) == ([], [], "")


def test_a_store_that_is_off_and_a_server_with_no_batch_api_are_named(provider, session, monkeypatch):
    def lack(http):
        raise HttpError(404, "not found")

    provider.before, double = lack, double_in(session)
    with pytest.raises(kedi.BatchError, match="If the server has no batch API, leave out batch=True"):
        double.map([1], batch=True)
    monkeypatch.setenv("KEDI_STORE", "off")
    with pytest.raises(KediExecutionError, match="KEDI_STORE is off"):
        double.map([1], batch=True)
    assert (provider.sizes, provider.requests) == ([], [])
