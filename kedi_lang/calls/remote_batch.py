"""One job's dealings with a provider over a batch: handing it in once, following it, and collecting its replies."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.batches.base import BatchApi, NotFoundError, Standing, UnansweredError, as_reply
from kedi_lang.adapters.wire.detour import Reply
from kedi_lang.calls.gate import delay_after, with_attempts
from kedi_lang.calls.turns import Turn
from kedi_lang.model.call_errors import ModelCallError, SharedCallError, TransientCallError
from kedi_lang.model.secrets import redact_escaped
from kedi_lang.store import batches
from kedi_lang.store.batches import Item, StoredBatch
from kedi_lang.store.worker import StoreWorker

T = TypeVar("T")

# The second is a quarter of an hour, for a wait that has been going well.
_ATTEMPTS, _ATTEMPTS_WHILE_WAITING = 5, 60
# How long a provider may take to list a batch that it has accepted.
_SECONDS_TO_APPEAR, _ITEMS_A_SECOND = 10.0, 1000
_BYTES_A_COMMIT = 2**20
_QUEUE_IS_FULL = "token_limit_exceeded"


def custom_id(batch: str, number: int) -> str:
    return f"{batch}-{number}"


class RemoteBatch:
    """Used on the background loop."""

    def __init__(self, stored: StoredBatch, api: BatchApi, worker: StoreWorker) -> None:
        self.stored, self.api, self._worker = stored, api, worker
        self.turns: dict[int, Turn] = {}
        """Those of this job, by their items' numbers."""
        self.done = 0
        self.is_crowded_out = False
        """It was refused for the size of the account's queue."""
        self.trouble: str | None = None
        """Why the latest request about it failed."""
        self._was_running = False
        self._unanswered = "its submission was broken off"
        self._is_missed_at: float | None = None

    async def submit(self, items: Sequence[Item], lines: Sequence[bytes]) -> None:
        """The store hears of it first. Whatever happens after that, `follow` finds out whether the provider has it."""
        clue = await self._patiently(partial(self.api.prepare, lines), _ATTEMPTS)
        self.stored = stored = self.stored._replace(clue=clue)
        await self._worker.ask(partial(batches.add, batch=stored, items=items))
        self._was_running = True
        try:
            create = partial(self.api.create, stored.id, clue, lines)
            await self._note(await self._patiently(create, _ATTEMPTS, may_repeat=False))
        except UnansweredError as error:
            self._unanswered = error.message
        except SharedCallError:
            if self.stored.provider_id is None:
                await self._forget()
            raise

    async def follow(self, *, is_afresh: bool) -> bool:
        """One look. Says whether it is over, and then each turn has its failure, or its reply is in the store."""
        if self.stored.provider_id is None and not await self._is_found():
            return await self._is_given_up()
        batch = self.stored.provider_id
        assert batch is not None
        try:
            standing = await self._patiently(partial(self.api.look, batch))
        except NotFoundError as error:
            if is_afresh:
                return await self._give_up(f"the batch {batch} cannot be found")
            hint = "Use the key that submitted it. If it is gone for good, resume=False asks again."
            raise SharedCallError(f"the batch {batch} cannot be found: {error.message}", hint=hint) from None
        self.done, self._was_running = standing.done, self._was_running or not standing.is_cancelled
        if standing.has_ended:
            await self._collect(batch, standing)
        return standing.has_ended

    async def _is_found(self) -> bool:
        stored = self.stored
        search = await self._patiently(partial(self.api.find, stored.id, stored.clue, stored.size))
        if search.found is not None:
            await self._note(search.found)
        missed_at = self._is_missed_at or time.monotonic() + _SECONDS_TO_APPEAR + stored.size / _ITEMS_A_SECOND
        self._is_missed_at = None if search.is_open else missed_at
        return search.found is not None

    async def _is_given_up(self) -> bool:
        if self._is_missed_at is None or time.monotonic() < self._is_missed_at:
            return False
        return await self._give_up(f"the batch did not reach {self.api.provider}: {self._unanswered}")

    async def _give_up(self, reason: str) -> bool:
        await self._forget()
        failure = TransientCallError(reason)
        for turn in self.turns.values():
            turn.unsent, turn.failure = None, failure
        return True

    async def _collect(self, batch: str, standing: Standing) -> None:
        outcomes: dict[int, Reply | None] = {}
        # A provider keeps results for some weeks.
        with suppress(NotFoundError):
            await self._patiently(partial(self._download, batch, standing, outcomes))
        await self._worker.ask(partial(batches.note_collected, batch=self.stored.id))
        if self.stored.size > 1 and any(fault.get("code") == _QUEUE_IS_FULL for fault in standing.faults):
            self.is_crowded_out = True
            return
        for fault in standing.faults:
            if fault.get("line"):
                outcomes[fault["line"] - 1] = as_reply(400, {"error": fault})
        unrun = self._why_unrun(batch, standing)
        for number, turn in self.turns.items():
            turn.unsent, turn.failure = None, outcomes.get(number, unrun)

    async def _download(self, batch: str, standing: Standing, outcomes: dict[int, Reply | None]) -> None:
        """Replies go to the store, and are `None` in `outcomes`."""
        replies: list[tuple[int, str]] = []
        size, keep = 0, partial(batches.keep_replies, batch=self.stored.id, replies=replies)
        async for named, reply in self.api.results(batch, standing):
            owner, _, digits = named.rpartition("-")
            if owner != self.stored.id or not digits.isdecimal():
                continue
            if reply.status != 200:
                outcomes.setdefault(int(digits), reply)
                continue
            outcomes[int(digits)], size = None, size + len(reply.body)
            replies.append((int(digits), redact_escaped(reply.body.decode())))
            if size >= _BYTES_A_COMMIT:
                await self._worker.ask(keep)
                replies[:], size = [], 0
        await self._worker.ask(keep)

    def _why_unrun(self, batch: str, standing: Standing) -> ModelCallError:
        if standing.is_cancelled and self._was_running:
            return ModelCallError(f"the batch {batch} was cancelled", hint="Run the job again to ask for the rest.")
        if general := [fault for fault in standing.faults if not fault.get("line")]:
            sorted_out = http_errors.failed_midway(general[0], self.stored.model)
            message = f"the batch {batch} failed: {http_errors.detail_of(general[0])}"
            kind = SharedCallError if isinstance(sorted_out, SharedCallError) else TransientCallError
            return kind(message, hint=sorted_out.hint)
        return TransientCallError(
            f"the batch {batch} {'expired' if standing.has_expired else 'ended'} with no result for this request"
        )

    async def _note(self, provider_id: str) -> None:
        self.stored = self.stored._replace(provider_id=provider_id)
        await self._worker.ask(partial(batches.note_provider_id, batch=self.stored.id, provider_id=provider_id))

    async def _forget(self) -> None:
        await self._worker.ask(partial(batches.forget, batch=self.stored.id))

    async def _patiently(
        self, request: Callable[[], Awaitable[T]], attempts: int | None = None, *, may_repeat: bool = True
    ) -> T:
        """Unless `may_repeat`, it is made again only if the provider has certainly not acted on it."""
        attempts = attempts or (_ATTEMPTS_WHILE_WAITING if self._was_running else _ATTEMPTS)
        for attempt in itertools.count(1):
            try:
                with self.api.reporting():
                    result = await request()
            except TransientCallError as error:
                if isinstance(error, UnansweredError) and not may_repeat:
                    raise
                if attempt >= attempts:
                    raise SharedCallError.unavailable(with_attempts(error, attempt), error.hint) from None
                self.trouble = error.message
                await asyncio.sleep(delay_after(attempt, error.retry_after))
            else:
                self.trouble = None
                return result
        raise AssertionError("unreachable")
