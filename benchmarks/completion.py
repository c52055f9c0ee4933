"""Completion in a session of 1,000 names, beside IPython's. Run with `python -m benchmarks.completion`."""

from __future__ import annotations

import time
from collections.abc import Callable

from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from benchmarks.harness import medians, report

NAMES = 1_000
REPEATS = 5


def completion(shell: InteractiveShell, cell: str, matches: int) -> Callable[[], float]:
    def measure() -> float:
        start = time.process_time()
        for _ in range(REPEATS):
            with provisionalcompleter():
                found = list(shell.Completer.completions(cell, len(cell)))
            assert len(found) == matches, (cell, len(found))
        return (time.process_time() - start) * 1000 / REPEATS

    measure()
    return measure


def shell_with_names() -> InteractiveShell:
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    shell.user_ns.update({f"reading_{number:03}": number for number in range(NAMES)})
    return shell


def main() -> None:
    python, kedi = shell_with_names(), shell_with_names()
    kedi.run_line_magic("load_ext", "kedi")
    for prefix, matches in (("reading_12", 10), ("reading_", NAMES)):
        times = medians(
            {
                "ipython": completion(python, f"x = {prefix}", matches),
                "text": completion(kedi, f"%%kedi\n>> Compare <{prefix}", matches),
                "python": completion(kedi, f"%%kedi\n= `{prefix}", matches),
            }
        )
        report(f"Complete after <, {matches:,} matches / IPython", times["text"], times["ipython"], "ms", at_most=1)
        report(
            f"Complete in backticks, {matches:,} matches / IPython", times["python"], times["ipython"], "ms", at_most=1
        )
    # Here Kedi hands the question to IPython, so the difference is what that costs.
    times = medians(
        {
            "ipython": completion(python, "x = reading_120.bit_", 2),
            "python": completion(kedi, "%%kedi\n= `reading_120.bit_", 2),
        }
    )
    print(f"Completing an attribute in backticks takes {times['python']:.1f} ms, and {times['ipython']:.1f} in IPython")


if __name__ == "__main__":
    main()
