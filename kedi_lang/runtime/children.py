"""The runs of subagents."""

from __future__ import annotations

import asyncio
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

from kedi_lang.adapters.tool_turns import result_text
from kedi_lang.agents.messages import SubagentReceipt
from kedi_lang.calls.mailbox import Attempt, Mailbox, Refusal, lack_of_room
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.runtime.tasks import RunCancelled

if TYPE_CHECKING:
    from kedi_lang.agents.history import ConversationState
    from kedi_lang.agents.subagents import Quota
    from kedi_lang.model.events import CallRecord
    from kedi_lang.model.question import Answer
    from kedi_lang.runtime.started_call import StartedCall
    from kedi_lang.system.loop import BackgroundLoop


class SubagentTimeoutError(ModelCallError, TimeoutError):
    """A child ran past its deadline."""


@dataclass(frozen=True, slots=True)
class TaskResult:
    """What a subagent gave. `output` holds its captures as attributes, or a value of its `> output:` type."""

    output: Any
    task_summary: str
    run_id: str
    subagent: str

    @property
    def final_result(self) -> Any:
        """`output`, under the name by which a model gets it."""
        return self.output

    def parts(self) -> tuple[Any, ...]:
        """As a saved session holds it."""
        has_captures = type(self.output) is SimpleNamespace
        output = dict(vars(self.output)) if has_captures else self.output
        return has_captures, output, self.task_summary, self.run_id, self.subagent

    @classmethod
    def of_parts(cls, has_captures: bool, output: Any, *texts: str) -> TaskResult:
        return cls(SimpleNamespace(**output) if has_captures else output, *texts)


class Assignment(Protocol):
    """What a child is to do."""

    conversation: ConversationState | None
    takes_messages: bool
    may_reopen: bool

    def begin(self, attempt: Attempt, *, is_reopened: bool) -> StartedCall: ...


