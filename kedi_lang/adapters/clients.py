"""The SDK clients that one adapter has built."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import Generic, TypeVar

from kedi_lang.adapters.http_errors import variable_prefix
from kedi_lang.model.secrets import remember_environment_secrets

Client = TypeVar("Client")


class Clients(Generic[Client]):
    def __init__(self) -> None:
        self._built: list[tuple[object, Client]] = []
        self._building = asyncio.Lock()

    def all(self) -> list[Client]:
        return [client for _, client in self._built]

    async def get(self, model: str, options: object, build: Callable[[], Client]) -> Client:
        """`build` runs on a thread, since it may import an SDK. A key or address that has changed gets a new client."""
        family = variable_prefix(model)
        variables = (f"{family}_API_KEY", f"{family}_BASE_URL", "GEMINI_API_KEY", "CO_API_KEY", "HF_TOKEN")
        key = model, options, *map(os.environ.get, variables)
        async with self._building:
            for known, client in self._built:
                if known == key:
                    return client
            remember_environment_secrets()
            self._built.append((key, await asyncio.to_thread(build)))
            return self._built[-1][1]
