"""Budgets, backoff and prices."""

import time

import pytest

import kedi
from kedi.errors import ConfigurationError, KediExecutionError, ModelCallError
from kedi_lang.model.usage import dollars
from tests.support.fake_provider import HttpError
from tests.support.programs import failure, in_turn, run

MANY = "> loop [i]: `range(40)`:\n  [r] << Item <i>"


@pytest.fixture(autouse=True)
def _direct():
    kedi.configure(adapter="direct")


@pytest.mark.parametrize("workers", [1, 8, 64])
def test_a_request_limit_lets_exactly_that_many_out_and_their_answers_in(provider, workers):
    provider.latency, before = 0.02, kedi.usage().output_tokens
    with kedi.parallel(max_workers=workers):
        error = failure("> budget:\n  request_limit: 5\n" + MANY, kind=kedi.RunBudgetExceeded)
    assert (len(provider.requests), error.dimension, error.limit, error.consumed) == (5, "request", 5, 5)
    assert kedi.usage().output_tokens - before == 25


def test_retries_and_repairs_count_as_requests(provider, quick_retries):
    provider.script = in_turn(HttpError(500), "not json", {"n": 1})
    failure("> budget:\n  request_limit: 2\n>> Count [n: int].", kind=kedi.RunBudgetExceeded)
    assert len(provider.requests) == 2


def test_an_inner_budget_cannot_raise_an_outer_one(provider):
    program = "@f():\n  > budget:\n    request_limit: 9\n  [r] << hi\n> budget:\n  request_limit: 2\n`f(); f(); f()`"
    assert failure(program, kind=kedi.RunBudgetExceeded).scope_depth == 0
    assert len(provider.requests) == 2


def test_a_configured_budget_spans_runs_and_outlives_another_configure(provider):
    kedi.configure(budget=kedi.RunBudget(token_limit=50))
    run("[r] << one")
    kedi.configure(adapter="direct")
    run("[r] << two")
    assert failure("[r] << three", kind=kedi.RunBudgetExceeded).dimension == "token"


def test_a_cost_limit_needs_a_known_price(provider):
    program = "> budget:\n  cost_limit: 0.00001\n> model: openai-chat:{}\n[a] << one\n[b] << <a>\n[c] << <b>"
    assert "price of openai-chat:fake is not known" in failure(program.format("fake")).message
    assert provider.requests == []
    error = failure(program.format("gpt-4o-mini"), kind=kedi.RunBudgetExceeded)
    # 20 tokens in at $0.15 a million and 5 out at $0.60, twice.
    assert (error.dimension, error.consumed) == ("cost", pytest.approx(12e-6))
    assert "openai-chat:gpt-4o-mini" in repr(kedi.usage())


@pytest.mark.parametrize("limits", [{"request_limit": -1}, {"token_limit": 1.5}, {"cost_limit": float("nan")}])
def test_a_bad_limit_is_refused(limits):
    with pytest.raises(ConfigurationError):
        kedi.RunBudget(**limits)


def test_retry_after_is_waited_out(provider):
    arrivals = []

    def script(request):
        arrivals.append(time.monotonic())
        if len(arrivals) == 1:
            raise HttpError(429, headers={"Retry-After": "0.6"})
        return "ok"

    provider.script = script
    run("[r] << hello")
    assert arrivals[1] - arrivals[0] >= 0.6


def test_a_wait_of_an_hour_is_reported_instead(provider):
    provider.script = in_turn(HttpError(429, headers={"Retry-After": "3600"}))
    assert failure("[r] << hello").hint == "Try again in 60 minutes."


def test_retries_end(provider, quick_retries):
    provider.script = in_turn(*[HttpError(500, "down")] * 9)
    assert "tried 5 times" in failure("[r] << hello", kind=ModelCallError).message


def test_a_prompt_past_the_limit_is_never_sent(provider):
    with pytest.raises(KediExecutionError, match="limit of 20 MB"):
        run("[r] << <`'é' * 10_000_001`>")
    assert provider.requests == []


def test_a_budget_lets_the_earliest_calls_out(provider):
    failure("> budget:\n  request_limit: 3\n> model: openai-chat:never-priced-before\n" + MANY)
    assert sorted(request.prompt for request in provider.requests) == ["Item 0", "Item 1", "Item 2"]


def test_a_small_cost_is_not_shown_as_nothing():
    assert [dollars(cost) for cost in (0, 0.000012, 1234.5)] == ["$0.0000", "$0.000012", "$1,234.5000"]
