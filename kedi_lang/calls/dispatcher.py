"""Gets the parked requests of one job answered: by the batches that hold them already, or else by new ones."""

from __future__ import annotations

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from filelock import FileLock, Timeout

from kedi_lang.adapters.batches import batch_api
from kedi_lang.adapters.batches.base import BatchApi, Route
from kedi_lang.adapters.wire.detour import Reply, Request
from kedi_lang.calls.budget import Budget, debit_batch, refund_requests
from kedi_lang.calls.remote_batch import RemoteBatch, custom_id
from kedi_lang.calls.turns import Destination, Turn
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.identity import digest
from kedi_lang.model.parked import Parked
from kedi_lang.model.question import Question
from kedi_lang.model.usage import NO_USAGE
from kedi_lang.store import batches
from kedi_lang.store.batches import Item, Place, StoredBatch
from kedi_lang.store.database import reporting
from kedi_lang.store.job_answers import JobAnswers
from kedi_lang.store.scratch import Scratch
from kedi_lang.store.worker import Gatherer, StoreWorker

# The pause between two looks is a tenth of the wait so far, within these.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_LONGEST_BODY_IN_MEMORY = 16_384


def body_digest(body: bytes) -> str:
    return digest(body.decode())


class Dispatcher:
    """Used on the background loop."""

    def __init__(
        self,
        worker: StoreWorker,
        has_row: Callable[[str], bool],
        budgets: Sequence[Budget],
        show: Callable[[Sequence[RemoteBatch]], None],
        *,
        is_afresh: bool,
    ) -> None:
        self.budgets = budgets
        """Those around the whole job."""
        self.running: list[RemoteBatch] = []
        self.submitting: RemoteBatch | None = None
        self._worker, self._has_row, self._show, self._is_afresh = worker, has_row, show, is_afresh
        self._replies: Gatherer[Place, str | None] = Gatherer(
            worker, lambda places: worker.do(partial(batches.replies_at, places=places))
        )
        self._destinations: dict[Destination, Destination] = {}
        self._apis: dict[Route, BatchApi] = {}
        self._room: dict[Destination, int] = {}
        """How many items the account's queue takes at once, where that has been too few."""
        self._spool: Scratch | None = None
        self._accepted: list[Place] = []
        self._rejected: list[Place] = []

    def own_budgets(self, budgets: Sequence[Budget]) -> list[Budget]:
        """Those that a row sets itself, which start from nothing in each round."""
        return [budget for budget in budgets if budget not in self.budgets]

    def under_way(self) -> list[RemoteBatch]:
        return [*self.running, *filter(None, [self.submitting])]

    async def has_item_for(self, request: str) -> bool:
        return bool(
            await self._worker.ask(partial(batches.untaken_items, requests=[request], is_afresh=self._is_afresh))
        )

    def queue(self, turn: Turn, request: Request, question: Question, server: str) -> None:
        destination = Destination(Route.of(question.model_name, request), question.backend.name, server)
        self.reject([turn])
        turn.unsent = self._destinations.setdefault(destination, destination), self._put_by(request.body)
        turn.item = turn.failure = None

    def _put_by(self, body: bytes) -> Callable[[], bytes]:
        """A long body waits on disk, or a job would hold the pictures of all its pages."""
        if len(body) <= _LONGEST_BODY_IN_MEMORY:
            return lambda: body
        spool = self._spool = self._spool or Scratch("CREATE TABLE bodies (body BLOB)")
        ((place,),) = spool.run("INSERT INTO bodies VALUES (?) RETURNING rowid", body)
        return lambda: spool.run("SELECT body FROM bodies WHERE rowid = ?", place)[0][0]

    async def outcome_of(self, turn: Turn) -> Reply | ModelCallError | None:
        if turn.item is None or turn.failure is not None:
            return turn.failure
        if (reply := await self._replies.ask(turn.item.place)) is None:
            # Another process has taken it, so the next round finds the answer in the store.
            turn.item = None
            raise Parked
        return Reply(200, reply.encode())

    def accept(self, turns: Iterable[Turn]) -> None:
        """Their replies have become an answer."""
        self._accepted += [turn.item.place for turn in turns if turn.item]

    def reject(self, turns: Iterable[Turn]) -> None:
        """Nobody is to be given their replies again."""
        self._rejected += [turn.item.place for turn in turns if turn.item]

    async def see_through(self, turns: Sequence[Turn]) -> None:
        """Returns when some rows can go on, and no batch that this job has met is left running."""
        while turns := [turn for turn in turns if turn.unsent]:
            # Or two processes that run the same job would each submit it.
            async with self._alone():
                if await self._adopt([turn for turn in turns if turn.item is None]):
                    return
                await self._submit([turn for turn in turns if turn.item is None])
            await self._wait()

    async def close(self, answers: JobAnswers, *, may_resume: bool) -> None:
        """A reply goes once its answer is committed. A job that asks afresh resumes from the replies alone."""
        try:
            if self._accepted:
                await self._worker.ask(lambda _: None)
            are_needed = answers.failure is not None or (may_resume and self._is_afresh)
            spent = self._rejected + ([] if are_needed else self._accepted)
            if spent:
                await self._worker.ask(partial(batches.discard, places=spent))
        finally:
            await asyncio.gather(*(api.aclose() for api in self._apis.values()))

    async def _adopt(self, turns: Sequence[Turn]) -> bool:
        """Gives turns the items of earlier jobs. Says whether a reply is there already, so that a row can go on."""
        if rejected := self._rejected:
            self._rejected = []
            await self._worker.ask(partial(batches.discard, places=rejected))
        search = partial(batches.untaken_items, requests={turn.request for turn in turns}, is_afresh=self._is_afresh)
        pairs = list(self._paired(turns, await self._worker.ask(search)))
        if not pairs:
            return False
        moved = [item._replace(row=turn.row, sample=turn.sample) for turn, item in pairs if item.row != turn.row]
        await self._worker.ask(partial(batches.hand_over, items=moved))
        stored, has_reply = await self._worker.ask(batches.all_batches), False
        running = {batch.stored.id: batch for batch in self.running}
        for turn, item in pairs:
            assert turn.unsent is not None
            turn.item, turn.sendings = item, turn.sendings + 1
            if (batch := stored.get(item.batch)) is None or batch.last_answer is not None:
                turn.unsent, has_reply = None, True
                continue
            if batch.id not in running:
                running[batch.id] = RemoteBatch(batch, await self._api(turn.unsent[0].route), self._worker)
                self.running.append(running[batch.id])
            running[batch.id].turns[item.number] = turn
        return has_reply

    def _paired(self, turns: Sequence[Turn], items: Sequence[Item]) -> Iterator[tuple[Turn, Item]]:
        """As with stored answers, a row gets its own item, or else one that no row of this job has a claim to."""
        own: dict[tuple[str, str, int], Item] = {}
        spare: defaultdict[str, list[Item]] = defaultdict(list)
        for item in items:
            if self._has_row(item.row):
                own.setdefault((item.request, item.row, item.sample), item)
            else:
                spare[item.request].append(item)
        for turn in turns:
            if (found := own.pop((turn.request, turn.row, turn.sample), None)) or spare.get(turn.request):
                yield turn, found or spare[turn.request].pop()

    async def _submit(self, turns: Sequence[Turn]) -> None:
        by_destination: defaultdict[Destination, list[Turn]] = defaultdict(list)
        for turn in turns:
            assert turn.unsent is not None
            if len(alike := by_destination[turn.unsent[0]]) != self._room.get(turn.unsent[0]):
                alike.append(turn)
        if chosen := [turn for alike in by_destination.values() for turn in alike]:
            debit_batch(self.budgets, len(chosen), sum((turn.forecast for turn in chosen), NO_USAGE))
        for destination, alike in by_destination.items():
            api = await self._api(destination.route)
            for name, part, lines in _split(alike, api):
                await self._submit_one(name, part, lines, destination, api)

    async def _submit_one(
        self, name: str, turns: list[Turn], lines: list[bytes], destination: Destination, api: BatchApi
    ) -> None:
        facts = destination.backend, destination.route.model, destination.server, len(turns), self._is_afresh
        batch, items = RemoteBatch(StoredBatch(name, None, "", *facts), api, self._worker), []
        for number, turn in enumerate(turns):
            assert turn.unsent is not None
            turn.item = Item(
                name, number, turn.request, turn.question, turn.row, turn.sample, body_digest(turn.unsent[1]())
            )
            batch.turns[number], turn.sendings = turn, turn.sendings + 1
            items.append(turn.item)
        self.submitting = batch
        try:
            await batch.submit(items, lines)
        except ModelCallError:
            self.submitting = None
            refund_requests(self.budgets, len(turns))
            raise
        self.submitting = None
        self.running.append(batch)

    async def _wait(self) -> None:
        since = time.monotonic()
        while self.running:
            self._show(self.running)
            for batch in list(self.running):
                if await batch.follow(is_afresh=self._is_afresh):
                    self.running.remove(batch)
                    if batch.is_crowded_out:
                        self._make_room(batch)
            if self.running:
                self._show(self.running)
                await asyncio.sleep(min(max((time.monotonic() - since) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))

    def _make_room(self, batch: RemoteBatch) -> None:
        """Nothing of it ran. From now on its destination gets half as many items, one batch at a time."""
        refund_requests(self.budgets, len(batch.turns))
        for turn in batch.turns.values():
            assert turn.unsent is not None
            turn.item, turn.sendings, self._room[turn.unsent[0]] = None, turn.sendings - 1, batch.stored.size // 2

    async def _api(self, route: Route) -> BatchApi:
        if route not in self._apis:
            self._apis[route] = await asyncio.to_thread(batch_api, route)
        return self._apis[route]

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        lock = FileLock(f"{self._worker.path}-batches.lock", mode=0o600, blocking=False)
        while not lock.is_locked:
            with reporting(self._worker.path), suppress(Timeout):
                lock.acquire()
                break
            await asyncio.sleep(_SHORTEST_PAUSE)
        try:
            yield
        finally:
            lock.release()


def _split(turns: Sequence[Turn], api: BatchApi) -> Iterator[tuple[str, list[Turn], list[bytes]]]:
    """Each batch's name, turns and lines, within the provider's limits. One prompt is always far below them."""
    at = 0
    while at < len(turns):
        name, lines, size = f"kedi-{uuid.uuid4().hex[:16]}", list[bytes](), 0
        for turn in turns[at : at + api.most_items]:
            assert turn.unsent is not None
            line = api.line(custom_id(name, len(lines)), turn.unsent[1]())
            if (size := size + len(line)) > api.most_bytes and lines:
                break
            lines.append(line)
        yield name, list(turns[at : at + len(lines)]), lines
        at += len(lines)
