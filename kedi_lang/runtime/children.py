"""The runs of subagents."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.runtime.tasks import RunCancelled

if TYPE_CHECKING:
    from kedi_lang.agents.history import ConversationState
    from kedi_lang.agents.subagents import Quota
    from kedi_lang.runtime.started_call import StartedCall


class SubagentTimeoutError(ModelCallError, TimeoutError):
    """A child ran past its deadline."""


@dataclass(frozen=True, slots=True)
class TaskResult:
    output: Any
    task_summary: str
    run_id: str
    subagent: str


class ChildRun:
    def __init__(
        self, run_id: str, subagent: str, call: StartedCall, turn: int, conversation: ConversationState | None
    ) -> None:
        self.run_id, self.subagent, self.call, self.turn, self.conversation = run_id, subagent, call, turn, conversation
        self.was_waited_for = self.was_continued = False

    def __repr__(self) -> str:
        return f"<task {self.run_id}: {self.status}>"

    @property
    def status(self) -> str:
        if not self.call.outcome.done():
            return "pending" if self.call.record.sent_at is None else "running"
        match self.call.outcome.exception():
            case None:
                return "completed"
            case RunCancelled():
                return "cancelled"
            case SubagentTimeoutError():
                return "timed_out"
        return "failed"

    def cancel(self, reason: BaseException) -> None:
        self.call.cancel(reason)

    async def keep_deadline(self, seconds: float) -> None:
        ended = asyncio.gather(asyncio.wrap_future(self.call.outcome), return_exceptions=True)
        if not (await asyncio.wait([ended], timeout=seconds))[0]:
            message = f"the subagent {self.subagent} did not finish in {seconds:g} s"
            self.cancel(SubagentTimeoutError(message, hint="Raise subagent_timeout_seconds, or give it less to do."))


@dataclass(slots=True)
class Team:
    """The children that one run has started."""

    by_id: dict[str, ChildRun] = field(default_factory=dict)
    task_quota: Quota | None = None
