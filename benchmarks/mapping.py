"""`.map` beside other clients on one loopback endpoint, and at ten times the rows. The journal is on."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.harness import median_figures, report
from tests.support.fake_provider import KEY, FakeProvider, made_up

CALLS, LATENCY = 2000, 0.2


@contextmanager
def endpoint(latency: float) -> Iterator[dict[str, str]]:
    """This process only serves; BAML and DSPy describe the answer in the prompt instead of sending a schema."""
    script = FakeProvider(lambda r: made_up(r) if r.schema else '{"mood": "good"}', latency, keep_requests=False)
    with script as provider, tempfile.TemporaryDirectory() as home:
        yield {"PATH": os.environ["PATH"], "HOME": home, "OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY}


def measure(client: str, calls: int, environment: dict[str, str]) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.bulk_clients", client, str(calls)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare(*clients: str) -> dict[str, dict[str, float]]:
    with endpoint(LATENCY) as environment:
        return median_figures({client: partial(measure, client, CALLS, environment) for client in clients})


def lean() -> None:
    found = compare("direct", "aiohttp", "baml", "threads")
    report("2,000 calls: direct / aiohttp", found["direct"]["seconds"], found["aiohttp"]["seconds"], "s", at_most=1.1)
    report("CPU a call: direct / BAML", found["direct"]["cpu"], found["baml"]["cpu"], "ms", at_most=1)
    report("The same, with rows on threads / BAML", found["threads"]["cpu"], found["baml"]["cpu"], "ms", at_most=None)


def frameworks() -> None:
    found = compare("pydantic", "agent", "dspy", "langchain")
    for peer, name, most in (("agent", "Pydantic AI Agent", 0.5), ("dspy", "DSPy", 1), ("langchain", "LangChain", 1)):
        report(f"CPU a call: pydantic / {name}", found["pydantic"]["cpu"], found[peer]["cpu"], "ms", at_most=most)


def scaling() -> None:
    with endpoint(0) as environment:
        found = median_figures({rows: partial(measure, "direct", rows, environment) for rows in (10_000, 100_000)})
    report("100,000 rows / 10,000 rows", found[100_000]["seconds"], found[10_000]["seconds"], "s", at_most=11)
    print(f"Peak memory grew by {found[100_000]['grown']:.0f} bytes a row at 100,000 rows")


def main(*names: str) -> None:
    for part in (lean, frameworks, scaling):
        if part.__name__ in names or not names:
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
