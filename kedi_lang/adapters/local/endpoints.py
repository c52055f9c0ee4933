"""The loopback endpoints that are open. Used only on the background loop."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.local.adapter import LocalAdapter
from kedi_lang.adapters.local.engine import ModelThreads
from kedi_lang.adapters.local.llama import API_KEY

if TYPE_CHECKING:
    from aiohttp.web import AppRunner

# The server ignores the name, and one that no SDK knows keeps them from assuming a hosted model's habits.
_MODEL_NAME = "kedi-local"


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    api_key: str = field(repr=False)
    model: str


@dataclass(slots=True)
class _Holdings:
    models: LocalAdapter = field(default_factory=LocalAdapter)
    servers: dict[ModelThreads, AppRunner] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


_holdings: dict[object, _Holdings] = {}


async def endpoint(model_id: str | None, channel: Channel, owner: object = None) -> Endpoint:
    """Where the model answers Chat Completions, once it is loaded. The same until `release_endpoints(owner)`."""
    from kedi_lang.adapters.local.server import serve

    held = _holdings.setdefault(owner, _Holdings())
    engine = held.models.engine(model_id)
    if engine not in held.servers:
        await engine.run(lambda model, waiter: None, channel.emit)
        async with held.lock:
            if engine not in held.servers:
                held.servers[engine] = await serve(engine)
    host, port = held.servers[engine].addresses[0]
    return Endpoint(f"http://{host}:{port}/v1", API_KEY, _MODEL_NAME)


async def release_endpoints(owner: object = None) -> None:
    """Close the endpoints that `owner` asked for, and let go of their models."""
    if held := _holdings.pop(owner, None):
        await held.models.aclose()
        async with held.lock:
            for server in held.servers.values():
                await server.cleanup()
