from __future__ import annotations

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from typing import Any

import anthropic
from anthropic.types.messages import MessageBatch

from kedi_lang.adapters.batches.base import BatchApi, Route, Search, Standing, as_reply, failed_with
from kedi_lang.adapters.wire.detour import Reply

_OPENING, _CLOSING = b'{"requests":[', b"]}"


class AnthropicBatches(BatchApi):
    provider, most_items, most_bytes = "Anthropic", 100_000, 256_000_000 - len(_OPENING + _CLOSING)
    _status_error, _sdk_error = anthropic.APIStatusError, anthropic.AnthropicError

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        # Given a credential, the SDK looks for no other. The route's own header takes its place.
        key = dict(route.headers).get("x-api-key")
        credential: dict[str, Any] = {"api_key": key} if key else {"auth_token": "none"}
        self._client = anthropic.AsyncAnthropic(**credential, **self._client_options)
        self._batches = self._client.messages.batches
        self._first_ids: dict[str, str] = {}

    def line(self, custom_id: str, body: bytes) -> bytes:
        return f'{{"custom_id":"{custom_id}","params":'.encode() + body + b"},"

    async def prepare(self, lines: Sequence[bytes]) -> str:
        """The newest batch so far, with its time by the provider's clock."""
        newest = (await self._batches.list(limit=1)).data
        return json.dumps([newest[0].id, newest[0].created_at.timestamp()] if newest else [None, 0])

    async def create(self, name: str, clue: str, lines: Sequence[bytes]) -> str:
        # `batches.create` would take them parsed, at several times the memory, and its bytes could not be counted.
        parts = (_OPENING, *lines[:-1], lines[-1].removesuffix(b","), _CLOSING)
        batch = await self._client.post(
            "/v1/messages/batches",
            cast_to=MessageBatch,
            content=_one_by_one(parts),
            options={"headers": {"Content-Length": str(sum(map(len, parts)))}},
        )
        return batch.id

    async def find(self, name: str, clue: str, size: int) -> Search:
        """A batch of the same size may be anybody's, until it has ended and shows its items."""
        (earlier, earlier_at), is_open = json.loads(clue), False
        async for batch in self._batches.list(limit=100):
            if batch.id == earlier or batch.created_at.timestamp() < earlier_at:
                break
            if batch.request_counts.processing + _done(batch) != size:
                continue
            if batch.processing_status != "ended":
                is_open = True
            elif (await self._first_id(batch)).startswith(name):
                return Search(batch.id)
        return Search(None, is_open)

    async def look(self, batch: str) -> Standing:
        found = await self._batches.retrieve(batch)
        return Standing(
            done=_done(found),
            has_ended=found.processing_status == "ended",
            is_cancelled=found.cancel_initiated_at is not None,
            has_expired=found.request_counts.expired > 0,
            files=[found.results_url] if _has_results(found) and found.results_url else [],
        )

    async def results(self, batch: str, standing: Standing) -> AsyncIterator[tuple[str, Reply]]:
        if not standing.files:
            return
        async for item in await self._batches.results(batch):
            if item.result.type == "succeeded":
                yield item.custom_id, as_reply(200, item.result.message.to_dict(mode="json", warnings=False))
            elif item.result.type == "errored":
                yield item.custom_id, failed_with(item.result.error.to_dict(mode="json", warnings=False).get("error"))

    async def _first_id(self, batch: MessageBatch) -> str:
        if batch.id not in self._first_ids and _has_results(batch):
            # Its owner may just have deleted it.
            with suppress(anthropic.NotFoundError, StopAsyncIteration):
                results = await self._batches.results(batch.id)
                async with aclosing(results.http_response):
                    self._first_ids[batch.id] = (await anext(results)).custom_id
        return self._first_ids.get(batch.id, "")


async def _one_by_one(parts: Sequence[bytes]) -> AsyncIterator[bytes]:
    """A body in one piece is copied several times on its way to the socket."""
    for part in parts:
        yield part


def _has_results(batch: MessageBatch) -> bool:
    return batch.results_url is not None and batch.archived_at is None


def _done(batch: MessageBatch) -> int:
    counts = batch.request_counts
    return counts.succeeded + counts.errored + counts.canceled + counts.expired
