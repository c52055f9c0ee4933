"""Measures contenders in turn, so that a busy moment hits them all alike, and prints ratios beside their targets."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping
from typing import TypeVar

ROUNDS = 5

Key = TypeVar("Key")


def medians(contenders: Mapping[Key, Callable[[], float]], rounds: int = ROUNDS) -> dict[Key, float]:
    as_figures = {name: lambda measure=measure: {"": measure()} for name, measure in contenders.items()}
    return {name: figures[""] for name, figures in median_figures(as_figures, rounds).items()}


def median_figures(
    contenders: Mapping[Key, Callable[[], Mapping[str, float]]], rounds: int = ROUNDS
) -> dict[Key, dict[str, float]]:
    """For contenders that give several figures a run."""
    runs = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {
        name: {figure: statistics.median(run[name][figure] for run in runs) for figure in runs[0][name]}
        for name in contenders
    }


def report(
    work: str, ours: float, peer: float, unit: str, *, at_most: float | None = None, at_least: float | None = None
) -> None:
    ratio, verdict = ours / peer, "no target"
    if at_most is not None:
        verdict = f"at most {at_most:.3g}x: {'met' if ratio <= at_most else 'MISSED'}"
    elif at_least is not None:
        verdict = f"at least {at_least:.3g}x: {'met' if ratio >= at_least else 'MISSED'}"
    print(f"{work:<58} {ours:>9.4g} / {peer:<9.4g} {unit:<3} {ratio:>7.3g}x  ({verdict})", flush=True)
