"""A `Literal` row of a table, beside llama.cpp alone reading the tokens that the row shares with no other."""

from __future__ import annotations

import argparse
import os
import time
from itertools import takewhile
from pathlib import Path

import kedi
from benchmarks.accuracy import procedure
from benchmarks.accuracy_sets import SOURCES, Task, task
from benchmarks.harness import report
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.prompting import EXAMPLES
from kedi_lang.adapters.local.weights import fetch, locate
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.question import EMBEDDED_MODEL

_ROUNDS, _WARM_UP = 3, 2
_CLOCKS = {"wall": time.perf_counter, "CPU": time.process_time}


def own_tokens(model: Model, work: Task) -> tuple[list[int], list[list[int]]]:
    """What the rows' prompts begin with, and the rest of each. The peer is spared the options and a reply."""
    texts = [f"{work.sentence.replace('<text>', text)} [value]." for text, _ in work.rows]
    prompts = [model.encode([*EXAMPLES, ("user", text)]) for text in texts]
    shared = [same[0] for same in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*prompts, strict=False))]
    return shared, [prompt[len(shared) :] for prompt in prompts]


def race(name: str, model_id: str, peer: Model, work: Task) -> None:
    texts, waiter = [text for text, _ in work.rows], Waiter(lambda _: None)
    shared, own = own_tokens(peer, work)
    spent = {(who, clock): 0.0 for who in ("kedi", "peer") for clock in _CLOCKS}
    with kedi.interactive(model=model_id) as session:
        ask = procedure(session, work.sentence, f"Literal{work.labels}")
        contenders = {
            "kedi": lambda rows: ask.map(texts[rows]),
            "peer": lambda rows: [peer.complete(shared + tokens, 1, {}, waiter) for tokens in own[rows]],
        }
        for run in contenders.values():
            run(slice(_WARM_UP))
        for turn in range(_ROUNDS):
            for who, run in contenders.items():
                began = {clock: now() for clock, now in _CLOCKS.items()}
                run(slice(_WARM_UP + turn, None, _ROUNDS))
                for clock, now in _CLOCKS.items():
                    spent[who, clock] += (now() - began[clock]) / (len(texts) - _WARM_UP)
    for clock in _CLOCKS:
        report(f"{work.name}, {name}, {clock} time a row", spent["kedi", clock], spent["peer", clock], "s", at_most=1.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=SOURCES, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=30)
    parser.add_argument("--sets", nargs="+", default=["sentiment", "banking"])
    parser.add_argument("--model", default=EMBEDDED_MODEL)
    options = parser.parse_args()
    os.environ["KEDI_STORE"] = "off"
    peer = Model(fetch(locate(options.model), Waiter(lambda _: None)))
    for name in options.sets:
        work = task(name, options.folder, options.rows + _WARM_UP)
        race("as Kedi answers", options.model, peer, work)
        race("by the chat model alone", f"{options.model}:chat", peer, work)


if __name__ == "__main__":
    main()
