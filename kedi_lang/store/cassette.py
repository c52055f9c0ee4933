"""A cassette as a shelf: what its mode lets it give and take. docs/cassettes.md gives the format."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError
from kedi_lang.model.identity import Json, call_id, described, digest, id_of_described
from kedi_lang.model.question import EMBEDDED_MODEL, Question
from kedi_lang.model.usage import Usage
from kedi_lang.store.cassette_file import CassetteFile
from kedi_lang.store.errors import CassetteMissError
from kedi_lang.store.lines import sample_of
from kedi_lang.store.misses import miss, unexplained_miss
from kedi_lang.store.shelf import Kept, Seat, content_of, mark_of

T = TypeVar("T")

_RECORDED_FAILURES = {kind.__name__: kind for kind in (ModelCallError, InvalidReplyError)}
# Less is quicker done than handed to a thread.
_BYTES_FOR_A_THREAD, _LINES_FOR_A_THREAD = 50_000, 50


class _Line(NamedTuple):
    id: str
    backend: object


class Cassette:
    """Used on the background loop."""

    def __init__(self, path: Path, mode: str) -> None:
        self.file, self.mode = CassetteFile(path), mode
        self._made_here: set[str] = set()
        """In `refresh` mode, the calls that this session has made again."""
        self._indexing: asyncio.Future[None] | None = None
        self._explaining: asyncio.Future[CassetteMissError] | None = None

    async def original(self, seat: Seat) -> Kept | None:
        """The answer that this very seat paid for. No other seat has a better right to it."""
        await self._indexed()
        entry = self.file.find(self._id(seat, 0))
        if entry is None or "reply" not in entry or "copy_of" in entry:
            return None
        is_stale = self.mode == "refresh" and entry["id"] not in self._made_here
        return None if is_stale else _kept(entry)._replace(row=seat.row, sample=seat.sample)

    async def answers(self, seat: Seat) -> Sequence[Kept]:
        """The lines of the seat's own backend come first, since only those can be replayed."""
        if self.mode == "refresh":
            return ()
        await self._indexed()
        own, ids = self._taken_ids(seat), self.file.ids_like(described(seat.question))

        def read() -> list[Kept]:
            # A line whose prompt held a key is found by its id alone.
            entries = [entry for one in dict.fromkeys(ids + own) if (entry := self.file.find(one)) and "reply" in entry]
            entries = [
                one for one in entries if one["id"] in own or id_of_described(one["request"]) == seat.question_id
            ]
            entries = _as_seen_by(seat, entries)
            entries.sort(key=lambda one: (one["request"].get("backend") != seat.question.backend.name, _is_lent(one)))
            return list(map(_kept, entries))

        return await asyncio.to_thread(read) if len(ids) > _LINES_FOR_A_THREAD else read()

    def holds(self, seat: Seat, kept: Kept) -> bool:
        """Whether a replay of `seat` finds `kept`."""
        line = kept.address
        return isinstance(line, _Line) and line.backend == seat.question.backend.name and kept.belongs_to(seat)

    def offset_of(self, seat: Seat) -> int | None:
        return self.file.offset_of(self._id(seat, 0))

    async def keep(self, seat: Seat, kept: Kept, replacing: Kept | None) -> Kept:
        if "reply" in kept.content and not self.holds(seat, kept):
            is_copy = kept.mark != mark_of(seat.row, seat.sample, kept.content["reply"])
            await self._append(seat, ({"copy_of": kept.mark} if is_copy else {}) | content_of(kept.content), replacing)
        return kept

    async def keep_failure(self, seat: Seat, error: ModelCallError, usage: Usage) -> None:
        if type(error) in _RECORDED_FAILURES.values():
            failure = {"kind": type(error).__name__, "message": error.message}
            await self._append(seat, {"failure": failure} | Kept.of(seat, (), None, usage).content, None)

    async def failure(self, seat: Seat) -> ModelCallError | None:
        await self._indexed()
        entry = self.file.find(self._id(seat, len(self._taken_ids(seat))))
        if entry is None or self.mode == "refresh":
            return None
        kind = _RECORDED_FAILURES.get(str(entry["failure"].get("kind")), ModelCallError)
        return kind(entry["failure"]["message"], hint="This failure was recorded. Run in auto mode to try again.")

    async def prepare_to_record(self, seat: Seat) -> None:
        """Raises unless the call may be made and its answer can be kept."""
        self._refuse_silent_switch(seat.question)
        if self.mode == "replay":
            raise await self._miss(seat)
        self.file.prepare_to_record()

    async def _indexed(self) -> None:
        if self._indexing is None and self.file.unread_bytes() > _BYTES_FOR_A_THREAD:
            self._indexing = _on_a_thread(self.file.index, lambda: setattr(self, "_indexing", None))
        if self._indexing is not None:
            await asyncio.shield(self._indexing)

    async def _miss(self, seat: Seat) -> CassetteMissError:
        """Calls that miss together wait for the first one's explanation, which is the error that gets shown."""
        if self._explaining is not None:
            await asyncio.shield(self._explaining)
            return unexplained_miss(self.file)
        self._explaining = _on_a_thread(
            lambda: miss(self.file, described(seat.question), seat.sample), lambda: setattr(self, "_explaining", None)
        )
        return await asyncio.shield(self._explaining)

    def _id(self, seat: Seat, alternative: int) -> str:
        usual = _usual_id(seat, alternative)
        return rated if _needs_confidence(seat) and self.file.find(rated := _rated_id(usual)) else usual

    def _taken_ids(self, seat: Seat) -> list[str]:
        """A row that borrowed an answer needs a second line once it is in one job with the lender."""
        ids = (self._id(seat, alternative) for alternative in itertools.count())
        return list(itertools.takewhile(lambda one: "reply" in (self.file.find(one) or ()), ids))

    async def _append(self, seat: Seat, outcome: Json, replacing: Kept | None) -> None:
        await self._indexed()
        taken = [] if self.mode == "refresh" else self._taken_ids(seat)
        replaced = getattr(replacing and replacing.address, "id", None)
        alternative = taken.index(replaced) if replaced in taken else len(taken)
        usual = _usual_id(seat, alternative)
        head: Json = {"id": usual, "row": seat.row, "alternative": alternative}
        if _needs_confidence(seat) and (replaced == usual or self.file.find(_rated_id(usual))):
            # The usual line stays, or a replay would give this answer to the earlier calls too.
            head |= {"id": _rated_id(usual), "rates": usual}
        if self.mode == "refresh" and "reply" in outcome:
            self._made_here.add(head["id"])
        head = {name: value for name, value in head.items() if value}
        self.file.append(head | {"sample": seat.sample, "request": described(seat.question)} | outcome)

    def _refuse_silent_switch(self, question: Question) -> None:
        is_fallback = question.model is None and question.model_name == EMBEDDED_MODEL
        if is_fallback and (recorded := sorted(self.file.models)) and EMBEDDED_MODEL not in recorded:
            raise CassetteMissError(
                f"no model is set, and {self.file.title} holds calls to {', '.join(recorded)}",
                hint=f"Add > model: {recorded[0]} above, or name the embedded model: > model: {EMBEDDED_MODEL}",
            )


