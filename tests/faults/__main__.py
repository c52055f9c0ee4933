"""Runs the long checks that docs/faults.md describes, prints their figures, and fails if one does."""

import argparse
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.faults import full_sizes, fuzzing, limits, load, parsers


def fuzz(name, folder, size, seed):
    with parsers.TARGETS[name](folder) as target:
        found = fuzzing.fuzz(target, round(1_000_000 * size), seed)
    counts = ", ".join(f"{found.outcomes[outcome]:,} {outcome}" for outcome in ("read", "refused", "faults"))
    yield f"{found.outcomes.total():,} inputs: {counts}; the slowest took {found.slowest * 1000:.0f} ms", True
    for place, given in found.faults.items():
        yield f"{place} for {given!r}", False
    if found.was_interrupted:
        raise KeyboardInterrupt


# Each takes an empty folder, the size and the seed, and yields lines of figures with whether they are as promised.
CHECKS = {
    "kills": partial(full_sizes.run_tests, full_sizes.KILLS),
    "endurance": partial(full_sizes.run_tests, full_sizes.ENDURANCE),
    "failing-third": load.failing_third,
    "token-bucket": load.token_bucket,
    "limits": limits.try_limits,
    **{name: partial(fuzz, name) for name in parsers.TARGETS},
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"{', '.join(CHECKS)}; by default all")
    parser.add_argument("--size", type=float, default=1, help="a factor for the number of inputs, kills and rows")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if unknown := [name for name in given.checks if name not in CHECKS]:
        parser.error(f"there is no check {unknown[0]}; choose from {', '.join(CHECKS)}")
    has_failed = False
    for name in given.checks or CHECKS:
        print(name, flush=True)
        started, cpu = time.monotonic(), sum(os.times()[:4])
        with tempfile.TemporaryDirectory() as folder:
            for line, holds in CHECKS[name](Path(folder), given.size, given.seed):
                print(f"  {line}" if holds else f"  FAILED {line}", flush=True)
                has_failed |= not holds
        print(f"  {time.monotonic() - started:.0f} s, {sum(os.times()[:4]) - cpu:.0f} s of CPU", flush=True)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
