"""`> task` and `> await`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING

from kedi_lang.agents.subagents import MOST_AGENTS, Quota
from kedi_lang.model.errors import KediExecutionError, KediTypeExecutionError
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.children import ChildRun, TaskResult
from kedi_lang.runtime.delegation import Delegator
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import ONWARD, Origin, Step
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scheduling import start_call
from kedi_lang.runtime.statements.model_calls import Captures
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.runtime.text import compile_prompt
from kedi_lang.runtime.types.checks import describe
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.scope import Scope


class TaskHandle:
    """What `> task` binds. It stands among its owner's started work, so that it cannot be forgotten."""

    def __init__(self, child: ChildRun, place: Place, depth: int, *, has_captures: bool) -> None:
        self._child, self._place, self._depth, self._has_captures = child, place, depth, has_captures

    def __repr__(self) -> str:
        return repr(self._child)

    def result(self) -> TaskResult:
        child = self._child
        child.was_waited_for = True
        answer = child.call.wait()
        output = SimpleNamespace(**answer.values) if self._has_captures else next(iter(answer.values.values()), None)
        return TaskResult(output, answer.text, child.run_id, child.subagent)

    def failure(self) -> BaseException | None:
        if self._child.was_waited_for:
            return None
        self.cancel(RunCancelled())
        error = KediExecutionError("this task was never awaited, and is cancelled", hint="Add > await: below it.")
        return self._place.blame(error, self._depth)

    def cancel(self, reason: BaseException) -> None:
        self._child.cancel(reason)


def compile_task(statement: nodes.Task, origin: Origin) -> Step:
    text, place = statement.template.text, origin.place(statement.span, FrameKind.TEMPLATE)
    captures, prompt = Captures.of(text, origin), compile_prompt(text, origin)

    def start_task(scope: Scope, run: Run) -> object:
        checks = captures.checks(scope, run)
        state, team = run.settled_agent(), run.team
        team.task_quota = quota = team.task_quota or Quota(MOST_AGENTS)
        quota.limit = state.max_agents or MOST_AGENTS
        delegator = Delegator(run, place, state, start_call, team.by_id, quota)
        delegator.wait_for_slot()
        child = delegator.start(statement.child.text, prompt(scope, run), captures.schema(checks) if checks else None)
        run.tasks.add(handle := TaskHandle(child, place, run.depth, has_captures=bool(checks)))
        scope.declare(statement.name.text, handle)
        return ONWARD

    return start_task


def compile_await(statement: nodes.Await, origin: Origin) -> Step:
    def await_task(scope: Scope, run: Run) -> object:
        if not isinstance(handle := scope[statement.task.text], TaskHandle):
            message = f"{statement.task.text} is {describe(handle)}, not a task"
            raise KediTypeExecutionError(message, hint="Start one with > task.", original=TypeError(message))
        result = handle.result()
        if statement.name is not None:
            scope.declare(statement.name.text, result)
        return ONWARD

    return await_task
