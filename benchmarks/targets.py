"""The main targets of speed in a few minutes: `python -m benchmarks.targets`. Name parts to run only those."""

from __future__ import annotations

import argparse
import tempfile
from math import ceil
from pathlib import Path

from benchmarks import cluster, interpreter, kernel, mapping
from benchmarks.harness import ROUNDS


def calls(size: float) -> None:
    mapping.CALLS = ceil(mapping.CALLS * size)
    mapping.defaults(rounds=ceil(3 * size))


def cells(size: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        kernel.report_start_up(Path(folder), rounds=ceil(11 * size))
        kernel.report_round_trips(Path(folder))


def imports(size: float) -> None:
    interpreter.report_import(rounds=ceil(ROUNDS * size))


def dask(size: float) -> None:
    cluster.main(ceil(cluster.ROWS * size), rounds=1)


def main() -> None:
    parts = {part.__name__: part for part in (cells, imports, calls, dask)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all")
    parser.add_argument("--size", type=float, default=1, help="a factor for the rows and rounds; the targets are for 1")
    given = parser.parse_args()
    if unknown := [name for name in given.parts if name not in parts]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(parts)}")
    for name in given.parts or parts:
        parts[name](given.size)


if __name__ == "__main__":
    main()
