"""`.map` against loopback servers that refuse, fail and drop requests, in real time."""

import asyncio
import os
import random
import time
from collections import Counter
from functools import partial
from unittest import mock

import kedi
from tests.support.batch_jobs import DOUBLE, number_in
from tests.support.fake_provider import Drop, FakeProvider, HttpError
from tests.support.simulated_load import TokenBucket

RATE, CONCURRENCY, LATENCY = 50, 64, 0.2
_FAILURES = (lambda: HttpError(429), lambda: HttpError(500), lambda: HttpError(503), Drop)


def failing_third(folder, size, seed):
    rows, chance = max(1, round(5000 * size)), random.Random(seed)
    for adapter in ("direct", "pydantic"):
        with _Server(lambda now: chance.choice(_FAILURES)() if chance.random() < 1 / 3 else None) as server:
            server.run_job(adapter, rows, folder / adapter)
            figures = (
                f"{server.right:,} of {rows:,} rows right, {server.failed} failed, {len(server.arrivals):,} requests"
            )
            # With enough rows, one is unlucky in every try. It must then hold its error, and cost one call to finish.
            yield f"{adapter}: {figures}", server.right + server.failed == rows
            server.refusal = lambda now: None
            server.run_job(adapter, rows, folder / adapter)
        yield f"{adapter}, run again: {server.right:,} right, {server.paid_twice} answered twice", server.is_whole(rows)


def token_bucket(folder, size, seed):
    """Most extra requests are the first wave, so below the full size only the rows are judged, and not the pace."""
    rows = max(2 * CONCURRENCY, round(1000 * size))
    for burst, wait in ((RATE, None), (RATE, "1"), (10, None), (10, "1")):
        with _Server(partial(_refusal, TokenBucket(RATE, burst), wait)) as server:
            server.run_job("direct", rows, folder / f"{burst}-{wait}")
        extra, rate = len(server.arrivals) / rows - 1, rows / (server.ended - server.arrivals[0])
        case = f"burst {burst}, Retry-After {wait or 'not sent'}"
        figures = f"{server.right:,} of {rows:,} rows right, {extra:.0%} extra requests, {rate:.0f} rows a second"
        keeps_pace = extra <= 0.2 and rate >= 0.85 * RATE
        yield f"{case}: {figures}", server.is_whole(rows) and (keeps_pace or size < 1)


def _refusal(bucket, wait, now):
    return None if bucket.admits(now) else HttpError(429, "slow down", wait and {"Retry-After": wait})


class _Server(FakeProvider):
    """`refusal(now)` gives the failure of a request, if any."""

    def __init__(self, refusal):
        super().__init__(self._serve, keep_requests=False)
        self.refusal, self.arrivals, self._answered = refusal, [], Counter()

    def run_job(self, adapter, rows, home):
        with mock.patch.dict(os.environ, self.env, KEDI_HOME=str(home)), kedi.interactive(adapter=adapter) as session:
            results = session.execute(f"{DOUBLE}= `double`").map(range(rows), concurrency=CONCURRENCY, errors="keep")
            self.ended = time.monotonic()
        self.right = sum(result == 2 * row for row, result in enumerate(results))
        self.failed = sum(not isinstance(result, int) for result in results)
        self.paid_twice = sum(count > 1 for count in self._answered.values())

    def is_whole(self, rows):
        return self.right == rows and not self.paid_twice

    async def _serve(self, request):
        self.arrivals.append(now := time.monotonic())
        if failure := self.refusal(now):
            raise failure
        await asyncio.sleep(LATENCY)
        self._answered[number := number_in(request)] += 1
        return {"twice": 2 * number}
