"""Tests that run at a quick size in the suite, and at their full size under `make faults`."""

import os

SIZE_VARIABLE, FIGURE_MARK = "FAULT_CHECK_SIZE", "figure: "


def sized(*, quick, full):
    return max(quick, round(full * float(os.environ.get(SIZE_VARIABLE, 0))))


def figure(text):
    """For `make faults` to show."""
    print(f"\n{FIGURE_MARK}{text}")
