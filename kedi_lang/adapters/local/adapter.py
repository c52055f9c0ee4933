"""The adapter that answers calls without tools on a model in this process."""

from __future__ import annotations

from pathlib import Path

from kedi_lang.adapters.local.answering import answer
from kedi_lang.adapters.local.engine import Engine
from kedi_lang.adapters.local.job import Job
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.store import locate
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.calls.adapter import Adapter, Channel
from kedi_lang.calls.request import EMBEDDED_MODEL, Reply, Request


class LocalAdapter(Adapter):
    def __init__(self) -> None:
        self._engines: dict[Path, Engine] = {}

    async def generate(self, request: Request, channel: Channel) -> Reply:
        def work(model: Model, job: Job) -> Reply:
            writer = Writer(model, job, request.settings, channel.stream if channel.streaming else None)
            return Reply(answer(request, writer), writer.usage)

        return await self.engine(request.model).run(work, channel.emit)

    def engine(self, model_id: str | None) -> Engine:
        """The model's engine, which this adapter holds until it closes."""
        source = locate(model_id or EMBEDDED_MODEL)
        if source.gguf not in self._engines:
            self._engines[source.gguf] = Engine.acquire(source)
        return self._engines[source.gguf]

    async def aclose(self) -> None:
        while self._engines:
            await self._engines.popitem()[1].release()
