"""The tasks and conversations that a server remembers, each under its caller's name and within bounds."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from a2a.server.context import ServerCallContext
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import Task
from a2a.utils.constants import TERMINAL_TASK_STATES

from kedi_lang.agents.history import ConversationState


class Refusal(Exception):
    """Why the server does not take a task. The caller is told."""


class BoundedTaskStore(InMemoryTaskStore):
    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most
        self._is_finished: defaultdict[str, dict[str, bool]] = defaultdict(dict)

    async def save(self, task: Task, context: ServerCallContext) -> None:
        await super().save(task, context)
        kept = self._is_finished[context.user.user_name]
        kept[task.id] = task.status.state in TERMINAL_TASK_STATES
        if (excess := len(kept) - self._most) > 0:
            for old in [known for known, finished in kept.items() if finished and known != task.id][:excess]:
                del kept[old]
                await self.delete(old, context)


@dataclass(slots=True)
class _Session:
    conversation: ConversationState = field(default_factory=ConversationState)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    tasks: int = 0


class Conversations:
    def __init__(self, most: int) -> None:
        self._most = most
        self._sessions: dict[tuple[str, str], _Session] = {}
        """By caller and context id, the longest unused first."""

    def knows(self, principal: str, context_id: str) -> bool:
        return (principal, context_id) in self._sessions

    @asynccontextmanager
    async def turn(self, principal: str, context_id: str) -> AsyncIterator[ConversationState]:
        """Waits for the earlier tasks of the same context."""
        if not self.knows(principal, context_id) and len(self._sessions) >= self._most:
            self._make_room()
        session = self._sessions.pop((principal, context_id), None) or _Session()
        self._sessions[principal, context_id] = session
        session.tasks += 1
        try:
            async with session.turn:
                yield session.conversation
        finally:
            session.tasks -= 1

    def _make_room(self) -> None:
        idle = [key for key, session in self._sessions.items() if not session.tasks]
        if not idle:
            raise Refusal(f"the server is busy with {self._most} conversations; try again later")
        # The caller with the most gives way, so that a busy one cannot push out the others.
        held = Counter(principal for principal, _ in self._sessions)
        del self._sessions[max(idle, key=lambda key: held[key[0]])]
