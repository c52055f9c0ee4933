"""The events that tell an application how its model calls are getting on."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Literal

from kedi_lang.model.errors import ConfigurationError


@dataclass(frozen=True, slots=True)
class AgentEvent:
    """What all progress events have. A run is one model call, with all its requests and tool turns."""

    run_id: str
    parent_run_id: str | None
    """The run whose tool or subagent this one is."""
    adapter: str
    """The backend's name, such as `pydantic`."""
    sequence: int
    """Counts the events of one run from 1. Those of different runs come in no fixed order."""


@dataclass(frozen=True, slots=True)
class AgentRunStateEvent(AgentEvent):
    """A run has started or ended."""

    state: Literal["started", "completed", "failed", "cancelled"]


@dataclass(frozen=True, slots=True)
class AgentMessageEvent(AgentEvent):
    """A whole message of the model's."""

    content: str
    message_id: str
    phase: Literal["commentary", "final"]
    """`commentary` comes before a tool call or a later message. `final` is the reply to a call with no captures."""
    segment_index: int = 0
    segment_count: int = 1
    """Always 1: no message is split."""


class AsyncAgentEventQueue:
    """A callback for `observe_agent_events` that puts each event in the `asyncio.Queue` at `.queue`.

    `loop` is the event loop that reads the queue, and the running one by default.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        try:
            self._loop = loop or asyncio.get_running_loop()
        except RuntimeError:
            hint = "Make it inside a coroutine, or give it loop=."
            raise ConfigurationError("AsyncAgentEventQueue needs an event loop", hint=hint) from None
        self.queue: asyncio.Queue[AgentEvent] = asyncio.Queue()

    def __call__(self, event: AgentEvent) -> None:
        self._loop.call_soon_threadsafe(self.queue.put_nowait, event)
