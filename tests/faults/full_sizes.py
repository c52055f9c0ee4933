"""Runs tests of the suite at the full size that they name with `sized`."""

import os
import subprocess
import sys

from tests.support.sizes import FIGURE_MARK, SIZE_VARIABLE

KILLS = ("tests/store/test_faults.py::test_kills_lose_no_answer_that_a_row_had", "tests/tables/test_dead_kernel.py")
ENDURANCE = (
    "tests/test_endurance.py::test_many_cells_with_failures_and_interrupts_leave_nothing_behind",
    "tests/store/test_rules.py",
)


def run_tests(tests, folder, size, seed):
    command = [sys.executable, "-m", "pytest", "--quiet", "--capture=no", "--timeout=0", f"--basetemp={folder}", *tests]
    done = subprocess.run(command, env=os.environ | {SIZE_VARIABLE: str(size)}, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    yield from ((line.removeprefix(FIGURE_MARK), True) for line in lines if line.startswith(FIGURE_MARK))
    yield (done.stdout + done.stderr, False) if done.returncode else (lines[-1], True)
