"""Everything beside the request that the call path needs for one call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kedi_lang.calls.adapter import Adapter, Channel
from kedi_lang.calls.errors import SharedCallError
from kedi_lang.calls.request import Request, ToolSpec

if TYPE_CHECKING:
    from kedi_lang.calls.budget import Budget
    from kedi_lang.calls.cassette import Take
    from kedi_lang.calls.throttle import Throttle


async def _no_mcp(request: Request) -> Sequence[ToolSpec]:
    raise SharedCallError("MCP servers cannot be reached from here", hint="Make the call from a Kedi program.")


@dataclass(slots=True)
class CallContext:
    channel: Channel
    adapter_for: Callable[[Request], Awaitable[Adapter]]
    """Imports and builds the adapter, so a replayed call never asks for it."""
    throttle: Throttle
    mcp_tools: Callable[[Request], Awaitable[Sequence[ToolSpec]]] = _no_mcp
    """Connects to the request's MCP servers, for a framework. A harness does that by itself."""
    budgets: tuple[Budget, ...] = ()
    """Outermost first."""
    take: Take | None = None
    """The call's place in a cassette or journal."""
