"""The adapter that answers calls without tools on a model in this process."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from kedi_lang.adapters.base import Adapter, Channel
from kedi_lang.adapters.local.answering import answer
from kedi_lang.adapters.local.engine import ModelThread
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.weights import locate
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.model.question import EMBEDDED_MODEL, Answer, Question


class LocalAdapter(Adapter):
    def __init__(self) -> None:
        self._engines: dict[Path, ModelThread] = {}

    async def generate(self, question: Question, channel: Channel) -> Answer:
        if question.output and question.output.cites:
            return await self._cited(question, channel)

        def work(model: Model, waiter: Waiter) -> Answer:
            writer = Writer(model, waiter, question.settings, channel.stream if channel.streaming else None)
            return Answer(answer(question, writer), writer.usage)

        return await self.engine(question.model).run(work, channel.emit)

    async def _cited(self, question: Question, channel: Channel) -> Answer:
        from kedi_lang.adapters.local.citing import uncited, with_quotes

        plain = await self.generate(uncited(question), channel)
        return await self.engine(question.model).run(partial(with_quotes, plain, question), channel.emit)

    def engine(self, model_id: str | None) -> ModelThread:
        """The model's engine, which this adapter holds until it closes."""
        source = locate(model_id or EMBEDDED_MODEL)
        if source.gguf not in self._engines:
            self._engines[source.gguf] = ModelThread.acquire(source)
        return self._engines[source.gguf]

    async def aclose(self) -> None:
        while self._engines:
            await self._engines.popitem()[1].release()
