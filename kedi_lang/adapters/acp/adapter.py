"""Gives each call a session of its own on a shared agent process."""

from __future__ import annotations

import asyncio
import os
import shlex
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from kedi_lang.adapters.acp.agent import Agent, Json
from kedi_lang.adapters.acp.session import AgentSession
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.harness import settings
from kedi_lang.adapters.media_parts import after_instructions
from kedi_lang.model.call_errors import ModelCallError, UnreadableMediaError
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.hooks import HookHandler
from kedi_lang.model.media import Media
from kedi_lang.model.question import Answer, Question

_OWN_BLOCKS = ("image", "audio")
_COMMAND_HINT = "Give command: under > agent: acp:, or to kedi.agent_adapter.ACPAdapter, as text or a list of texts."


@dataclass
class _Seat:
    """The agent of one folder and set of variables."""

    agent: Agent | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    endings: set[asyncio.Task[None]] = field(default_factory=set)


class ACPAdapter(BuiltInAdapter, shortname="acp"):
    """Hands each call to the Agent Client Protocol agent that `command` starts. Pass it as `agent=`.

    `request_timeout` bounds each request; a prompt with no `timeout` setting may be silent for that long.
    """

    def __init__(
        self,
        command: str | Sequence[str] | None = None,
        request_timeout: float = 60,
        *,
        hook_handler: HookHandler | None = None,
    ) -> None:
        self._take_hooks(hook_handler)
        self.command = _words(command)
        if type(request_timeout) not in (int, float) or not request_timeout > 0:
            raise ConfigurationError(f"request_timeout cannot be {request_timeout!r}", hint="Give positive seconds.")
        self.request_timeout = request_timeout
        self.start_afresh()

    def start_afresh(self) -> None:
        self._seats: defaultdict[Hashable, _Seat] = defaultdict(_Seat)

    async def generate(self, question: Question, channel: Channel) -> Answer:
        cwd, env = settings.folder(question.settings), settings.variables(question.settings)
        timeout = settings.positive(question.settings, "timeout")
        seat = self._seats[cwd, frozenset(env.items())]
        agent = await self._agent(seat, cwd, env)
        prompt = _blocks(question, agent)
        opened = await agent.request("session/new", {"cwd": cwd, "mcpServers": []}, self.request_timeout)
        if not isinstance(session_id := opened.get("sessionId"), str):
            raise ModelCallError(f"{agent.name} gave no session id", hint="Check that it speaks ACP.")
        session = AgentSession(agent, session_id, channel, prompt)
        try:
            reply = await session.reply(timeout, self.request_timeout)
        finally:
            # In the background, so that a timeout or an interrupt is reported without waiting for the agent.
            seat.endings.add(ending := asyncio.create_task(session.end()))
            ending.add_done_callback(seat.endings.discard)
        await asyncio.shield(ending)
        return reply

    async def aclose(self) -> None:
        await asyncio.gather(*(seat.agent.close() for seat in self._seats.values() if seat.agent))

    async def _agent(self, seat: _Seat, cwd: str, env: dict[str, str]) -> Agent:
        async with seat.lock:
            # An agent that was told to stop may be about to be closed.
            if seat.endings:
                await asyncio.wait(set(seat.endings))
            if seat.agent is not None and not seat.agent.is_alive:
                await seat.agent.close()
                seat.agent = None
            seat.agent = seat.agent or await Agent.start(self.command, cwd, env, self.request_timeout)
            return seat.agent


def _blocks(question: Question, agent: Agent) -> list[Json]:
    for one in question.attachments:
        needed = one.kind if one.kind in _OWN_BLOCKS else "embeddedContext"
        if one.native and not agent.prompt_capabilities.get(needed):
            hint = f"Its promptCapabilities lack {needed}. Use another agent."
            raise UnreadableMediaError(agent.name, one.id, one.media_type, hint=hint)
    return list(map(_block, after_instructions(question.instructions, question.asked)))


def _block(piece: str | Media) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.kind in _OWN_BLOCKS:
        return {"type": piece.kind, "mimeType": piece.media_type, "data": piece.base64}
    resource = {"uri": f"attachment:{piece.fingerprint[:16]}", "mimeType": piece.media_type, "blob": piece.base64}
    return {"type": "resource", "resource": resource}


def _words(command: object) -> tuple[str, ...]:
    if isinstance(command, str):
        try:
            # A backslash is part of a Windows path.
            command = shlex.split(command.replace("\\", "\\\\") if os.sep == "\\" else command)
        except ValueError as error:
            raise ConfigurationError(f"command cannot be split: {error}", hint=_COMMAND_HINT) from None
    if not command:
        raise ConfigurationError("there is no command to start", hint=_COMMAND_HINT)
    if not isinstance(command, Sequence) or not all(isinstance(word, str | os.PathLike) for word in command):
        raise ConfigurationError(f"command cannot be {command!r}", hint=_COMMAND_HINT)
    return tuple(map(os.fspath, command))
