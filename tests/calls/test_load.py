"""Rate limits, outages and nested limits, on a simulated clock."""

import asyncio
import random
from itertools import pairwise

import pytest

from kedi_lang.calls.throttle import Throttle
from kedi_lang.model.call_errors import SharedCallError, TransientCallError, UnreachableError
from tests.support.simulated_load import Provider, TokenBucket, on_a_jumping_clock, simulate


def too_many(retry_after=None):
    return TransientCallError("HTTP 429", retry_after=retry_after, overloaded=True)


def down():
    return TransientCallError("HTTP 503")


def unreachable():
    return UnreachableError("cannot connect")


def failing_between(start, end, error=down):
    return Provider(lambda prompt, now: error() if start <= now < end else None)


@pytest.mark.parametrize("retry_after", [None, 1])
@pytest.mark.parametrize("latency", [0.01, 0.2])
@pytest.mark.parametrize("burst", [10, 50])
def test_a_job_finds_the_rate_of_a_token_bucket(burst, latency, retry_after):
    bucket = TokenBucket(50, burst)
    provider = Provider(lambda prompt, now: None if bucket.admits(now) else too_many(retry_after), latency)
    outcome = simulate(provider, 500, 64)
    assert outcome.done == 500
    assert len(provider.sent) <= 600 and 500 / outcome.seconds >= 0.85 * 50


@pytest.mark.parametrize("later_rate", [15, 150])
def test_the_pace_follows_a_limit_that_changes(later_rate):
    bucket = TokenBucket(50, 20)

    def limit(prompt, now):
        bucket.rate = 50 if now < 5 else later_rate
        return None if bucket.admits(now) else too_many()

    provider = Provider(limit)
    outcome = simulate(provider, 2000, 64)
    assert outcome.done == 2000 and len(provider.sent) <= 2400
    assert outcome.seconds <= (5 + 1750 / later_rate) / 0.85


def test_a_limit_that_resets_each_minute_loses_no_row():
    accepted = {}

    def limit(prompt, now):
        accepted[now // 60] = accepted.get(now // 60, 0) + 1
        return too_many(60 - now % 60) if accepted[now // 60] > 200 else None

    outcome = simulate(Provider(limit), 1000, 64)
    assert outcome.done == 1000 and outcome.seconds < 5 * 60


@pytest.mark.parametrize("error", [too_many, down])
@pytest.mark.parametrize("concurrency", [8, 64])
def test_a_job_that_loses_a_third_of_its_requests_keeps_its_speed(error, concurrency):
    chance, rows = random.Random(3), 25 * concurrency
    provider = Provider(lambda prompt, now: error() if chance.random() < 1 / 3 else None, latency=1)
    outcome = simulate(provider, rows, concurrency)
    assert outcome.done == rows == len(provider.paid)
    # A row takes a second, and a third of one in backoff. The last few rows may be unlucky for long.
    assert provider.sent[len(provider.sent) * 9 // 10] < 25 * 1.5


@pytest.mark.parametrize("error", [down, too_many, unreachable])
@pytest.mark.parametrize("concurrency", [4, 8, 64])
def test_a_lasting_outage_stops_the_job(error, concurrency):
    provider = Provider(lambda prompt, now: error() if len(provider.sent) > 50 else None)
    outcome = simulate(provider, 500, concurrency)
    assert type(outcome.stopped_by) is SharedCallError and "still failed every request" in outcome.stopped_by.message
    assert (outcome.done, outcome.failed) == (50, [])
    assert len(provider.sent) <= 50 + 10 * concurrency + 8


@pytest.mark.parametrize("error", [down, unreachable])
@pytest.mark.parametrize("seconds", [2, 10, 30])
def test_after_an_outage_every_row_is_answered_once(error, seconds):
    provider = failing_between(1.1, 1.1 + seconds, error)
    outcome = simulate(provider, 500, 8)
    assert (outcome.done, sorted(map(int, provider.paid))) == (500, list(range(500)))
    assert len(provider.sent) <= 500 + 8 * 6 + 7


def test_a_pause_does_not_take_a_call_past_the_retries_that_it_was_given():
    asked = []
    provider = Provider(lambda prompt, now: asked.append(prompt) or (down() if 1.1 < now < 20 else None))
    outcome = simulate(provider, 500, 8, retries=1)
    assert outcome.stopped_by is None and 0 < len(outcome.failed) <= 16
    assert {asked.count(str(row)) for row in outcome.failed} == {2}


def test_a_job_that_starts_in_an_outage_stops_soon():
    provider = failing_between(0, 1000)
    outcome = simulate(provider, 500, 8)
    assert outcome.stopped_by is not None and len(provider.sent) < 140 and outcome.seconds < 20


def test_an_address_that_was_never_reached_is_not_waited_for():
    provider = failing_between(0, 1000, unreachable)
    outcome = simulate(provider, 500, 64)
    assert "cannot connect" in outcome.stopped_by.message and len(provider.sent) <= 3 * 64


@pytest.mark.parametrize("bad", [range(0, 500, 10), range(100, 300), range(60), range(470, 500)], ids=str)
@pytest.mark.parametrize("concurrency", [1, 8, 64])
def test_rows_that_the_provider_chokes_on_are_no_outage(bad, concurrency):
    provider = Provider(lambda prompt, now: down() if prompt.isdigit() and int(prompt) in bad else None)
    outcome = simulate(provider, 500, concurrency)
    assert (outcome.stopped_by, sorted(outcome.failed)) == (None, list(bad))
    assert len(provider.paid) - outcome.done <= 5 + len(bad) // 20


def asked_within(provider, jobs, calls=10):
    async def ask_all():
        await asyncio.gather(*(provider.ask("x" * 400, job) for job in jobs for _ in range(calls)))

    on_a_jumping_clock(ask_all())
    return min(later - earlier for earlier, later in pairwise(provider.sent))


@pytest.mark.parametrize("rate", [{"rpm": 60}, {"tpm": 6000}])
@pytest.mark.parametrize("stricter", ["inner", "outer"])
def test_jobs_within_rows_keep_their_rate_together_and_the_outer_one_too(rate, stricter):
    inner, outer = (rate, {"rpm": 600}) if stricter == "inner" else ({"rpm": 600}, rate)
    around = Throttle(16, **outer)
    jobs = [Throttle(8, **inner, outer=around, name="label") for _ in range(3)]
    assert asked_within(Provider(), jobs) == pytest.approx(1)


@pytest.mark.parametrize(("outer", "inner", "peak"), [(16, 2, 6), (4, 8, 4)])
def test_jobs_within_rows_keep_both_concurrencies(outer, inner, peak):
    provider, around = Provider(), Throttle(outer)
    asked_within(provider, [Throttle(inner, outer=around) for _ in range(3)])
    assert provider.peak == peak
