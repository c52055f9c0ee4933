"""What the interpreter costs when no model is called."""

from __future__ import annotations

import subprocess
import sys
import time
import timeit
from collections.abc import Callable

import pydantic

import kedi
from benchmarks.harness import ROUNDS, medians, report
from kedi_lang.api.sessions import open_session
from kedi_lang.model.source import Source
from kedi_lang.syntax.parser import parse_or_raise

CALLS = 100_000
PYTHON_LOOP = "total = 0\nfor i in range(1_000_000):\n    total += i"
KEDI_LOOP = "[total: int] = `0`\n> loop [i]: `range(1_000_000)`:\n  `total += i`"


def import_seconds(module: str) -> float:
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def microseconds_a_call(function: Callable[[int, float], float]) -> float:
    return timeit.timeit("function(3, 1.5)", globals={"function": function}, number=CALLS) / CALLS * 1e6


@pydantic.validate_call(validate_return=True)
def cost(count: int, price: float) -> float:
    return count * price


def report_import(rounds: int = ROUNDS) -> None:
    found = medians({name: lambda name=name: import_seconds(name) for name in ("kedi", "pydantic_ai")}, rounds)
    report("import kedi / import pydantic_ai", found["kedi"], found["pydantic_ai"], "s", at_most=0.25)


def main() -> None:
    report_import()
    with kedi.interactive() as session:
        procedure = session.execute("@cost(count: int, price: float) -> float:\n  = `count * price`\n= `cost`")
        found = medians({"kedi": lambda: microseconds_a_call(procedure), "peer": lambda: microseconds_a_call(cost)})
    report("typed procedure call / pydantic.validate_call", found["kedi"], found["peer"], "us", at_most=3)

    program, session = parse_or_raise(Source(KEDI_LOOP)), open_session()
    found = medians(
        {
            "kedi": lambda: seconds(lambda: session.run_program(program)),
            "peer": lambda: seconds(lambda: exec(PYTHON_LOOP, {})),
        }
    )
    report("a million `total += i` / a Python module's loop", found["kedi"], found["peer"], "s", at_most=10)


if __name__ == "__main__":
    main()
