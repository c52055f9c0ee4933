"""The main targets of speed in a few minutes: `python -m benchmarks.targets`. Name parts to run only those."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

from benchmarks import cluster, interpreter, kernel, mapping


def calls() -> None:
    mapping.defaults(rounds=3)


def cells() -> None:
    with tempfile.TemporaryDirectory() as folder:
        kernel.report_start_up(Path(folder), rounds=11)
        kernel.report_round_trips(Path(folder))


def imports() -> None:
    interpreter.report_import()


def dask() -> None:
    cluster.main(rounds=1)


if __name__ == "__main__":
    for part in (cells, imports, calls, dask):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