def _usual_id(seat: Seat, alternative: int) -> str:
    return call_id(described(seat.question), f"{seat.row}+{alternative}" if alternative else seat.row, seat.sample)


def _rated_id(usual: str) -> str:
    """Names the line of a call that was asked again for its confidence."""
    return digest(f"{usual} rated", 32)


def _needs_confidence(seat: Seat) -> bool:
    return seat.question.purpose.needs_confidence


def _as_seen_by(seat: Seat, entries: list[Json]) -> list[Json]:
    """Of a line and the one that rates it, a call gets only one."""
    if not _needs_confidence(seat):
        return [one for one in entries if "rates" not in one]
    rated = {one.get("rates") for one in entries}
    return [one for one in entries if one["id"] not in rated]


def _is_lent(entry: Json) -> bool:
    return "copy_of" in entry or "alternative" in entry


def _kept(entry: Json) -> Kept:
    row, sample = entry.get("row", ""), sample_of(entry)
    mark = entry.get("copy_of") or mark_of(row, sample, entry["reply"])
    return Kept(row, sample, mark, content_of(entry), "cassette", _Line(entry["id"], entry["request"].get("backend")))


def _on_a_thread(work: Callable[[], T], afterwards: Callable[[], None]) -> asyncio.Future[T]:
    started = asyncio.get_running_loop().run_in_executor(None, work)
    started.add_done_callback(lambda _: afterwards())
    return started
