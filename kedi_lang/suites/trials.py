"""Tries generated code in a process of its own, which can be stopped whatever the code does. It is no sandbox."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.runtime.pickling import dumps

SECONDS = 15
# What the code prints goes nowhere, and must not fail a test where the default encoding is narrow.
_PRINTS_ALL = "utf-8:replace"


def first_failure(cases: Mapping[str, Callable[[], object]]) -> str | None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        verdict = Path(folder, "verdict")
        try:
            subprocess.run(
                [sys.executable, "-m", __name__, verdict],
                input=dumps(cases),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": _PRINTS_ALL},
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"the tests did not finish in {SECONDS} seconds"
        return verdict.read_text("utf-8") or None if verdict.exists() else "the code ended the process"


def _try_cases(verdict: Path) -> None:
    failure = ""
    for label, case in pickle.load(sys.stdin.buffer).items():
        try:
            case()
        except KediExecutionError as error:
            failure = f"the test {label} failed:\n{error}"
            break
    verdict.write_text(failure, "utf-8", errors="replace")


if __name__ == "__main__":
    _try_cases(Path(sys.argv[1]))
