"""Starts the children of one agent: for its model's tools, for `> task` or for Python."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.inheritance import as_parent_of, handed_down
from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.agents.subagents import MOST_AGENTS, Ancestry, Quota, SubagentUsageLimits, confinement
from kedi_lang.agents.tools import Tool, ToolOptions, mark_as_tool
from kedi_lang.calls.admission import facts_of
from kedi_lang.calls.budget import Budget, RunBudget, RunBudgetExceeded
from kedi_lang.model.call_errors import ToolFailure
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.question import Backend, CallKind, Hole
from kedi_lang.runtime.children import ChildRun
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.run import Run
from kedi_lang.system.errands import FirstOf

if TYPE_CHECKING:
    from kedi_lang.agents.messages import Inbox
    from kedi_lang.calls.mailbox import Attempt
    from kedi_lang.model.schema import OutputSchema
    from kedi_lang.runtime.context import Context
    from kedi_lang.runtime.saved_runs import SavedRun, SavedRuns
    from kedi_lang.runtime.started_call import PromptPart, StartedCall

StartCall: TypeAlias = Callable[[Run, Place, CallKind, list["PromptPart"], "OutputSchema | None"], "StartedCall"]

_USAGE_LIMITS = {
    "request": "request_limit",
    "tool_attempt": "tool_calls_limit",
    "token": "total_tokens_limit",
    "input_token": "input_tokens_limit",
    "output_token": "output_tokens_limit",
}
_TAKE_NO_MESSAGES = ("acp", "a2a")
_lock = threading.RLock()


@dataclass(slots=True)
class _Assignment:
    parent: Run
    context: Context
    start_call: Callable[[Run], StartedCall]
    conversation: ConversationState | None
    takes_messages: bool
    may_reopen: bool

    def begin(self, attempt: Attempt, *, is_reopened: bool) -> StartedCall:
        if is_reopened and self.conversation is not None:
            # The mailbox brings the turns along, as it would have if the message had come in time.
            self.conversation = ConversationState()
        run = Run(self.parent.session, self.parent)
        run.context, run.attempt = self.context._replace(conversation=self.conversation), attempt
        try:
            call = self.start_call(run)
        except BaseException:
            run.tasks.detach()
            raise
        if call.has_succeeded():
            run.tasks.detach()
        else:
            call.outcome.add_done_callback(lambda _: run.tasks.detach())
        return call


class Delegator:
    inbox: Inbox | None = None
    """Set if the children may write to their parent."""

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
        self.started: list[ChildRun] = []
        self._limits = run.configured().subagents

    def start(
        self,
        name: str,
        parts: list[PromptPart],
        schema: OutputSchema | None,
        earlier: ChildRun | SavedRun | None = None,
        *,
        waits_for_slot: bool = False,
    ) -> ChildRun:
        """Without `schema`, the child answers with its `> output:` type, if it has one."""
        if name not in self._state.children:
            known = ", ".join(self._state.children) or "none"
            raise ToolFailure(
                f"{name} is not a subagent here; those are: {known}",
                hint="List it with > subagent: in the applied profile.",
            )
        while True:
            if waits_for_slot:
                self.wait_for_slot()
            with _lock:
                # Another body of a task group may have taken the slot.
                if not (waits_for_slot and self._is_full()):
                    return self._start(name, parts, schema, earlier)

    def wait_for_slot(self) -> None:
        while len(running := self._running()) >= self._limits.max_concurrency:
            self._run.cell.wait(FirstOf(*(child.outcome for child in running)))

    def saved_runs(self) -> SavedRuns | None:
        wishes = self._run.context.wishes
        if self._limits.state_path is None or (wishes is not None and wishes.stand_in is not None):
            return None
        from kedi_lang.runtime.saved_runs import SavedRuns

        return SavedRuns(self._limits.state_path)

    def _start(
        self, name: str, parts: list[PromptPart], schema: OutputSchema | None, earlier: ChildRun | SavedRun | None
    ) -> ChildRun:
        context, backend, output = self._child_context(name, self._admit(as_parent_of(self._state, name)))
        has_captures, able = any(isinstance(part, Hole) for part in parts), facts_of(backend).capabilities
        if output is not None and has_captures:
            raise KediExecutionError(
                f"{name} has an > output: type, and the task has captures", hint="Keep one of them."
            )
        schema = schema or (output and _whole(output))
        kind = CallKind.TEMPLATE if has_captures else CallKind.QUESTION if schema else CallKind.RAW
        turn, saved = earlier.turn + 1 if earlier else 1, self.saved_runs()
        run_id = (
            saved.begin(name, turn, earlier.run_id if earlier else None) if saved else f"{name}-{len(self._team) + 1}"
        )
        takes_messages = backend.name not in _TAKE_NO_MESSAGES
        if self.inbox is not None and takes_messages and "tool_registration" in able:
            context = context._replace(agent=context.agent.overlaid(_way_to_parent(self.inbox, run_id)))
        assignment = _Assignment(
            self._run,
            context,
            lambda run: self._start_call(run, self._place, kind, parts, schema),
            earlier.conversation if earlier else ConversationState() if context.agent.history else None,
            takes_messages,
            may_reopen=earlier is None,
        )
        child = ChildRun(run_id, name, turn, assignment, self._run.session.engine.loop)
        if saved is not None:
            saved.follow(child)
        child.start(self._limits.timeout_seconds)
        self._team[run_id] = child
        self.started.append(child)
        return child

    def _running(self) -> list[ChildRun]:
        return [child for child in list(self._team.values()) if not child.outcome.done()]

    def _is_full(self) -> bool:
        return len(self._running()) >= self._limits.max_concurrency

    def _admit(self, parent: AgentState) -> Ancestry:
        above = self._run.context.ancestry
        quotas = (*above.quotas, self._quota)
        if len(quotas) > self._limits.max_depth:
            raise ToolFailure(
                f"subagents are nested {self._limits.max_depth} deep at most", hint="Flatten the profiles."
            )
        if self._is_full():
            message = f"{self._limits.max_concurrency} subagents are running already, which is the limit"
            raise ToolFailure(message, hint="Wait for one first, or raise subagent_max_concurrency.")
        if spent := next((quota for quota in quotas if quota.used >= quota.limit), None):
            raise ToolFailure(f"max_agents is {spent.limit}, and that many have started", hint="Raise > max_agents:.")
        for quota in quotas:
            quota.used += 1
        return replace(above, quotas=quotas, policies=tuple(above.policies_for(parent)))

    def _child_context(self, name: str, ancestry: Ancestry) -> tuple[Context, Backend, Any]:
        parent, effect = self._state, self._state.children[name].profile().evaluate()
        defaults = AgentState(
            backend=parent.backend,
            model=parent.model,
            settings=confinement(parent, effect.state, name),
            fallback=parent.fallback,
            request_retries=parent.request_retries,
        )
        defaults = handed_down(parent, name, defaults)
        backend = settle(defaults, effect.state).backend or Backend()
        able, depth = facts_of(backend).capabilities, self._run.depth
        budgets = self._run.context.budgets + tuple(Budget(limits, depth) for limits in effect.budgets)
        if {"request_budget", "tool_attempt_budget"} & able:
            budgets += (_Allowance(name, self._limits.usage_limits, depth, "tool_attempt_budget" in able),)
        context = self._run.context._replace(
            agent=replace(effect.state, history="stateful_history" in able),
            lender=None,
            overrides=NO_DIRECTIVES,
            budgets=budgets,
            cell=self._run.cell,
            configuration=replace(self._run.configured(), agent=defaults, conversation=None),
            ancestry=ancestry,
        )
        return context, backend, effect.state.output or None


def _way_to_parent(inbox: Inbox, run_id: str) -> AgentState:
    def send_parent_message(message: str) -> Any:
        """Tell the agent that gave you this task something that cannot wait for your answer. Then carry on."""
        return asdict(inbox.put(run_id, message))

    tool = Tool.of(mark_as_tool(send_parent_message, ToolOptions(risk="read_only")))
    return AgentState(tools={tool.name: tool})


class _Allowance(Budget):
    """A child's `subagent_usage_limits`, whose errors name the limit as that option does."""

    def __init__(self, child: str, limits: SubagentUsageLimits, depth: int, has_tools: bool) -> None:
        tool_calls = limits.tool_calls_limit if has_tools else None
        super().__init__(RunBudget(limits.request_limit, tool_calls, limits.total_tokens_limit), depth)
        self.ceilings |= {"input_token": limits.input_tokens_limit, "output_token": limits.output_tokens_limit}
        self._child = child

    def check(self, dimension: str) -> None:
        try:
            super().check(dimension)
        except RunBudgetExceeded as spent:
            name = _USAGE_LIMITS[dimension]
            spent.message = f"the subagent {self._child} has reached its {name} of {spent.limit:,}"
            spent.hint = f"Give it less to do, or set subagent_usage_limits=kedi.SubagentUsageLimits({name}=...)."
            raise


def _whole(output: Any) -> OutputSchema:
    from kedi_lang.model.schema import WholeSchema

    return WholeSchema(output.annotation)
