"""The adapter that answers calls without tools on a model in this process."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from kedi_lang.adapters.base import Adapter, Channel
from kedi_lang.adapters.local.answering import answer
from kedi_lang.adapters.local.classifier.fields import fields_of
from kedi_lang.adapters.local.classifier.findings import Findings
from kedi_lang.adapters.local.engine import ModelThreads
from kedi_lang.adapters.local.weights import has_readers, locate
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.model.question import EMBEDDED_MODEL, Answer, Question
from kedi_lang.model.usage import Usage


class LocalAdapter(Adapter):
    def __init__(self) -> None:
        self._engines: dict[Path, ModelThreads] = {}

    async def generate(self, question: Question, channel: Channel) -> Answer:
        if question.output and question.output.cites:
            return await self._cited(question, channel)

        engine, listen = self.engine(question.model), channel.stream if channel.streaming else None

        def work(waiter: Waiter) -> Answer:
            findings = _findings(question, waiter)
            each = findings.chances if question.purpose.rates_captures else None
            if (text := findings.whole_reply()) is not None:
                if listen:
                    listen(text)
                # This confidence costs nothing, so it is kept for a later review.
                return Answer(text, Usage(cost=0.0), confidence=round(findings.confidence, 6), confidences=each)
            writer = Writer(engine.loaded(waiter), waiter, question.settings, listen, rates=question.wants_confidence)
            text, confidence = answer(question, writer, findings)
            rating = round(confidence, 6) if question.wants_confidence else None
            return Answer(text, writer.usage, confidence=rating, confidences=each)

        return await engine.run_unloaded(work, channel.emit)

    async def _cited(self, question: Question, channel: Channel) -> Answer:
        from kedi_lang.adapters.local.citing import uncited, with_quotes

        plain = await self.generate(uncited(question), channel)
        return await self.engine(question.model).run(partial(with_quotes, plain, question), channel.emit)

    def engine(self, model_id: str | None) -> ModelThreads:
        """The model's engine, which this adapter holds until it closes."""
        source = locate(model_id or EMBEDDED_MODEL)
        if source.gguf not in self._engines:
            self._engines[source.gguf] = ModelThreads.acquire(source)
        return self._engines[source.gguf]

    async def aclose(self) -> None:
        while self._engines:
            await self._engines.popitem()[1].release()


def _findings(question: Question, waiter: Waiter) -> Findings:
    """The readers see one row's text, so they have no say where earlier turns or a correction bear on the answer."""
    schema = question.output.json_schema if question.output else {}
    if not (schema.get("properties") and question.substituted and has_readers(question.model_name)):
        return Findings()
    fields = fields_of(schema)
    if question.history or question.follow_up or not (question.lesson or any(field.choices for field in fields)):
        return Findings()
    from kedi_lang.adapters.local.classifier.examining import examine

    return examine(question, fields, waiter)