class ChildRun:
    """One run of a subagent. An interrupt replaces its call, and leaves all else as it was."""

    call: StartedCall

    def __init__(self, run_id: str, subagent: str, turn: int, assignment: Assignment, loop: BackgroundLoop) -> None:
        self.run_id, self.subagent, self.turn, self.assignment, self._loop = run_id, subagent, turn, assignment, loop
        self.was_waited_for = self.was_continued = False
        self.revision = 0
        """How often it has been interrupted."""
        self.outcome = _unended()
        self.ended_at = 0.0
        self.watchers: list[Callable[[], object]] = []
        """Each is called, on any thread, when it ends or starts anew."""
        self.save: Callable[[], None] = lambda: None
        """Blocks until its outcome is in the file of `subagent_state_path`."""
        self._mailbox, self._messages, self._sending = Mailbox(), 0, threading.Lock()
        self._seconds: float | None = None
        self._seconds_used = self._began_at = 0.0

    def __repr__(self) -> str:
        return f"<task {self.run_id}: {self.status}>"

    @property
    def conversation(self) -> ConversationState | None:
        return self.assignment.conversation

    @property
    def record(self) -> CallRecord | None:
        """That of its latest call. One that `.estimate` has answered has none."""
        return getattr(getattr(self, "call", None), "record", None)

    @property
    def is_sent(self) -> bool:
        return self.record is not None and self.record.sent_at is not None

    @property
    def status(self) -> str:
        if not (outcome := self.outcome).done():
            return "running" if self._mailbox.attempt or self.is_sent else "pending"
        match outcome.exception():
            case None:
                return "completed"
            case RunCancelled():
                return "cancelled"
            case SubagentTimeoutError():
                return "timed_out"
        return "failed"

    def start(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._begin(0, is_reopened=False)
        self._start_clock()

    def collect(self) -> bool:
        """Whether it has ended. If so, that is final from now on."""
        with self._mailbox.lock:
            self.was_waited_for |= (is_over := self.outcome.done())
        return is_over

    def answer(self) -> Answer:
        """Of one that has ended."""
        self.save()
        return self.outcome.result()

    def result(self, *, has_captures: bool = False) -> TaskResult:
        """Of one that has ended."""
        answer = self.answer()
        output = SimpleNamespace(**answer.values) if has_captures else next(iter(answer.values.values()), None)
        return TaskResult(output, answer.text, self.run_id, self.subagent)

    def cancel(self, reason: BaseException) -> None:
        with self._mailbox.lock:
            outcome = self.outcome
        if hasattr(self, "call") and not outcome.done():
            self.call.cancel(reason)
        self._settle(outcome, reason)

    def send(self, text: str, *, interrupts: bool = False, insists: bool = False) -> SubagentReceipt:
        """One who `insists` is never told `busy`, and reaches a child that has answered but was not yet waited for."""
        box = self._mailbox
        with self._sending:
            with box.lock:
                is_over = box.is_closed or self.outcome.done()
                if refusal := self._refusal(text, is_over, insists):
                    return SubagentReceipt(None, self.run_id, self.revision, "rejected", refusal)
                box.unread.append(text)
                self._messages += 1
                self.revision += interrupts
                if starts_anew := is_over or interrupts:
                    box.attempt += 1
                    box.is_closed, box.is_resuming = False, interrupts
                if had_ended := self.outcome.done():
                    self.outcome, self._seconds_used = _unended(), self._seconds_used + self.ended_at - self._began_at
            if starts_anew:
                self._start_anew(is_reopened=is_over, had_ended=had_ended)
            status = "interrupt_requested" if interrupts else "queued"
            return SubagentReceipt(f"{self.run_id}.{self._messages}", self.run_id, self.revision, status)  # type: ignore[arg-type]

    def _refusal(self, text: str, is_over: bool, insists: bool) -> Refusal | None:
        if not self.assignment.takes_messages:
            return "unsupported"
        if is_over and not self._can_reopen(insists):
            return "task_finished"
        if self._mailbox.is_resuming and not (insists or is_over):
            return "busy"
        return lack_of_room(text, self._mailbox.unread)

    def _can_reopen(self, insists: bool) -> bool:
        """A replay takes no time, so a child that it has ended would still have been running."""
        error = self.outcome.exception() if self.outcome.done() else None
        if self.was_waited_for or not self.assignment.may_reopen or not isinstance(error, SharedCallError | None):
            return False
        return insists or error is not None or (self.outcome.done() and self.outcome.result().provenance != "model")

    def _start_anew(self, *, is_reopened: bool, had_ended: bool) -> None:
        if not is_reopened:
            self.call.cancel(RunCancelled())
        try:
            self._begin(self._mailbox.attempt, is_reopened=is_reopened)
        except BaseException as error:
            self._settle(self.outcome, error if isinstance(error, Exception) else RunCancelled())
            raise
        if had_ended:
            self._start_clock()
        self._tell_watchers()

    def _begin(self, attempt: int, *, is_reopened: bool) -> None:
        outcome = self.outcome
        self.call = call = self.assignment.begin(Attempt(self._mailbox, attempt), is_reopened=is_reopened)
        if call.has_succeeded():
            self._settle(outcome, call.answer, attempt)
            return
        call.outcome.add_done_callback(lambda ended: self._settle(outcome, ended.exception() or call.answer, attempt))
        if outcome.done():
            # It was cancelled between two attempts.
            call.cancel(outcome.exception() or RunCancelled())

    def _settle(self, outcome: Future[Answer], result: Answer | BaseException, attempt: int | None = None) -> None:
        with self._mailbox.lock:
            if attempt not in (None, self._mailbox.attempt) or outcome.done():
                return
            self.ended_at = time.monotonic()
            # Those who wait on it only ring a bell, so none of them comes back for the lock.
            outcome.set_exception(result) if isinstance(result, BaseException) else outcome.set_result(result)
        self._tell_watchers()

    def _tell_watchers(self) -> None:
        for watcher in list(self.watchers):
            watcher()

    def _start_clock(self) -> None:
        self._began_at = time.monotonic()
        if self._seconds is not None and not self.outcome.done():
            self._loop.submit(self._keep_deadline(self.outcome, self._seconds))

    async def _keep_deadline(self, outcome: Future[Answer], seconds: float) -> None:
        ended = asyncio.gather(asyncio.wrap_future(outcome), return_exceptions=True)
        if not (await asyncio.wait([ended], timeout=seconds - self._seconds_used))[0]:
            message = f"the subagent {self.subagent} did not finish in {seconds:g} s"
            self.cancel(SubagentTimeoutError(message, hint="Raise subagent_timeout_seconds, or give it less to do."))


def as_json(answer: Answer) -> dict[str, Any]:
    """What a model is told of a child's answer."""
    result = json.loads(result_text(list(answer.values.values()) or [None]))[0]
    return {"task_summary": answer.text, "final_result": result}


def _unended() -> Future[Answer]:
    outcome: Future[Answer] = Future()
    # A running future cannot be cancelled, so a waiter that is cancelled leaves it alone.
    outcome.set_running_or_notify_cancel()
    return outcome


@dataclass(slots=True)
class Team:
    """The children that one run has started."""

    by_id: dict[str, ChildRun] = field(default_factory=dict)
    task_quota: Quota | None = None
