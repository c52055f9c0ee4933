"""One run of a subagent."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kedi_lang.calls.errors import ModelCallError
from kedi_lang.runtime.run import Run, RunCancelled

if TYPE_CHECKING:
    from kedi_lang.agents.history import ConversationState
    from kedi_lang.runtime.scheduling import StartedCall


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
        self, run_id: str, subagent: str, run: Run, call: StartedCall, turn: int, seconds: float | None
    ) -> None:
        self.run_id, self.subagent, self.call, self.turn = run_id, subagent, call, turn
        self.conversation: ConversationState | None = run.conversation
        self.was_waited_for = self.was_continued = False
        call.outcome.add_done_callback(lambda _: run.detach())
        if seconds is not None:
            run.session.engine.loop.submit(self._keep_deadline(seconds))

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

    async def _keep_deadline(self, seconds: float) -> None:
        ended = asyncio.gather(asyncio.wrap_future(self.call.outcome), return_exceptions=True)
        if not (await asyncio.wait([ended], timeout=seconds))[0]:
            message = f"the subagent {self.subagent} did not finish in {seconds:g} s"
            self.cancel(SubagentTimeoutError(message, hint="Raise subagent_timeout_seconds, or give it less to do."))
