"""The calls of `kedi.top`, the memory of a large `kedi.join`, and how many true matches it finds.

python -m benchmarks.whole_tables [--data DATA] [--rows 100000]

DATA holds abt-buy-abt.csv, abt-buy-buy.csv and abt-buy-matches.csv, from Köpcke, Thor and Rahm, 2010. The judges here
are Python functions that know the right answer, so the figures are those of the search alone.
"""

from __future__ import annotations

import argparse
import os
import random
import resource
import string
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kedi
from benchmarks.harness import report

WIDTH_OF_THE_ENCODER = 384


def calls_of_top(better: Callable[[int, int], bool], seed: int) -> int:
    asked = []
    rows = random.Random(seed).sample(range(10**6), 1000)
    kedi.top(rows, lambda a, b: asked.append(a) or better(a, b), 10, concurrency=1)
    return len(asked)


def abt_buy(folder: Path) -> None:
    abt, buy, matches = (pd.read_csv(folder / f"abt-buy-{name}.csv") for name in ("abt", "buy", "matches"))
    gold = set(zip(matches["abt"], matches["buy"], strict=True))
    for columns in (["id", "name"], list(abt.columns)):
        joined = kedi.join(abt[columns], buy[columns], lambda a, b: (a["id"], b["id"]) in gold, candidates=5)
        work = f"Abt-Buy matches missed / all, by {', '.join(columns[1:])}"
        report(work, len(gold) - len(joined), len(gold), "", at_most=0.03)


def catalogues(count: int) -> tuple[list[str], list[str]]:
    """Made-up products, and the same ones as another shop would write them."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 9))) for _ in range(5_000)]
    commonness = np.cumsum(1 / np.arange(1, len(words) + 1)).tolist()
    left, right = [], []
    for _ in range(count):
        letters, digits = "".join(chance.choices(string.ascii_lowercase, k=3)), chance.randrange(10_000)
        name = chance.choices(words, cum_weights=commonness, k=7)
        left.append(f"{' '.join(name)} {letters}{digits}")
        right.append(f"{letters}-{digits} {' '.join(chance.sample(name, 5))}")
    return left, right


def by_words(texts: list[str]) -> Any:
    """As wide as the encoder's vectors. The encoder itself would take most of the time, and little memory."""
    rows = np.zeros((len(texts), WIDTH_OF_THE_ENCODER))
    for row, text in zip(rows, texts, strict=True):
        np.add.at(row, [zlib.crc32(word.encode()) % WIDTH_OF_THE_ENCODER for word in text.split()], 1)
    return rows


def large_join(count: int) -> None:
    left, right = catalogues(count)
    twins, first_call = dict(zip(left, right, strict=True)), list[tuple[float, float]]()

    def same(a: str, b: str) -> bool:
        if not first_call:
            first_call.append((time.monotonic(), time.process_time()))
        return twins[a] == b

    started = time.monotonic(), time.process_time()
    with kedi.context(embedder=by_words):
        found = kedi.join(left, right, same, concurrency=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    report(f"peak memory of a join of {count:,} by {count:,} / 4 GB", peak, 4, "GB", at_most=1)
    seconds, on_the_cpu = np.subtract(first_call[0], started)
    print(f"Candidates in {seconds:.0f} s, {on_the_cpu:.0f} s of CPU, with {len(found) / count:.2%} of the matches")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    options, coin = parser.parse_args(), random.Random(0)
    os.environ["KEDI_STORE"] = "off"
    for name, better in (("is right", int.__gt__), ("tosses a coin", lambda a, b: coin.random() < 0.5)):
        most = max(calls_of_top(better, seed) for seed in range(10))
        report(f"most calls for the top 10 / 1,000 rows; the judge {name}", most, 1000, "", at_most=1.2)
    large_join(options.rows)
    if options.data:
        abt_buy(options.data)


if __name__ == "__main__":
    main()
