"""Starts the children of one agent, for its model's tools or for `> task`."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from concurrent import futures
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from kedi_lang.adapters.tool_turns import result_text
from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.inheritance import handed_down
from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.agents.subagents import MOST_AGENTS, MOST_TURNS, Ancestry, Quota, SubagentUsageLimits, confinement
from kedi_lang.agents.tools import Tool, ToolHost, ToolOptions, mark_as_tool
from kedi_lang.calls.admission import facts_of
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.model.call_errors import (
    HookExecutionError,
    MissingAdapterCapabilityError,
    ModelCallError,
    SharedCallError,
    ToolFailure,
)
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.question import Backend, CallKind, Hole, Risk, ToolSpec
from kedi_lang.runtime.children import ChildRun
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.system.errands import FirstOf

if TYPE_CHECKING:
    from kedi_lang.model.schema import OutputSchema
    from kedi_lang.runtime.started_call import PromptPart, StartedCall

StartCall: TypeAlias = Callable[[Run, Place, CallKind, list["PromptPart"], "OutputSchema | None"], "StartedCall"]

_lock = threading.RLock()


class Delegator:
    def __init__(
        self,
        run: Run,
        place: Place,
        state: AgentState,
        start_call: StartCall,
        team: dict[str, ChildRun],
        quota: Quota | None = None,
    ) -> None:
        """`state` is the parent's, settled, and `team` holds every child of the parent's run."""
        self._run, self._place, self._state, self._start_call, self._team = run, place, state, start_call, team
        self._quota = quota or Quota(state.max_agents or MOST_AGENTS)
        self._started: list[ChildRun] = []
        self._limits = run.configured().subagents

    def start(
        self, name: str, parts: list[PromptPart], schema: OutputSchema | None, earlier: ChildRun | None = None
    ) -> ChildRun:
        """Without `schema`, the child answers with its `> output:` type, if it has one."""
        if name not in self._state.children:
            known = ", ".join(self._state.children) or "none"
            raise ToolFailure(
                f"{name} is not a subagent here; those are: {known}",
                hint="List it with > subagent: in the applied profile.",
            )
        has_captures = any(isinstance(part, Hole) for part in parts)
        with _lock:
            ancestry = self._admit()
            child, output = self._child_run(name, ancestry, earlier)
            if output is not None and has_captures:
                child.tasks.detach()
                raise KediExecutionError(
                    f"{name} has an > output: type, and the task has captures", hint="Keep one of them."
                )
            schema = schema or (output and _whole(output))
            kind = CallKind.TEMPLATE if has_captures else CallKind.QUESTION if schema else CallKind.RAW
            call = self._start_call(child, self._place, kind, parts, schema)
            run_id, turn = f"{name}-{len(self._team) + 1}", earlier.turn + 1 if earlier else 1
            self._team[run_id] = started = ChildRun(run_id, name, call, turn, child.context.conversation)
        call.outcome.add_done_callback(lambda _: child.tasks.detach())
        if self._limits.timeout_seconds is not None:
            child.session.engine.loop.submit(started.keep_deadline(self._limits.timeout_seconds))
        self._started.append(started)
        return started

    def wait_for_slot(self) -> None:
        while len(running := self._running()) >= self._limits.max_concurrency:
            self._run.cell.wait(FirstOf(*(child.call.outcome for child in running)))

    def check_all_waited_for(self) -> None:
        for child in self._started:
            if not child.was_waited_for:
                message = f"the model answered without waiting for its subagent run {child.run_id}"
                raise ModelCallError(message, hint="Tell it to call wait_subagent for each background task.")

    def tools(self, host: ToolHost) -> list[ToolSpec]:
        def delegate_task(
            subagent: str, task: str, final_schema: dict[str, Any] | None = None, background: bool = False
        ) -> Any:
            return self._delegated(subagent, task, final_schema, background)

        def continue_subagent(
            run_id: str, task: str, final_schema: dict[str, Any] | None = None, background: bool = False
        ) -> Any:
            """Give a further task to the subagent whose latest completed run is run_id."""
            earlier = self._found(run_id)
            if earlier.status != "completed" or earlier.was_continued or earlier.turn >= MOST_TURNS:
                raise ValueError(f"only the latest completed run can be continued, for {MOST_TURNS} turns in all")
            if earlier.conversation is None:
                raise ValueError("that subagent's backend keeps no history; delegate a new task")
            return self._delegated(earlier.subagent, task, final_schema, background, earlier)

        def wait_subagent(run_id: str, timeout: float | None = None) -> Any:
            """Wait for a background run's result, for at most timeout seconds."""
            child = self._found(run_id)
            return _result(child) if futures.wait([child.call.outcome], timeout).done else _handle(child)

        def subagent_status(run_id: str) -> Any:
            """Tell how a run stands."""
            return _handle(self._found(run_id))

        def cancel_subagent(run_id: str) -> Any:
            """Stop a run."""
            child = self._found(run_id)
            child.was_waited_for = True
            child.cancel(RunCancelled())
            return _handle(child)

        profiles = {name: child.profile() for name, child in self._state.children.items()}
        listing = "".join(f"\n- {name}: {profile.description or ''}".rstrip(": ") for name, profile in profiles.items())
        delegate_task.__doc__ = (
            "Give a task to a subagent, which sees nothing but its text. final_schema is a JSON Schema for the result. "
            f"A background run must be waited for. The subagents:{listing}"
        )
        functions = (delegate_task, continue_subagent, wait_subagent, subagent_status, cancel_subagent)
        # Delegating needs no approval, since the child's own tools do. It counts as an effect if they have any.
        specs = [Tool.of(mark_as_tool(function, ToolOptions(risk="read_only"))).spec(host) for function in functions]
        risk: Risk = "mutating" if _children_have_effects(self._state) else "read_only"
        return [replace(spec, risk=risk, metadata={"is_unsettled": self._has_unwaited_children}) for spec in specs]

    def _has_unwaited_children(self) -> bool:
        return not all(child.was_waited_for for child in self._started)

    def _delegated(
        self,
        name: str,
        task: str,
        final_schema: dict[str, Any] | None,
        background: bool,
        earlier: ChildRun | None = None,
    ) -> dict[str, Any]:
        backend = self._state.backend or Backend()
        if background and "background_subagents" not in facts_of(backend).capabilities:
            raise MissingAdapterCapabilityError(
                "background_subagents", backend.name, hint="Delegate in the foreground."
            )
        schema = None if final_schema is None else self._run.session.engine.given_schema(final_schema)
        child = self.start(name, [task], schema, earlier)
        if earlier is not None:
            earlier.was_continued = True
        return _handle(child) if background else _result(child)

    def _found(self, run_id: str) -> ChildRun:
        if run_id not in self._team:
            raise LookupError(f"there is no subagent run {run_id!r}")
        return self._team[run_id]

    def _running(self) -> list[ChildRun]:
        return [child for child in list(self._team.values()) if not child.call.outcome.done()]

    def _admit(self) -> Ancestry:
        above = self._run.context.ancestry
        quotas = (*above.quotas, self._quota)
        if len(quotas) > self._limits.max_depth:
            raise ToolFailure(
                f"subagents are nested {self._limits.max_depth} deep at most", hint="Flatten the profiles."
            )
        if len(self._running()) >= self._limits.max_concurrency:
            message = f"{self._limits.max_concurrency} subagents are running already, which is the limit"
            raise ToolFailure(message, hint="Wait for one first, or raise subagent_max_concurrency.")
        if spent := next((quota for quota in quotas if quota.used >= quota.limit), None):
            raise ToolFailure(f"max_agents is {spent.limit}, and that many have started", hint="Raise > max_agents:.")
        for quota in quotas:
            quota.used += 1
        return Ancestry(quotas, tuple(above.policies_for(self._state)))

    def _child_run(self, name: str, ancestry: Ancestry, earlier: ChildRun | None) -> tuple[Run, Any]:
        parent, effect = self._state, self._state.children[name].profile().evaluate()
        defaults = AgentState(
            backend=parent.backend,
            model=parent.model,
            settings=confinement(parent, effect.state, name),
            fallback=parent.fallback,
            request_retries=parent.request_retries,
        )
        defaults = handed_down(parent, name, defaults)
        able = facts_of(settle(defaults, effect.state).backend or Backend()).capabilities
        child = Run(self._run.session, self._run)
        budgets = child.context.budgets + tuple(Budget(limits, child.depth) for limits in effect.budgets)
        if {"request_budget", "tool_attempt_budget"} & able:
            budgets += (_allowance(self._limits.usage_limits, child.depth, "tool_attempt_budget" in able),)
        has_history = "stateful_history" in able
        child.context = child.context._replace(
            agent=replace(effect.state, history=has_history),
            lender=None,
            overrides=NO_DIRECTIVES,
            budgets=budgets,
            conversation=earlier.conversation if earlier else ConversationState() if has_history else None,
            configuration=replace(self._run.configured(), agent=defaults, conversation=None),
            ancestry=ancestry,
        )
        return child, effect.state.output or None


