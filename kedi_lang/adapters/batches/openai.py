from __future__ import annotations

import io
import json
from collections.abc import AsyncIterator, Sequence

import openai

from kedi_lang.adapters.batches.base import BatchApi, Route, Search, Standing, as_reply, failed_with
from kedi_lang.adapters.wire.detour import Reply

_ENDINGS = ("completed", "failed", "expired", "cancelled")
_NEVER_RAN = ("batch_expired", "batch_cancelled")
# Files and batches need not be stamped by the same clock.
_SECONDS_OF_SKEW = 3600


class OpenAIBatches(BatchApi):
    provider, most_items, most_bytes = "OpenAI", 50_000, 200_000_000
    _status_error, _sdk_error = openai.APIStatusError, openai.APIError

    def __init__(self, route: Route) -> None:
        super().__init__(route)
        # The route's own header takes the place of this key.
        self._client = openai.AsyncOpenAI(api_key="none", **self._client_options)
        self._files, self._batches, self._endpoint = self._client.files, self._client.batches, f"/v1{route.endpoint}"

    def line(self, custom_id: str, body: bytes) -> bytes:
        return f'{{"custom_id":"{custom_id}","method":"POST","url":"{self._endpoint}","body":'.encode() + body + b"}\n"

    async def prepare(self, lines: Sequence[bytes]) -> str:
        # A file is sent in pieces, whereas bytes are copied several times on their way to the socket.
        file = await self._files.create(file=("kedi.jsonl", io.BytesIO(b"".join(lines))), purpose="batch")
        return json.dumps([file.id, file.created_at])

    async def create(self, name: str, clue: str, lines: Sequence[bytes]) -> str:
        batch = await self._batches.create(
            input_file_id=json.loads(clue)[0],
            endpoint=self._endpoint,  # type: ignore[arg-type]
            completion_window="24h",
            metadata={"kedi_batch": name},
        )
        return batch.id

    async def find(self, name: str, clue: str, size: int) -> Search:
        file, uploaded_at = json.loads(clue)
        async for batch in self._batches.list(limit=100):
            if batch.input_file_id == file:
                return Search(batch.id)
            if batch.created_at < uploaded_at - _SECONDS_OF_SKEW:
                break
        return Search(None)

    async def look(self, batch: str) -> Standing:
        found = await self._batches.retrieve(batch)
        counts, faults = found.request_counts, found.status == "failed" and found.errors and found.errors.data
        return Standing(
            done=counts.completed + counts.failed if counts else 0,
            has_ended=found.status in _ENDINGS,
            is_cancelled=found.status in ("cancelling", "cancelled"),
            has_expired=found.status == "expired",
            faults=[fault.to_dict() for fault in faults or ()],
            files=[file for file in (found.output_file_id, found.error_file_id) if file],
        )

    async def results(self, batch: str, standing: Standing) -> AsyncIterator[tuple[str, Reply]]:
        for file in standing.files:
            async for line in self._lines_of(file):
                result = json.loads(line)
                if response := result.get("response"):
                    yield result["custom_id"], as_reply(response["status_code"], response["body"])
                elif (error := result.get("error")) and error.get("code") not in _NEVER_RAN:
                    yield result["custom_id"], failed_with(error)

    async def _lines_of(self, file: str) -> AsyncIterator[bytes]:
        """The SDK's `iter_lines` would also break at U+2028 and its like, which JSON leaves unescaped."""
        unfinished = b""
        async with self._files.with_streaming_response.content(file) as content:
            async for data in content.iter_bytes():
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in filter(bytes.strip, lines):
                    yield line
        if unfinished.strip():
            yield unfinished
