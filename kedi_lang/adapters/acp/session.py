"""The session that one call opens on an ACP agent."""

from __future__ import annotations

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from kedi_lang.adapters.acp.agent import Agent, Json
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.harness.turn import show_tool
from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError
from kedi_lang.model.question import Answer
from kedi_lang.model.usage import Usage
from kedi_lang.model.watching import tell

_SILENCE_AFTER_CANCEL = 5.0
_LONGEST_AFTER_CANCEL = 30.0


class AgentSession:
    def __init__(self, agent: Agent, session_id: str, channel: Channel, prompt: list[dict[str, Any]]) -> None:
        """Sends `prompt`."""
        self._agent, self._id, self._channel = agent, session_id, channel
        self._pieces: list[str] = []
        self._heard_at = time.monotonic()
        agent.listeners[session_id] = self._hear
        params = {"sessionId": session_id, "prompt": prompt}
        self._prompt = asyncio.create_task(agent.request("session/prompt", params, None))

    async def reply(self, timeout: float | None, silence: float) -> Answer:
        """Waits `timeout` seconds in all or, without one, until the agent has been silent for `silence`."""
        if not await self._ends(timeout or math.inf, math.inf if timeout else silence):
            fault = f"did not finish in {timeout:g} s" if timeout else f"was silent for {silence:g} s"
            raise ModelCallError(f"{self._agent.name} {fault}", hint="Give it longer with timeout under > settings:.")
        result = self._prompt.result()
        usage = _usage(result.get("usage"))
        if (reason := result.get("stopReason")) != "end_turn":
            message = f"{self._agent.name} stopped with the reason {reason}"
            raise InvalidReplyError(message, hint="Reword the prompt, or ask for less at once.", usage=usage)
        return Answer("".join(self._pieces), usage)

    async def end(self) -> None:
        """Cancels the prompt if it is still out, and closes an agent that will not stop."""
        with suppress(ModelCallError, ConnectionError):
            if not (self._prompt.done() or await self._stops()):
                await self._agent.close()
            await asyncio.gather(self._prompt, return_exceptions=True)
            if self._agent.is_alive:
                await self._agent.request("session/close", {"sessionId": self._id}, _SILENCE_AFTER_CANCEL)
        del self._agent.listeners[self._id]

    async def _stops(self) -> bool:
        try:
            await asyncio.wait_for(self._agent.cancel(self._id), _SILENCE_AFTER_CANCEL)
        except (TimeoutError, ConnectionError):
            return False
        return await self._ends(_LONGEST_AFTER_CANCEL, _SILENCE_AFTER_CANCEL)

    async def _ends(self, seconds: float, silence: float) -> bool:
        self._heard_at = started = time.monotonic()
        while not self._prompt.done():
            if (left := min(started + seconds, self._heard_at + silence) - time.monotonic()) <= 0:
                return False
            await asyncio.wait([self._prompt], timeout=left)
        return True

    def _hear(self, update: Json) -> None:
        self._heard_at = time.monotonic()
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": str(text)}}:
                self._pieces.append(text)
                tell("text", (self._channel.call, text))
                if self._channel.streaming:
                    self._channel.stream(text)
            case {"sessionUpdate": "tool_call", "title": str(title)}:
                tell("text", (self._channel.call, None))
                show_tool(self._channel, title, update.get("rawInput") or {})


def _usage(reported: object) -> Usage:
    match reported:
        case {"inputTokens": int(read), "outputTokens": int(written)}:
            return Usage(read, written)
    return Usage()
