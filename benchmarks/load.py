"""`.map` against a loopback endpoint that lets 50 requests a second through, with no `rpm` given."""

from __future__ import annotations

import asyncio
import os
import sys
import tempfile
import time

import kedi
from benchmarks.harness import report
from tests.support.fake_provider import FakeProvider, HttpError, Received
from tests.support.simulated_load import TokenBucket

RATE, CONCURRENCY, LATENCY = 50, 64, 0.2
ECHO = "@echo(n: int):\n  [said] << Say <n>.\n  = <said>\n= `echo`"


def measure(rows: int, burst: int, retry_after: str | None) -> None:
    bucket, arrivals = TokenBucket(RATE, burst), []

    async def limited(request: Received) -> str:
        arrivals.append(time.monotonic())
        if not bucket.admits(arrivals[-1]):
            raise HttpError(429, "slow down", retry_after and {"Retry-After": retry_after})
        await asyncio.sleep(LATENCY)
        return "said"

    with FakeProvider(limited, keep_requests=False) as provider, tempfile.TemporaryDirectory() as home:
        os.environ.update(provider.env, KEDI_HOME=home)
        with kedi.interactive(adapter="direct") as session:
            session.execute(ECHO).map(range(rows), concurrency=CONCURRENCY)
            seconds = time.monotonic() - arrivals[0]
    case = f"burst {burst}, Retry-After {retry_after or 'not sent'}"
    report(f"Requests / rows, {case}", len(arrivals), rows, "", at_most=1.2)
    report(f"Time / time at the rate, {case}", seconds, rows / RATE, "s", at_most=round(1 / 0.85, 3))


def main(rows: int = 1000) -> None:
    for burst in (RATE, 10):
        for retry_after in (None, "1"):
            measure(rows, burst, retry_after)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
