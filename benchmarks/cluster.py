"""100,000 instant rows on Dask, with two worker processes beside one. The workers share a new answer store."""

from __future__ import annotations

import asyncio
import json
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

import kedi
from benchmarks.harness import ROUNDS, medians, report
from tests.support.fake_provider import KEY

ROWS, PARTITIONS, IN_FLIGHT = 100_000, 2, 200

_ANY_PORT = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
_LENGTH = re.compile(rb"content-length: (\d+).*?\r\n\r\n", re.IGNORECASE | re.DOTALL)
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": '{"mood": "good"}'}, "finish_reason": "stop"}
_USAGE = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
_BODY = json.dumps(
    {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [_CHOICE], "usage": _USAGE}
)
_REPLY = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(_BODY)}\r\n\r\n{_BODY}".encode()


class SameReply(asyncio.Protocol):
    """The tests' fake provider would take most of a core from the workers."""

    def connection_made(self, transport: Any) -> None:
        self._transport, self._received = transport, b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        if (head := _LENGTH.search(self._received)) and len(self._received) == head.end() + int(head[1]):
            self._received = b""
            self._transport.write(_REPLY)


@contextmanager
def endpoint() -> Iterator[str]:
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(SameReply, "127.0.0.1", 0, backlog=2048))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    finally:
        loop.call_soon_threadsafe(loop.stop)


def seconds_with(workers: int, rows: int, url: str) -> float:
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(KEDI_HOME=home, KEDI_STORE=f"{home}/answers.db", OPENAI_BASE_URL=url, OPENAI_API_KEY=KEY)
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", **_ANY_PORT) as cluster,
            Client(cluster),
            kedi.interactive(model="openai-chat:gpt-4o-mini") as session,
        ):
            source = '@mood_of(text):\n  >> <text> is [mood: Literal["good", "bad"]].\n  = <mood>\n= `mood_of`'
            mood_of = session.execute(source)

            def label(title: str, count: int) -> float:
                texts = dd.from_pandas(pd.Series([f"{title} {number}" for number in range(count)]), PARTITIONS)
                start = time.perf_counter()
                assert (mood_of.map(texts, concurrency=IN_FLIGHT).compute() == "good").sum() == count
                return time.perf_counter() - start

            label("Warm-up", 4 * IN_FLIGHT)
            return label("Review number", rows)


def main(rows: int = ROWS, rounds: int = ROUNDS) -> None:
    with endpoint() as url:
        found = medians({workers: partial(seconds_with, workers, rows, url) for workers in (1, 2)}, rounds)
    work = f"{rows:,} rows on Dask, {os.cpu_count()} cores: two workers / one"
    report(work, rows / found[2], rows / found[1], "/s", at_least=1.6)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
