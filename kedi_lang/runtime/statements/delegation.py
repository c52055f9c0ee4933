"""`> task`, `> await`, `> send:`, `> interrupt:` and `> task_group:`."""

from __future__ import annotations

from collections.abc import Callable

from kedi_lang.agents.subagents import MOST_AGENTS, Quota
from kedi_lang.calls.batchable import UnbatchableError
from kedi_lang.calls.mailbox import MOST_BYTES, MOST_BYTES_A_MESSAGE, MOST_MESSAGES
from kedi_lang.model.errors import KediExecutionError, wrong_type
from kedi_lang.model.events import Caution
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.children import ChildRun, TaskResult
from kedi_lang.runtime.delegation import Delegator
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import ONWARD, Origin, Step
from kedi_lang.runtime.python.execution import blame_with_advice
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scheduling import start_call
from kedi_lang.runtime.scope import Scope
from kedi_lang.runtime.started_call import PendingCapture, PromptPart
from kedi_lang.runtime.statements.model_calls import Captures
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.runtime.text import compile_prompt
from kedi_lang.runtime.types.checks import describe
from kedi_lang.syntax import nodes

_REFUSALS = {
    "unsupported": ("an acp or a2a agent takes none", "Put the text in the task, or give the child another backend."),
    "input_too_large": (f"it is over {MOST_BYTES_A_MESSAGE // 1024} KiB", "Send less, or put the text in a new task."),
    "queue_full": (
        f"at most {MOST_MESSAGES} messages or {MOST_BYTES // 1024} KiB may be unread",
        "Join them into fewer and shorter ones.",
    ),
}


class TaskHandle:
    """What `> task` binds. It stands among its owner's started work, so that it cannot be forgotten."""

    is_reminder = True

    def __init__(self, child: ChildRun, delegator: Delegator, place: Place, depth: int, *, has_captures: bool) -> None:
        self.child, self.delegator = child, delegator
        self._place, self._depth, self._has_captures = place, depth, has_captures

    def __repr__(self) -> str:
        return repr(self.child)

    def result(self, run: Run) -> TaskResult:
        child = self.child
        while not child.collect():
            run.cell.wait(child.outcome)
        run.cell.serve()
        return child.result(has_captures=self._has_captures)

    def failure(self) -> BaseException | None:
        if self.child.was_waited_for:
            return None
        self.cancel(RunCancelled())
        error = KediExecutionError("this task was never awaited, and is cancelled", hint="Add > await: below it.")
        return self._place.blame(error, self._depth)

    def cancel(self, reason: BaseException) -> None:
        self.child.cancel(reason)


def compile_task(statement: nodes.Task, origin: Origin) -> Step:
    text, place = statement.template.text, origin.place(statement.span, FrameKind.TEMPLATE)
    captures, prompt = Captures.of(text, origin), compile_prompt(text, origin)

    def start_task(scope: Scope, run: Run) -> object:
        checks = captures.checks(scope, run)
        state, team = run.settled_agent(), run.team
        team.task_quota = quota = team.task_quota or Quota(MOST_AGENTS)
        quota.limit = state.max_agents or MOST_AGENTS
        delegator = Delegator(run, place, state, start_call, team.by_id, quota)
        schema = captures.schema(checks) if checks else None
        child = delegator.start(statement.child.text, prompt(scope, run), schema, waits_for_slot=True)
        run.tasks.add(handle := TaskHandle(child, delegator, place, run.depth, has_captures=bool(checks)))
        scope.declare(statement.name.text, handle)
        return ONWARD

    return start_task


def compile_await(statement: nodes.Await, origin: Origin) -> Step:
    def await_task(scope: Scope, run: Run) -> object:
        result = _awaitable_named(statement.task, scope, run).result(run)
        if statement.name is not None:
            scope.declare(statement.name.text, result)
        return ONWARD

    return await_task


def compile_send(statement: nodes.Send, origin: Origin) -> Step:
    prompt, name = compile_prompt(statement.template.text, origin), statement.task.text

    def send(scope: Scope, run: Run) -> object:
        handle = _handle_named(statement.task, scope)
        if run.context.batch is not None:
            raise UnbatchableError(
                "with messages, which would not last from round to round", "Put the text in the task"
            )
        text = "".join(map(_arrived, prompt(scope, run)))
        if handle.child.outcome.done() and not handle.child.was_waited_for:
            handle.delegator.wait_for_slot()
        reason = handle.child.send(text, interrupts=statement.interrupts, insists=True).reason
        if reason == "task_finished":
            # Which of two arms ends first is chance, so this is no error.
            run.cell.emit(Caution(f"The task {name} was over, and did not get its message."))
        elif reason is not None:
            cause, hint = _REFUSALS[reason]
            raise KediExecutionError(f"the message to {name} was rejected ({reason}): {cause}", hint=hint)
        return ONWARD

    return send


def compile_task_group(statement: nodes.TaskGroup, origin: Origin) -> Step:
    from kedi_lang.runtime.task_groups import Arm, RunningGroup

    def compile_arm(arm: nodes.Arm) -> Callable[[Scope, Run], Arm]:
        awaited, place = arm.awaited, origin.place(arm.awaited.span)
        body = origin.compile_body(arm.body) if arm.body else None

        def register(scope: Scope, run: Run) -> Arm:
            try:
                handle = _awaitable_named(awaited.task, scope, run)
            except Exception as error:
                raise blame_with_advice(error, place, scope, run) from None

            def process(own: Run) -> object:
                inner = _ArmScope(scope, own.context.row)
                if awaited.name is not None:
                    inner.declare(awaited.name.text, handle.result(own))
                return body and body(inner, own)

            return Arm(awaited.task.text, handle.child, body and process)

        return register

    arms = list(map(compile_arm, statement.body))

    def run_group(scope: Scope, run: Run) -> object:
        RunningGroup([register(scope, run) for register in arms], run).finish()
        return ONWARD

    return run_group


class _ArmScope(Scope):
    """Unlike a branch, it also keeps the types and procedures that are defined in it."""

    __slots__ = ()

    def home(self) -> Scope:
        return self


def _handle_named(name: nodes.Identifier, scope: Scope) -> TaskHandle:
    if not isinstance(handle := scope[name.text], TaskHandle):
        message = f"{name.text} is {describe(handle)}, not a task"
        raise wrong_type(message, "Start one with > task.")
    return handle


def _awaitable_named(name: nodes.Identifier, scope: Scope, run: Run) -> TaskHandle:
    if (handle := _handle_named(name, scope)).child.status == "cancelled" and run.tasks.stopped is None:
        hint = "A task ends with the cell or procedure that started it. Start it again, and await it there."
        raise KediExecutionError(f"the task {name.text} was cancelled, and has no result", hint=hint)
    return handle


def _arrived(part: PromptPart) -> str:
    if not isinstance(part, PendingCapture):
        return str(part)
    part.call.wait()
    return part.text()
