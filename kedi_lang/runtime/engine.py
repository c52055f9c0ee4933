"""What a session holds open to reach models. Nothing is started before the first call."""

from __future__ import annotations

import asyncio
import threading
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.ledger import Ledger
from kedi_lang.runtime.configuration import CassetteChoice
from kedi_lang.system.forks import after_fork
from kedi_lang.system.loop import BackgroundLoop

if TYPE_CHECKING:
    from kedi_lang.calls.schema_checker import SchemaChecker
    from kedi_lang.model.schema import OutputSchema
    from kedi_lang.store.cassette import Cassette
    from kedi_lang.store.worker import StoreWorker

_SECONDS_TO_WRITE = 10

LEDGER = Ledger()
"""Every call of this process."""
after_fork(lambda: Ledger.__init__(LEDGER))


class Engine:
    def __init__(self) -> None:
        # Here, so that a kernel's first cell does not wait for what only a call needs.
        from kedi_lang.adapters.pool import AdapterPool
        from kedi_lang.agents.mcp import McpConnections
        from kedi_lang.calls.chain import ask_model

        self.ask, self.loop = ask_model, BackgroundLoop()
        self.adapters = AdapterPool()
        self.mcp = McpConnections()
        self._cassettes: dict[CassetteChoice, Cassette] = {}
        self._store_workers: WeakSet[StoreWorker] = WeakSet()
        self._checker: SchemaChecker | None = None
        self._lock = threading.Lock()

    def cassette(self, choice: CassetteChoice) -> Cassette:
        from kedi_lang.store.cassette import Cassette

        with self._lock:
            if choice not in self._cassettes:
                self._cassettes[choice] = Cassette(choice.path, choice.mode)
            return self._cassettes[choice]

    def store_worker(self, path: Path) -> StoreWorker:
        """A new one, whose last writes the session waits for when it closes."""
        from kedi_lang.store.worker import StoreWorker

        with self._lock:
            self._store_workers.add(worker := StoreWorker(path))
        return worker

    def given_schema(self, schema: object) -> OutputSchema:
        """One that a model wrote. Raises `ValueError` if it cannot be used."""
        from kedi_lang.calls.schema_checker import CallerSchema, SchemaChecker

        with self._lock:
            self._checker = self._checker or SchemaChecker()
        try:
            return CallerSchema(schema, self._checker)
        except ModelCallError as error:
            raise ValueError(error.message) from None

    def close(self) -> None:
        try:
            self.loop.close(self._release)
        finally:
            for cassette in self._cassettes.values():
                cassette.file.close()
            for worker in list(self._store_workers):
                # That of a stream which is still open has not been told.
                worker.rest()
                worker.join(_SECONDS_TO_WRITE)
            if self._checker is not None:
                self._checker.close()

    async def _release(self) -> None:
        await asyncio.gather(self.adapters.aclose(), self.mcp.aclose(), return_exceptions=True)
