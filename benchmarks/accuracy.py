"""How often the embedded model is right on public data, through the public API and with no key."""

from __future__ import annotations

import argparse
import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import bootstrap

import kedi
from benchmarks.accuracy_sets import SOURCES, TASKS, Task, snips_halves, task
from kedi_lang.adapters.local.classifier.reading import MATCHER
from kedi_lang.adapters.local.classifier.wording import spoken
from kedi_lang.adapters.local.encoder import DEFAULT_ENCODER, embed
from kedi_lang.model.question import EMBEDDED_MODEL
from kedi_lang.quality.statistics import interval


def procedure(session: Any, sentence: str, kind: str, before: str = "") -> Any:
    return session.execute(
        f"{before}@ask(text: str) -> {kind}:\n  >> {sentence} [value: {kind}].\n  = `value`\n= `ask`"
    )


def label(session: Any, work: Task) -> None:
    texts, wanted = map(list, zip(*work.rows, strict=True))
    ask = procedure(session, work.sentence, f"Literal{work.labels}")
    if work.examples:
        ask = ask.with_examples(*map(list, zip(*work.examples, strict=True)))
    began = time.process_time()
    got, confidences = map(np.array, zip(*ask.map(texts, confidence=True), strict=True))
    seconds = (time.process_time() - began) / len(texts)
    right = got == wanted
    surer_half = np.argsort(-confidences, kind="stable")[: len(texts) // 2]
    print(
        f"{work.name}: {len(texts)} rows, {len(work.labels)} labels, {seconds:.2f} CPU s a row\n"
        f"  right {share(right)}; the surer half {share(right[surer_half])}\n"
        f"  majority label {share(np.array(wanted) == Counter(wanted).most_common(1)[0][0])}\n"
        f"  encoder alone {share(by_encoder(work, DEFAULT_ENCODER) == wanted)}; "
        f"the classifier's larger one alone {share(by_encoder(work, MATCHER) == wanted)}\n"
        f"  mean confidence {confidences.mean():.1%}; {np.mean(confidences >= 0.8):.0%} of rows have 0.8 or more, "
        f"and of those {share(right[confidences >= 0.8])} are right",
        flush=True,
    )


def by_encoder(work: Task, encoder: str) -> Any:
    """The label with the nearest name or, given examples, the nearest mean of them."""
    if work.examples:
        vectors, labels = (
            embed([text for text, _ in work.examples], encoder),
            np.array([one for _, one in work.examples]),
        )
        centres = np.array([vectors[labels == one].mean(axis=0) for one in work.labels])
    else:
        centres = embed([spoken(one) for one in work.labels], encoder)
    likeness = embed([text for text, _ in work.rows], encoder) @ centres.T / np.linalg.norm(centres, axis=1)
    return np.array(work.labels)[likeness.argmax(axis=1)]


def share(right: Any) -> str:
    if not len(right):
        return "none"
    low, high = interval(right.astype(float).tolist())
    return f"{right.mean():.1%} ({low:.1%} to {high:.1%})"


def fill_slots(session: Any, folder: Path) -> None:
    counts, began = [], time.process_time()
    for intent, (taught, tested) in snips_halves(folder).items():
        names = sorted({name for row in taught + tested for name, _ in row["slots"]})
        record = f"~{intent}({', '.join(f'{name}: str | None' for name in names)})\n"
        ask = procedure(session, "The details in <text> are", intent, record).with_examples(
            [row["text"] for row in taught], [dict.fromkeys(names) | dict(row["slots"]) for row in taught]
        )
        for row, result in zip(tested, ask.map([row["text"] for row in tested]), strict=True):
            got = {(name, value) for name in names if (value := getattr(result, name)) is not None}
            wanted = set(map(tuple, row["slots"]))
            counts.append((2 * len(got & wanted), len(got) + len(wanted)))
    seconds = (time.process_time() - began) / len(counts)
    shared, all_pairs = np.array(counts).T
    spread = bootstrap(
        (shared, all_pairs), lambda a, b: a.sum() / b.sum(), paired=True, random_state=0, n_resamples=2000
    ).confidence_interval
    print(
        f"slots: {len(counts)} rows, {seconds:.2f} CPU s a row\n"
        f"  micro F1 of exact pairs {shared.sum() / all_pairs.sum():.3f} ({spread.low:.3f} to {spread.high:.3f})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=SOURCES, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=[*TASKS, "slots"], default=[*TASKS, "slots"])
    parser.add_argument("--rows", type=int, default=500, help="the size of the seeded sample of each set")
    parser.add_argument("--model", default=EMBEDDED_MODEL)
    options = parser.parse_args()
    os.environ["KEDI_STORE"] = "off"
    with kedi.interactive(model=options.model) as session:
        for name in options.sets:
            try:
                if name == "slots":
                    fill_slots(session, options.folder)
                else:
                    label(session, task(name, options.folder, options.rows))
            except FileNotFoundError as error:
                print(f"{name}: there is no {error.filename}. --help says where to get it.")


if __name__ == "__main__":
    main()
