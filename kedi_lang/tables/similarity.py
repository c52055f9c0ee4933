"""The vectors of texts, from the configured embedder or the answer store."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kedi_lang.documents.paging import Page
from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.model.events import Emit, Progress
from kedi_lang.model.media import Media
from kedi_lang.model.media.references import is_or_encodes_media
from kedi_lang.reports.figures import counted
from kedi_lang.runtime.columns import is_gap
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.run import Run
from kedi_lang.store import vectors as stored
from kedi_lang.store.database import store_path
from kedi_lang.store.worker import StoreWorker
from kedi_lang.tables.embedders import Embedder, embedder_of
from kedi_lang.tables.records import as_data

T = TypeVar("T")
Vectors: TypeAlias = NDArray[np.float32]

# Fresh vectors pass through the stored form too, so that a second run gets the very numbers of the first.
_STORED = np.dtype("<f2")
_TEXTS_A_LOOKUP, _TEXTS_CHECKED, _SAME_VECTOR = 4096, 3, 0.999


class Traits(NamedTuple):
    """What a row is matched by."""

    texts: list[str]
    numbers: list[str]


class Wordless(str):
    """Stands for media or a scan. It tells their contents apart, and says nothing of what they are like."""


def text_of(value: Any) -> str:
    """What a row is compared by: its values, one a line, without the names of its fields."""
    return "\n".join(texts_in(value))


def texts_in(value: Any) -> list[str]:
    """Numbers count only in a row that has nothing else, since ids and prices are alike by chance."""
    cells = [value] if type(value) is str else list(_cells_in(as_data(value)))
    words = [cell for cell in cells if not isinstance(cell, int | float)]
    return [text for cell in words or cells if (text := _text_of_cell(cell)).strip()]


def _text_of_cell(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if (isinstance(cell, Page) and cell.is_scan) or is_or_encodes_media(cell):
        media = Media.coerce(cell)
        return Wordless(f"<{media.kind} {media.fingerprint[:16]}>")
    return render(cell)


def numbers_in(value: Any) -> list[str]:
    """With `3` and `3.0` alike."""
    cells = () if type(value) is str else _cells_in(as_data(value))
    return [f"{cell}".removesuffix(".0") for cell in cells if isinstance(cell, int | float)]


def _cells_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _cells_in(part)
    elif not is_gap(value):
        yield value


def vectors(run: Run, texts: Sequence[str]) -> Vectors:
    """One row of length 1 for each text, or of zeros where the embedder gave those.

    Whatever they decide about which questions are asked belongs in a `recorded_choice`.
    """
    if not texts:
        return np.zeros((0, 0), np.float32)
    with _cache(run) as worker:
        emit: Emit = run.cell.emit if run.context.row is None else lambda _: None
        finding = _Finding(embedder_of(run), worker, emit)
        future = run.session.engine.loop.submit(finding.find(list(dict.fromkeys(texts))))
        try:
            run.cell.wait(future)
        finally:
            future.cancel()
        found = future.result()
    if len(set(map(len, found.values()))) > 1:
        message = f"the embedder {finding.embedder.name} has given vectors of different lengths"
        raise KediValueExecutionError(message, hint="If the model behind its name has changed, run: kedi store clear")
    joined = np.frombuffer(b"".join(found[text] for text in texts), _STORED)
    return _of_length_one(joined.reshape(len(texts), -1).astype(np.float32))


@contextmanager
def _cache(run: Run) -> Iterator[StoreWorker | None]:
    choice, path = run.configured().cassette_choice(), store_path()
    if run.context.store is not None:
        yield run.context.store.worker
    elif path is None or (choice is not None and choice.mode == "replay"):
        yield None
    else:
        worker = run.session.engine.store_worker(path)
        try:
            yield worker
        finally:
            worker.rest()


class _Finding:
    """On the background loop. Each lot is stored as it comes, so an interrupt loses little."""

    def __init__(self, embedder: Embedder, worker: StoreWorker | None, emit: Emit) -> None:
        self.embedder, self._worker, self._emit = embedder, worker, emit
        self._found: dict[str, bytes] = {}

    async def find(self, texts: list[str]) -> dict[str, bytes]:
        try:
            await self._look_up(texts)
            await self._embed_in_lots([text for text in texts if text not in self._found])
        finally:
            await self.embedder.aclose()
        return self._found

    async def _look_up(self, texts: list[str]) -> None:
        if self._worker is None or not (source := self.embedder.source()):
            return
        for start in range(0, len(texts), _TEXTS_A_LOOKUP):
            self._found |= await self._in_store(stored.read, source, texts[start : start + _TEXTS_A_LOOKUP])
        if self._found and self.embedder.may_have_changed and not await self._still_gives_the_same():
            self._found = {}
            await self._in_store(stored.forget, source)

    async def _still_gives_the_same(self) -> bool:
        known = list(self._found)[:: -(-len(self._found) // _TEXTS_CHECKED)]
        return all(_is_same(self._found[text], vector) for text, vector in (await self._embed(known)).items())

    async def _embed_in_lots(self, texts: list[str]) -> None:
        size, done = self.embedder.texts_at_once, 0
        report = self._emit if len(texts) > size else lambda _: None
        try:
            for start in range(0, len(texts), size):
                report(Progress("Embedding", done, len(texts), "texts"))
                self._found |= (fresh := await self._embed(texts[start : start + size]))
                if self._worker is not None and (source := self.embedder.source()):
                    await self._in_store(stored.write, source, self.embedder.name, fresh)
                done += len(fresh)
        finally:
            report(Progress("Embedding", done, len(texts), "texts", finished=True))

    async def _embed(self, texts: list[str]) -> dict[str, bytes]:
        rows = _checked(await self.embedder.embed(texts), len(texts), self.embedder.name)
        return dict(zip(texts, map(np.ndarray.tobytes, _of_length_one(rows).astype(_STORED)), strict=True))

    async def _in_store(self, work: Callable[..., T], *arguments: Any) -> T:
        assert self._worker is not None
        return await self._worker.ask(lambda connection: work(connection, *arguments))


def _checked(given: Any, count: int, embedder: str) -> NDArray[np.float64]:
    try:
        rows = np.array(given.toarray() if hasattr(given, "toarray") else given, np.float64)
    except (TypeError, ValueError):
        fault = "something that is no table of numbers"
    else:
        if rows.ndim == 2 and len(rows) == count and rows.size and np.isfinite(rows).all():
            return rows
        fault = f"the shape {rows.shape}" if np.isfinite(rows).all() else "numbers that are not finite"
    message = f"the embedder {embedder} was given {counted(count, 'text')}, and gave {fault}"
    raise KediValueExecutionError(message, hint="It must give one vector for each text, all of one length.")


def _of_length_one(rows: NDArray[Any]) -> NDArray[Any]:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    np.divide(rows, lengths, out=rows, where=lengths > 0)
    return rows


def _is_same(one: bytes, other: bytes) -> bool:
    first, second = (np.frombuffer(vector, _STORED).astype(np.float32) for vector in (one, other))
    return one == other or (len(one) == len(other) and float(first @ second) >= _SAME_VECTOR)