def _allowance(limits: SubagentUsageLimits, depth: int, has_tools: bool) -> Budget:
    budget = Budget(
        RunBudget(limits.request_limit, limits.tool_calls_limit if has_tools else None, limits.total_tokens_limit),
        depth,
    )
    budget.ceilings |= {"input_token": limits.input_tokens_limit, "output_token": limits.output_tokens_limit}
    return budget


def _whole(output: Any) -> OutputSchema:
    from kedi_lang.model.schema import WholeSchema

    return WholeSchema(output.annotation)


def _children_have_effects(state: AgentState, depth: int = 0) -> bool:
    def has_effects(child: AgentState) -> bool:
        risky = any(tool.options.risk != "read_only" for tool in child.tools.values())
        return (
            risky
            or bool(child.mcp_servers)
            or (child.backend or Backend()).is_harness
            or _children_have_effects(child, depth + 1)
        )

    return depth < 5 and any(has_effects(child.profile().evaluate().state) for child in state.children.values())


def _handle(child: ChildRun) -> dict[str, Any]:
    return {"run_id": child.run_id, "subagent": child.subagent, "status": child.status}


def _result(child: ChildRun) -> dict[str, Any]:
    child.was_waited_for = True
    failure = child.call.failure()
    if child.status == "cancelled":
        return _handle(child)
    if isinstance(failure, SharedCallError | HookExecutionError):
        raise failure
    if failure is not None:
        message = f"the subagent {child.subagent} failed: {getattr(failure, 'message', failure)}"
        raise ModelCallError(message, hint=getattr(failure, "hint", None))
    answer = child.call.outcome.result()
    result = json.loads(result_text(list(answer.values.values()) or [None]))[0]
    return {"run_id": child.run_id, "subagent": child.subagent, "task_summary": answer.text, "final_result": result}
