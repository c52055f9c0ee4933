"""The embedded sentence encoder: texts to vectors whose dot product says how alike they are."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from kedi_lang.adapters.local.transformer import Floats, Transformer, explained
from kedi_lang.adapters.local.weights import fetch, locate_encoder, progress
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.events import Emit
from kedi_lang.system.forks import process_lock

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

_BATCH_TOKENS, _FEWEST_BATCH_TOKENS = 512, 32
_TEXTS_AT_ONCE = 4096
_FEW_TEXTS = 500
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)

_loading, _computing = process_lock(), process_lock()


def embed(texts: Sequence[str], model: str = DEFAULT_ENCODER, emit: Emit = lambda _: None) -> Floats:
    """A unit row for each text, of which a long one's start counts. Blocks, and may be called from any thread.

    `model` is a folder or a name on the hub. `emit` hears of its download, and of the progress of many texts.
    """
    waiter = Waiter(emit)
    return vectors_of(texts, load_encoder(model, waiter), waiter)


def load_encoder(model: str, waiter: Waiter) -> Transformer:
    source = locate_encoder(model)
    folder = fetch(source, waiter).resolve()
    with _loading, explained(source.name):
        return _loaded(folder, max((file.stat().st_mtime_ns for file in folder.glob("*.safetensors")), default=0))


def vectors_of(texts: Sequence[str], network: Transformer, waiter: Waiter) -> Floats:
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    distinct, vectors = list(places), np.empty((len(places), network.width), np.float32)
    inputs = (network.vocabulary.framed(network.vocabulary.pieces(text)) for text in distinct)
    watcher = waiter if len(distinct) > _FEW_TEXTS else Waiter(lambda _: None)
    with progress("Embedding", "texts", watcher) as report:
        for done, (place, states) in enumerate(token_states(inputs, network, waiter)):
            vector = states[0] if network.layout.pools_first_token else states.mean(axis=0)
            vectors[place] = vector / np.linalg.norm(vector)
            if done % 100 == 0:
                report(done, len(distinct))
    return vectors if len(distinct) == len(texts) else vectors[[places[text] for text in texts]]


def token_states(inputs: Iterable[list[int]], network: Transformer, waiter: Waiter) -> Iterator[tuple[int, Floats]]:
    """Each input's position with the vectors of its tokens, in no particular order."""
    numbered = enumerate(inputs)
    while chunk := dict(islice(numbered, _TEXTS_AT_ONCE)):
        batches = _batches({place: len(ids) for place, ids in chunk.items()})
        for first in range(0, len(batches), 2 * _THREADS):
            waiter.check()
            some = batches[first : first + 2 * _THREADS]
            results = _run(network, [[chunk[place] for place in batch] for batch in some])
            for batch, states in zip(some, results, strict=True):
                yield from zip(batch, states, strict=True)


def _run(network: Transformer, batches: list[list[list[int]]]) -> list[list[Floats]]:
    # BLAS's own threads spin while they wait for each other, which halves the speed on a busy processor.
    with _computing, _thread_pools().limit(limits=1, user_api="blas"):
        if len(batches) == 1:
            return [network.states(batches[0])]
        with ThreadPoolExecutor(_THREADS, "kedi-encoder") as pool:
            return list(pool.map(network.states, batches))


def _batches(lengths: dict[int, int]) -> list[list[int]]:
    """Few inputs are still shared out among the threads."""
    size = min(_BATCH_TOKENS, max(_FEWEST_BATCH_TOKENS, sum(lengths.values()) / _THREADS))
    batches: list[list[int]] = []
    filled = size
    for place in sorted(lengths, key=lengths.__getitem__):
        if filled >= size:
            batches.append([])
            filled = 0
        batches[-1].append(place)
        filled += lengths[place]
    return batches


@lru_cache(maxsize=4)
def _loaded(folder: Path, _changed_at: int) -> Transformer:
    return Transformer(folder)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
