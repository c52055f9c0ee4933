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

from benchmarks.bulk_clients import IN_FLIGHT
from benchmarks.harness import median_figures, report
from kedi_lang.store.database import connect
from tests.support.fake_provider import KEY, FakeProvider, made_up

CALLS, LATENCY = 2000, 0.2


@contextmanager
def endpoint(latency: float) -> Iterator[dict[str, str]]:
    """This process only serves; BAML and DSPy describe the answer in the prompt instead of sending a schema."""
    script = FakeProvider(lambda r: made_up(r) if r.schema else '{"mood": "good"}', latency, keep_requests=False)
    with script as provider, tempfile.TemporaryDirectory() as home:
        yield {"PATH": os.environ["PATH"], "HOME": home, "OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY}


def measure(client: str, calls: int, environment: dict[str, str], store: Path | None = None) -> dict[str, float]:
    """With a new, empty store unless one is given."""
    command = [sys.executable, "-m", "benchmarks.bulk_clients", client, str(calls)]
    with tempfile.TemporaryDirectory() as folder:
        variables = environment | {"KEDI_STORE": str(store or Path(folder, "answers.db"))}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare(*clients: str) -> dict[str, dict[str, float]]:
    with endpoint(LATENCY) as environment:
        return median_figures({client: partial(measure, client, CALLS, environment) for client in clients})


def lean() -> None:
    found = compare("direct", "query", "aiohttp", "baml", "threads")
    for client, name in (("direct", "a procedure"), ("query", "a query")):
        report(
            f"2,000 calls: {name} / aiohttp", found[client]["seconds"], found["aiohttp"]["seconds"], "s", at_most=1.05
        )
        report(f"CPU a call: {name} / BAML", found[client]["cpu"], found["baml"]["cpu"], "ms", at_most=1)
    report("The same, with rows on threads / BAML", found["threads"]["cpu"], found["baml"]["cpu"], "ms", at_most=None)


def frameworks() -> None:
    found = compare("pydantic", "agent", "dspy", "langchain")
    for peer, name, most in (("agent", "Pydantic AI Agent", 0.5), ("dspy", "DSPy", 1), ("langchain", "LangChain", 1)):
        report(f"CPU a call: pydantic / {name}", found["pydantic"]["cpu"], found[peer]["cpu"], "ms", at_most=most)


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
        connection.execute("DELETE FROM answers WHERE id <= ?", (IN_FLIGHT + 1,))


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
    for part in (lean, frameworks, scaling, crowded):
        if part.__name__ in names or not names:
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
