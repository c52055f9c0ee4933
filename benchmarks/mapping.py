"""`.map` beside other clients on one loopback endpoint, at ten times the rows, and read back. The store is on."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from aiohttp import web

from benchmarks.bulk_clients import WARM_UP
from benchmarks.harness import ROUNDS, median_figures, report
from kedi_lang.store.database import connect
from tests.support.fake_provider import KEY, FakeProvider, Received, made_up
from tests.support.native_apis import claude_events
from tests.support.server_kinds import event_stream

CALLS, LATENCY = 2000, 0.2


def answer(request: Received) -> object:
    """BAML and DSPy describe the answer in the prompt instead of sending a schema."""
    if request.path.endswith("/messages"):
        return from_claude(request)
    return made_up(request) if request.schema else '{"mood": "good"}'


def from_claude(request: Received) -> web.Response:
    block, stop = {"type": "text", "text": '{"mood": "good"}'}, "end_turn"
    if request.output_tool:
        block = {"type": "tool_use", "id": "use_1", "name": "final_result", "input": made_up(request)}
        stop = "tool_use"
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.body["model"]}
    message |= {"content": [block], "stop_reason": stop, "usage": {"input_tokens": 20, "output_tokens": 5}}
    return event_stream(claude_events(message)) if request.body.get("stream") else web.json_response(message)


@contextmanager
def endpoint(latency: float) -> Iterator[dict[str, str]]:
    """This process only serves."""
    with FakeProvider(answer, latency, keep_requests=False) as provider, tempfile.TemporaryDirectory() as home:
        addresses = {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.url.removesuffix("/v1")}
        yield {"PATH": os.environ["PATH"], "HOME": home, "OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, **addresses}


def measure(client: str, calls: int, environment: dict[str, str], store: Path | None = None) -> dict[str, float]:
    """With a new, empty store unless one is given."""
    command = [sys.executable, "-m", "benchmarks.bulk_clients", client, str(calls)]
    with tempfile.TemporaryDirectory() as folder:
        variables = environment | {"KEDI_STORE": str(store or Path(folder, "answers.db"))}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare(*clients: str, rounds: int = ROUNDS) -> dict[str, dict[str, float]]:
    with endpoint(LATENCY) as environment:
        return median_figures({client: partial(measure, client, CALLS, environment) for client in clients}, rounds)


def lean() -> None:
    found = compare("direct", "query", "aiohttp", "baml", "threads")
    for client, name in (("direct", "a procedure"), ("query", "a query")):
        report(
            f"2,000 calls: {name} / aiohttp", found[client]["seconds"], found["aiohttp"]["seconds"], "s", at_most=1.05
        )
        report(f"CPU a call: {name} / BAML", found[client]["cpu"], found["baml"]["cpu"], "ms", at_most=0.7)
    report("The same, with rows on threads / BAML", found["threads"]["cpu"], found["baml"]["cpu"], "ms", at_most=None)


def defaults(rounds: int = ROUNDS) -> None:
    """With nothing configured but the model, each beside BAML on the same API."""
    pairs = (
        ("openai-chat:", "chat", "baml", 1.5),
        ("direct", "direct", "baml", 0.7),
        ("openai:", "responses", "baml-responses", 1.5),
        ("anthropic:", "anthropic", "baml-anthropic", 2),
    )
    found = compare(*dict.fromkeys(client for pair in pairs for client in pair[1:3]), rounds=rounds)
    for name, ours, peer, most in pairs:
        report(f"CPU a call: {name} / BAML", found[ours]["cpu"], found[peer]["cpu"], "ms", at_most=most)


def frameworks() -> None:
    found = compare("usual", "agent", "dspy", "langchain")
    for peer, name, most in (("agent", "Pydantic AI Agent", 0.5), ("dspy", "DSPy", 1), ("langchain", "LangChain", 1)):
        report(f"CPU a call: the usual route / {name}", found["usual"]["cpu"], found[peer]["cpu"], "ms", at_most=most)


def first_and_again(rows: int, environment: dict[str, str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        first, again = (measure("direct", rows, environment, Path(folder, "answers.db")) for _ in range(2))
    return first | {"again": again["seconds"]}


def scaling() -> None:
    with endpoint(0) as environment:
        found = median_figures({rows: partial(first_and_again, rows, environment) for rows in (10_000, 100_000)})
    large = found[100_000]
    report("100,000 rows / 10,000 rows", large["seconds"], found[10_000]["seconds"], "s", at_most=11)
    report("100,000 rows read back / first run", large["again"], large["seconds"], "s", at_most=1 / 3)
    print(f"Peak memory grew by {large['grown']:.0f} bytes a row at 100,000 rows")


def fill(store: Path, environment: dict[str, str]) -> None:
    """A million answers to other rows of the same procedure: the worst case, since they lie among the new ones."""
    measure("direct", 1, environment, store)
    with closing(connect(store)) as connection:
        columns = "server, pass, sample, content, state, model, recipe, procedure, attempt, saved_at"
        connection.execute(
            f"""WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 1000000)
            INSERT INTO answers (question, row, mark, {columns})
            SELECT substr(question, 1, 16) || lower(hex(randomblob(12))), lower(hex(randomblob(8))) || ':0',
            lower(hex(randomblob(8))), {columns} FROM counted, answers WHERE id = 1"""
        )
        connection.execute("DELETE FROM answers WHERE id <= ?", (WARM_UP + 1,))


def crowded() -> None:
    with endpoint(0) as environment, tempfile.TemporaryDirectory() as folder:
        fill(full := Path(folder, "full.db"), environment)

        def in_a_copy() -> dict[str, float]:
            copy = shutil.copy(full, Path(folder, "copy.db"))
            # Or the job's first commit would wait for the whole copy to reach the disk.
            os.sync()
            return measure("direct", 1000, environment, copy)

        found = median_figures({"full": in_a_copy, "empty": partial(measure, "direct", 1000, environment)})
    report("1,000 rows: a million stored / none", found["full"]["seconds"], found["empty"]["seconds"], "s", at_most=1.2)


def main(*names: str) -> None:
    for part in (lean, defaults, frameworks, scaling, crowded):
        if part.__name__ in names or not names:
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
