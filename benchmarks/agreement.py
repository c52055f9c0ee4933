"""Counts the calls of `agreement=0.95` on Banking77 beside BARGAIN's, with a model that answers with the gold label.

python -m benchmarks.agreement DATA    # a folder with banking77-train.csv and banking77-test.csv

The data is by Casanueva and others, 2020 (CC BY 4.0). The answer store keeps the vectors for a second run.
"""

from __future__ import annotations

import argparse
import csv
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np
from BARGAIN import BARGAIN_A, Oracle, Proxy

import kedi
from benchmarks.harness import report
from kedi.agent_adapter import AdapterCapabilities
from kedi_lang.api.sessions import default_session
from kedi_lang.runtime.run import Run
from kedi_lang.tables.similarity import vectors

AGREEMENT, MOST_ASKED = 0.95, 0.25


class Gold:
    """A model that looks the text up."""

    kind, shortname = "agent-framework", "gold"
    capabilities = AdapterCapabilities(supports_structured_output=True)

    def __init__(self, labels: dict[str, str]) -> None:
        self.labels, self.asked = labels, list[str]()

    def invoke_sync(self, **_: Any) -> str:
        raise NotImplementedError

    def produce_sync(self, *, template: str, **_: Any) -> dict[str, str]:
        self.asked.append(text := template.rpartition(" is about ")[0].strip())
        return {"intent": self.labels[text]}


def by_kedi(texts: list[str], labels: list[str]) -> tuple[int, list[str]]:
    model = Gold(dict(zip(texts, labels, strict=True)))

    @kedi.query(adapter=model, env={"Intent": Literal[*sorted(set(labels))]})
    def intent_of(text: str) -> str:
        """kedi
        >> <text> is about [intent: Intent]
        = <intent>
        """

    results = intent_of.map(texts, agreement=AGREEMENT, resume=False)
    return len(model.asked), results


def by_bargain(texts: list[str], labels: list[str], seed: int) -> tuple[int, list[str]]:
    """Its proxy is the label whose name is most similar, scored by that similarity."""
    names, run = sorted(set(labels)), Run(default_session())
    found = run.perform(vectors, run, [*texts, *(name.replace("_", " ") for name in names)])
    similarity = found[: len(texts)] @ found[len(texts) :].T

    class Nearest(Proxy):
        def proxy_func(self, row: int) -> tuple[str, float]:
            return names[similarity[row].argmax()], similarity[row].max()

    class Labels(Oracle):
        def oracle_func(self, row: int, proposed: str) -> tuple[bool, str]:
            asked.add(int(row))
            return proposed == labels[row], labels[row]

    asked: set[int] = set()
    cascade = BARGAIN_A(Nearest(False, 1), Labels(False, 1), target=AGREEMENT, delta=0.05, verbose=False, seed=seed)
    results = cascade.process(list(range(len(texts))))
    return len(asked), results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    folder, rows = parser.parse_args().data, []
    for part in ("train", "test"):
        with (folder / f"banking77-{part}.csv").open(newline="", encoding="utf-8") as file:
            rows += csv.DictReader(file)
    texts, labels = [row["text"].strip() for row in rows], [row["category"] for row in rows]
    peer_calls, peer_results = min(by_bargain(texts, labels, seed) for seed in range(3))
    started = time.process_time()
    calls, results = by_kedi(texts, labels)
    print(f"Kedi took {time.process_time() - started:.0f} s of CPU, with the vectors at hand")
    report("calls / rows", calls, len(texts), "", at_most=MOST_ASKED)
    report("calls / BARGAIN's fewest in three seeds", calls, peer_calls, "", at_most=1)
    for name, given in (("Kedi", results), ("BARGAIN", peer_results)):
        print(f"{name} agrees with the model on {np.mean(np.array(given) == labels):.1%} of the rows")


if __name__ == "__main__":
    main()
