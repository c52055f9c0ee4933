"""Runs the subagents of a profile from asynchronous Python."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self

from kedi_lang.agents.messages import Inbox, SubagentMessage, SubagentReceipt
from kedi_lang.agents.state import Profile
from kedi_lang.calls.budget import Budget
from kedi_lang.model.errors import ConfigurationError, KediExecutionError
from kedi_lang.model.source import Source, Span
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.children import ChildRun, TaskResult
from kedi_lang.runtime.delegation import Delegator
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import Module
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scheduling import start_call
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.system.errands import FirstOf

_TICK_SECONDS = 0.1


class SubagentJob:
    """A subagent that `Subagents.start` has started."""

    def __init__(self, child: ChildRun, until: Callable[..., Awaitable[None]]) -> None:
        self._child, self._until = child, until

    def __repr__(self) -> str:
        return repr(self._child)

    @property
    def run_id(self) -> str:
        """Names the run, in its result and in the messages that it sends."""
        return self._child.run_id

    task_id = run_id

    @property
    def status(self) -> str:
        """`pending`, `running`, `completed`, `failed`, `cancelled` or `timed_out`."""
        return self._child.status

    async def wait(self) -> TaskResult:
        """Give its result, or raise what it failed with. Cancelling the wait leaves the subagent running."""
        child = self._child
        while not child.collect():
            await self._until([child.outcome])
        if child.status == "cancelled":
            raise KediExecutionError(f"the subagent run {child.run_id} was cancelled", hint="Wait inside the block.")
        return await asyncio.to_thread(child.result)

    async def send(self, text: str, interrupt: bool = False) -> SubagentReceipt:
        """Give it `text` with its next request. With `interrupt`, stop what it is doing first."""
        return await asyncio.to_thread(self._child.send, _text(text, "a message"), interrupts=interrupt)


class Subagents:
    """What `runtime.subagents` gives. Every job must be waited for inside its `async with` block."""

    def __init__(self, parent: str, new_run: Callable[[], Run], load: Callable[[], Module]) -> None:
        self._parent, self._new_run, self._load = parent, new_run, load
        self._inbox = Inbox()
        self._delegator: Delegator | None = None

    async def __aenter__(self) -> Self:
        profiles = {k: v for k, v in (await asyncio.to_thread(self._load)).namespace.items() if isinstance(v, Profile)}
        if (name := self._parent) not in profiles:
            hint = did_you_mean(str(name), profiles) or "Name a > profile: of the program that has a > subagent:."
            raise ConfigurationError(f"there is no profile named {name}", hint=hint)
        effect, self._run = profiles[name].evaluate(), self._new_run()
        run, place = self._run, Place(Source(name, "<subagents>"), Span(1, 0, 1, len(name)), FrameKind.TEMPLATE, None)
        budgets = (*run.context.budgets, *map(Budget, effect.budgets))
        run.context = run.context._replace(agent=effect.state, budgets=budgets)
        delegator = Delegator(run, place, run.settled_agent(), start_call, run.team.by_id)
        workflow = effect.state.workflow
        if not workflow or "send_subagent_input" in workflow.tools or workflow.is_the_default:
            delegator.inbox = self._inbox
        self._delegator = delegator
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        forgotten = [child for child in self._open().started if not child.was_waited_for]
        self._delegator = None
        for child in forgotten:
            child.was_waited_for = True
            child.cancel(RunCancelled())
        self._run.tasks.cancel()
        self._run.end()
        if forgotten and kind is None:
            message = f"the job {forgotten[0].run_id} was never awaited, and is cancelled"
            raise KediExecutionError(message, hint="Add await job.wait() inside the block.")

    async def start(self, child: str, *, task: str) -> SubagentJob:
        """Start a direct child of the parent profile on `task`. Past the concurrency limit, it is refused."""
        return SubagentJob(self._open().start(child, [_text(task, "a task")], None), self._until)

    async def receive_messages(self, timeout: float | None = None) -> list[SubagentMessage]:
        """Give the unread messages of the children. With none, wait for one while a job runs, for `timeout` at most."""
        started = self._open().started
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not self._inbox.arrival.done() and (
                    running := [c.outcome for c in started if not c.outcome.done()]
                ):
                    await self._until([self._inbox.arrival, *running])
        return self._inbox.take()

    def _open(self) -> Delegator:
        if self._delegator is None:
            raise KediExecutionError("these subagents are not open", hint="Use them inside their async with block.")
        return self._delegator

    async def _until(self, endings: list[Future[Any]]) -> None:
        """The first of them ends. Meanwhile a notebook's cell shows what happens, and asks for approvals."""
        loop, rung = asyncio.get_running_loop(), asyncio.Event()

        def ring(_: object) -> None:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(rung.set)

        FirstOf(*endings).add_done_callback(ring)
        while not rung.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(rung.wait(), _TICK_SECONDS)
            self._run.cell.serve()


def _text(given: object, what: str) -> str:
    if not isinstance(given, str):
        raise ConfigurationError(f"{what} is text, not a {type(given).__name__}", hint="Give a str.")
    return given
