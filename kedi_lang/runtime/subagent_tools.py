"""The tools by which a model runs its subagents."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from concurrent import futures
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from kedi_lang.agents.messages import Inbox, SubagentReceipt
from kedi_lang.agents.state import UNSET, AgentState, Child
from kedi_lang.agents.subagents import MOST_TURNS
from kedi_lang.agents.tools import Tool, ToolHost, ToolOptions, mark_as_tool
from kedi_lang.agents.unfolding import unfolded
from kedi_lang.calls.admission import facts_of
from kedi_lang.model.call_errors import (
    HookExecutionError,
    MissingAdapterCapabilityError,
    ModelCallError,
    SharedCallError,
)
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.question import Backend, Risk, ToolSpec
from kedi_lang.model.workflows import CONTROL_TOOLS, Workflow
from kedi_lang.runtime.children import ChildRun, as_json
from kedi_lang.runtime.delegation import Delegator, StartCall
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.tasks import RunCancelled

if TYPE_CHECKING:
    from kedi_lang.model.schema import OutputSchema
    from kedi_lang.runtime.saved_runs import SavedRun


def delegates(state: AgentState) -> bool:
    """A dynamic workflow with no child counts, so that it is refused."""
    return bool(state.children) or (state.workflow is not UNSET and state.workflow.mode == "dynamic")


class SubagentTools(Delegator):
    """Those of one model call. A method with a tool's name is that tool, and the model reads its docstring."""

    def __init__(
        self, run: Run, place: Place, state: AgentState, start_call: StartCall, team: dict[str, ChildRun]
    ) -> None:
        super().__init__(run, place, state, start_call, team)
        self._workflow, self._backend = state.workflow or Workflow(), state.backend or Backend()
        self.inbox = Inbox() if "send_subagent_input" in self._workflow.tools else None

    def tools(self, host: ToolHost) -> list[ToolSpec]:
        controls = [getattr(self, name) for name in CONTROL_TOOLS if name in self._workflow.tools]
        first = (
            self._run_workflow()
            if self._workflow.mode == "dynamic"
            else self._tool(self.delegate_task, self._listing())
        )
        tools = [first, *map(self._tool, controls)]
        # Delegating needs no approval, since the child's own tools do. It counts as an effect if they have any.
        risk: Risk = "mutating" if _children_have_effects(self._state) else "read_only"
        metadata = {"is_unsettled": self._has_unwaited_children, "is_offered": lambda: bool(self._ready_children())}
        return [replace(tool.spec(host), risk=risk, metadata=metadata) for tool in tools]

    def reports(self) -> list[str]:
        """What the children have written since the last request."""
        unread = self.inbox.take() if self.inbox else ()
        return [f"A message from your subagent run {one.sender_id}:\n{one.message}" for one in unread]

    def check_all_waited_for(self) -> None:
        for child in self.started:
            if not child.was_waited_for:
                message = f"the model answered without waiting for its subagent run {child.run_id}"
                raise ModelCallError(message, hint="Tell it to call wait_subagent for each background task.")

    def delegate_task(
        self, subagent: str, task: str, final_schema: dict[str, Any] | None = None, background: bool = False
    ) -> Any:
        """Give a task to a subagent, which sees nothing but its text. final_schema is a JSON Schema for the result."""
        return self._delegated(subagent, task, final_schema, background)

    def continue_subagent(
        self, run_id: str, task: str, final_schema: dict[str, Any] | None = None, background: bool = False
    ) -> Any:
        """Give a further task to the subagent whose latest completed run is run_id."""
        earlier = self._found(run_id)
        if earlier.status != "completed" or earlier.was_continued or earlier.turn >= MOST_TURNS:
            raise ValueError(f"only the latest completed run can be continued, for {MOST_TURNS} turns in all")
        if earlier.conversation is None:
            raise ValueError("that subagent's backend keeps no history; delegate a new task")
        return self._delegated(earlier.subagent, task, final_schema, background, earlier)

    def wait_subagent(self, run_id: str, timeout: float | None = None) -> Any:
        """Wait for a background run's result, for at most timeout seconds."""
        if not isinstance(child := self._found(run_id), ChildRun):
            return child.result()
        arrival: list[futures.Future[Any]] = [self.inbox.arrival] if self.inbox else []
        futures.wait([child.outcome, *arrival], timeout, futures.FIRST_COMPLETED)
        if child.outcome.done():
            return self._with_messages(self.result(child))
        has_mail = any(one.done() for one in arrival)
        return self._with_messages(_handle(child) | ({"input_available": True} if has_mail else {}))

    def subagent_status(self, run_id: str) -> Any:
        """Tell how a run stands."""
        return _handle(self._found(run_id))

    def cancel_subagent(self, run_id: str) -> Any:
        """Stop a run."""
        child, was_running = self._found(run_id), False
        if isinstance(child, ChildRun):
            was_running = not child.outcome.done()
            child.was_waited_for |= not self._workflow.is_spelt_out
            child.cancel(RunCancelled())
        return _handle(child) | {"cancel_requested": was_running}

    def send_subagent_input(self, task_id: str, message: str, interrupt: bool = False) -> Any:
        """Send a message to a run of yours, which reads it at its next step. interrupt stops what it is doing first."""
        if (child := next((one for one in self.started if one.run_id == task_id), None)) is None:
            return asdict(SubagentReceipt(None, task_id, 0, "rejected", "not_authorized"))
        return asdict(child.send(message, interrupts=interrupt))

    def result(self, child: ChildRun) -> dict[str, Any]:
        while not child.collect():
            self._run.cell.wait(child.outcome)
        if child.status == "cancelled":
            return _handle(child)
        if isinstance(failure := child.outcome.exception(), SharedCallError | HookExecutionError):
            raise failure
        if failure is not None:
            message = f"the subagent {child.subagent} failed: {getattr(failure, 'message', failure)}"
            raise ModelCallError(message, hint=getattr(failure, "hint", None))
        return {"run_id": child.run_id, "subagent": child.subagent, **as_json(child.answer())}

    def _ready_children(self) -> dict[str, Child]:
        return {name: one for name, one in self._state.children.items() if one.owner is None or one.owner.is_ready()}

    def _listing(self, spelt: Callable[[str], str] = str) -> str:
        about = {spelt(name): child.profile().description or "" for name, child in self._ready_children().items()}
        return " The subagents:" + "".join(f"\n- {name}: {text}".rstrip(": ") for name, text in about.items())

    def _run_workflow(self) -> Tool:
        from kedi_lang.runtime.workflow_code import WorkflowCode, function_name

        if not self._state.children:
            raise KediExecutionError("a dynamic workflow has no subagent to run", hint="Add a > subagent: line.")
        if self._run.context.ancestry.is_in_a_workflow:
            hint = "Give the inner profile > workflow: delegate or blocking."
            raise KediExecutionError("a dynamic workflow cannot run inside another", hint=hint)

        def start(run: Run, name: str, task: str, final_schema: dict[str, Any] | None) -> ChildRun:
            delegator = Delegator(run, self._place, self._state, self._start_call, self._team, self._quota)
            return delegator.start(name, [task], self._schema(final_schema), waits_for_slot=True)

        code = WorkflowCode(self._state.children, start, self.result)
        return self._tool(code.run_workflow, self._listing(function_name))

    def _schema(self, given: dict[str, Any] | None) -> OutputSchema | None:
        return None if given is None else self._run.session.engine.given_schema(given)

    def _tool(self, method: Callable[..., Any], ending: str = "") -> Tool:
        function, signature = (
            mark_as_tool(method, ToolOptions(risk="read_only")),
            inspect.signature(method, eval_str=True),
        )
        if "wait_subagent" not in self._workflow.tools:
            kept = [one for one in signature.parameters.values() if one.name != "background"]
            function.__signature__ = signature.replace(parameters=kept)
        elif method == self.delegate_task:
            ending = f" A background run must be waited for.{ending}"
        elif method == self.cancel_subagent and self._workflow.is_spelt_out:
            ending = " It must still be waited for."
        function.__doc__ = inspect.cleandoc(function.__doc__) + ending
        return Tool.of(function)

    def _has_unwaited_children(self) -> bool:
        return not all(child.was_waited_for for child in self.started)

    def _with_messages(self, result: dict[str, Any]) -> dict[str, Any]:
        """An agent that runs its own tools makes its next request without Kedi."""
        instance = self._backend.instance
        runs_own_tools = self._backend.is_harness or (instance is not None and not hasattr(instance, "generate"))
        unread = self.inbox.take() if self.inbox and runs_own_tools else ()
        return result | {"messages": list(map(asdict, unread))} if unread else result

    def _delegated(
        self,
        name: str,
        task: str,
        final_schema: dict[str, Any] | None,
        background: bool,
        earlier: ChildRun | SavedRun | None = None,
    ) -> dict[str, Any]:
        if background and "background_subagents" not in facts_of(self._backend).capabilities:
            raise MissingAdapterCapabilityError(
                "background_subagents", self._backend.name, hint="Delegate in the foreground."
            )
        child = self.start(name, [task], self._schema(final_schema), earlier)
        if earlier is not None:
            earlier.was_continued = True
        return _handle(child) if background else self._with_messages(self.result(child))

    def _found(self, run_id: str) -> ChildRun | SavedRun:
        if run_id in self._team:
            return self._team[run_id]
        saved = self.saved_runs()
        found = saved.find(run_id) if saved else None
        if found is None or found.subagent not in self._state.children:
            raise LookupError(f"there is no subagent run {run_id!r}")
        return found


def _handle(child: ChildRun | SavedRun) -> dict[str, Any]:
    return {"run_id": child.run_id, "subagent": child.subagent, "status": child.status}


def _children_have_effects(state: AgentState, depth: int = 0) -> bool:
    def has_effects(child: AgentState) -> bool:
        child = unfolded(child) if child.capabilities else child
        risky = any(tool.options.risk != "read_only" for tool in child.tools.values())
        return (
            risky
            or bool(child.mcp_servers)
            or (child.backend or Backend()).is_harness
            or _children_have_effects(child, depth + 1)
        )

    return depth < 5 and any(has_effects(child.profile().evaluate().state) for child in state.children.values())
