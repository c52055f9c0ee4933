"""What a session holds open to reach models. Nothing is started before the first call."""

from __future__ import annotations

import asyncio
import threading

from kedi_lang.adapters.pool import AdapterPool
from kedi_lang.agents.mcp import McpConnections
from kedi_lang.calls.cassette import Cassette
from kedi_lang.calls.ledger import Ledger
from kedi_lang.calls.loop import BackgroundLoop
from kedi_lang.runtime.configuration import CassetteChoice

LEDGER = Ledger()
"""Every call of this process."""


class Engine:
    def __init__(self) -> None:
        self.loop = BackgroundLoop()
        self.adapters = AdapterPool()
        self.mcp = McpConnections()
        self._cassettes: dict[CassetteChoice, Cassette] = {}
        self._lock = threading.Lock()

    def cassette(self, choice: CassetteChoice) -> Cassette:
        with self._lock:
            if choice not in self._cassettes:
                self._cassettes[choice] = Cassette(choice.path, choice.mode)
            return self._cassettes[choice]

    def close(self) -> None:
        try:
            self.loop.close(self._release)
        finally:
            for cassette in self._cassettes.values():
                cassette.close()

    async def _release(self) -> None:
        await asyncio.gather(self.adapters.aclose(), self.mcp.aclose(), return_exceptions=True)
