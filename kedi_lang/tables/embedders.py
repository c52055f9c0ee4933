"""The three kinds of `embedder=`: an embedded model, a hosted one, and a function of the user's."""

from __future__ import annotations

import asyncio
import itertools
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kedi_lang.adapters.local.weights import locate_encoder
from kedi_lang.adapters.servers import Servers
from kedi_lang.calls.budget import debit_request, debit_usage
from kedi_lang.calls.gate import delay_after
from kedi_lang.calls.pricing import price_of, require_price
from kedi_lang.model.call_errors import TransientCallError
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.identity import digest, portable_name
from kedi_lang.model.question import CallKind, Question
from kedi_lang.model.source import Span
from kedi_lang.model.trace import FrameKind, KediTraceFrame
from kedi_lang.model.usage import Usage
from kedi_lang.runtime.configuration import EmbedderChoice
from kedi_lang.runtime.engine import LEDGER
from kedi_lang.runtime.run import Run
from kedi_lang.store.errors import CassetteMissError
from kedi_lang.system.loop import in_thread

if TYPE_CHECKING:
    from kedi_lang.adapters.embeddings import HostedEmbedder

_PROVIDER = re.compile(r"[\w/-]{2,}:")
_NOWHERE = KediTraceFrame(FrameKind.PYTHON_FUNCTION, "embedder", Span(1, 1, 1, 1), None, "", "")
_ATTEMPTS, _LONGEST_WAIT = 5, 60
# Hosted models refuse more than some 8,000 tokens, and the start of a text says what it is about.
_LONGEST_HOSTED_TEXT = 6_000


class Embedder:
    """Used on the background loop."""

    name: str
    texts_at_once = 256
    may_have_changed = False
    """Its `source` does not prove that it gives the vectors that it gave before."""

    def source(self) -> str:
        """Tells apart what is behind one name. Empty while that is not known."""
        raise NotImplementedError

    async def embed(self, texts: list[str]) -> Any:
        raise NotImplementedError

    async def aclose(self) -> None:
        pass


def embedder_of(run: Run) -> Embedder:
    if callable(chosen := run.configured().embedder):
        return _Function(chosen)
    name = _model_id(chosen)
    return _Embedded(name, run) if name.startswith("local:") else _Hosted(name, run)


def embedder_name(chosen: EmbedderChoice | None) -> str:
    """The same on every machine."""
    if callable(chosen):
        return getattr(chosen, "__qualname__", type(chosen).__qualname__)
    return portable_name(_model_id(chosen))


def _model_id(chosen: str | None) -> str:
    if chosen is None:
        from kedi_lang.adapters.local.encoder import DEFAULT_ENCODER

        chosen = DEFAULT_ENCODER
    return chosen if _PROVIDER.match(chosen) else f"local:{chosen}"


class _Function(Embedder):
    may_have_changed = True

    def __init__(self, function: Callable[[list[str]], Any]) -> None:
        self._function, self.name = function, embedder_name(function)

    def source(self) -> str:
        code = getattr(self._function, "__code__", None)
        facts = code and (code.co_code, code.co_names, [one for one in code.co_consts if type(one) is not type(code)])
        return digest(f"{self.name} {facts}")

    async def embed(self, texts: list[str]) -> Any:
        try:
            return await in_thread(lambda: self._function(list(texts)))
        except Exception as error:
            message = f"the embedder {self.name} raised {type(error).__name__}: {error}"
            hint = "It must take a list of texts, and give one vector for each."
            raise KediExecutionError(message, hint=hint, original=error) from error


class _Embedded(Embedder):
    def __init__(self, model: str, run: Run) -> None:
        self._model, self._emit, self.name = model, run.cell.emit, embedder_name(model)

    def source(self) -> str:
        files = sorted(locate_encoder(self._model).gguf.resolve().glob("*.safetensors"))
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return digest(repr(stamps)) if stamps else ""

    async def embed(self, texts: list[str]) -> Any:
        from kedi_lang.adapters.local.encoder import embed

        return await in_thread(lambda: embed(texts, self._model, self._emit))


class _Hosted(Embedder):
    """Its requests count in the usage and against the budgets."""

    texts_at_once = 96

    def __init__(self, name: str, run: Run) -> None:
        self.name, self._choice, self._tallies = name, run.configured().cassette_choice(), run.context.tallies
        self._budgets = run.configured().budgets + run.context.budgets
        self._client: HostedEmbedder | None = None

    def source(self) -> str:
        return digest(f"{self.name} {Servers().of(Question(CallKind.RAW, (), model=self.name)).id}")

    async def embed(self, texts: list[str]) -> Any:
        if self._choice is not None and self._choice.mode == "replay":
            message = f"the cassette {self._choice.path} has not recorded these rows, and {self.name} would be asked"
            raise CassetteMissError(message, hint="Record them by running once in auto mode.")
        require_price(self.name, price := await price_of(self.name), self._budgets)
        record = CallRecord(_NOWHERE, time.monotonic(), model=self.name)
        try:
            found, usage = await self._with_retries([text[:_LONGEST_HOSTED_TEXT] or " " for text in texts], record)
            record.count_usage(Usage(usage.input_tokens, cost=price(usage) if price else None))
            debit_usage(self._budgets, record.usage)
            return found
        finally:
            for tally in (LEDGER.add, *self._tallies):
                tally(record)

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.aclose()

    async def _with_retries(self, texts: list[str], record: CallRecord) -> tuple[Any, Usage]:
        self._client = self._client or await in_thread(self._connect)
        for attempt in itertools.count(1):
            debit_request(self._budgets)
            record.count_request()
            try:
                return await self._client.embed(texts)
            except TransientCallError as error:
                if attempt == _ATTEMPTS or (error.retry_after or 0) > _LONGEST_WAIT:
                    raise
                await asyncio.sleep(delay_after(attempt, error.retry_after))
        raise AssertionError("unreachable")

    def _connect(self) -> HostedEmbedder:
        from kedi_lang.adapters.embeddings import HostedEmbedder

        return HostedEmbedder(self.name)
