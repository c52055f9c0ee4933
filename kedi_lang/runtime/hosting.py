"""Gives one model call its tools, skills, servers and subagents, and runs them as part of the caller's run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from kedi_lang.adapters.hookable import has_hooks
from kedi_lang.agents.approvals import ApprovalDecision, ApprovalPolicy, ApprovalRequest, Approver, names_secret_file
from kedi_lang.agents.skills import Skills
from kedi_lang.agents.state import UNSET, AgentState
from kedi_lang.agents.unfolding import mcp_tools_by_name
from kedi_lang.calls.budget import debit_tool_attempt
from kedi_lang.model.question import Question, Risk, ToolSpec
from kedi_lang.runtime.delegation import StartCall
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.rendering import with_tables_whole
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.subagent_tools import SubagentTools, delegates
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.runtime.tool_modes import uses_artifacts
from kedi_lang.system.loop import in_thread

if TYPE_CHECKING:
    from kedi_lang.model.call_hooks import CallHooks


def needs_host(state: AgentState, question: Question) -> bool:
    if state.tools or state.mcp_servers or state.skills or delegates(state) or state.hooks or uses_artifacts(state):
        return True
    return bool(state.owners) or question.backend.is_harness or has_hooks(question.backend.instance)


class CallHost:
    def __init__(self, run: Run, place: Place, state: AgentState, start_call: StartCall) -> None:
        self.backend_name = state.backend.name if state.backend else ""
        self._state, self._place = state, place
        # The caller moves on while the call is out, so tools start from a copy of what is in force now.
        self._base = Run(run.session, run)
        horizons = (*run.context.horizons, (run.tasks, run.tasks.calls_reached))
        self._base.context = self._base.context._replace(
            horizons=horizons, samples=run.samples.for_tools(), wishes=None, batch=None
        )
        adapter = state.backend.instance if state.backend else None
        self.tool_reason = getattr(adapter, "tool_reason", False) if state.tool_reason is UNSET else state.tool_reason
        self.hooks = self._call_hooks(adapter) if state.hooks or state.owners or has_hooks(adapter) else None
        if self.hooks is not None:
            self._base.context = self._base.context._replace(hooks=self.hooks)
        policies = run.context.ancestry.policies_for(state)
        self._approver = Approver(policies, self._base.converse, run.granted, self._base.row_positions())
        self._delegator = (
            SubagentTools(self._base, place, state, start_call, run.team.by_id) if delegates(state) else None
        )
        self.reports = self._delegator.reports if self._delegator else None

    def equip(self, question: Question) -> Question:
        state = self._state
        skills = Skills(state.skills) if state.skills else None
        tools = {tool.name: tool for tool in [*(skills.tools() if skills else ()), *state.tools.values()]}
        specs = [tool.spec(self) for tool in tools.values()]
        requires = question.requires
        if self._delegator is not None:
            specs += self._delegator.tools(self)
            requires |= {"subagents"}
        instructions = (
            "\n\n".join(filter(None, [question.instructions, skills.instructions() if skills else None])) or None
        )
        question = replace(
            question,
            instructions=instructions,
            tools=tuple(specs),
            mcp_servers=state.mcp_servers,
            requires=requires,
            approve=self._approve,
            hooks=self.hooks,
        )
        if all(owner.is_ready() for owner in state.owners):
            return question
        from kedi_lang.agents.deferral import Deferral

        return Deferral(state.owners).added_to(question, self)

    async def mcp_tools(self, question: Question) -> list[ToolSpec]:
        """Of two tools with one name, Kedi's own wins, and then that of the later server."""
        connections = self._base.session.engine.mcp
        found = mcp_tools_by_name(self._state, [(one, await connections.tools(one)) for one in question.mcp_servers])
        taken = {tool.name for tool in question.tools}
        return [tool.spec(self) for name, tool in found.items() if name not in taken]

    def decide(self, request: ApprovalRequest, policy: ApprovalPolicy | None = None) -> ApprovalDecision:
        approver, ancestry = self._approver, self._base.context.ancestry
        if policy is not None:
            approver = replace(approver, policies=ancestry.policies_for(AgentState(approval=policy)))
        return self._within_run(partial(approver.decide, request))  # type: ignore[no-any-return]

    def attempt(self, body: Callable[[], Any]) -> Any:
        debit_tool_attempt(self._base.configured().budgets + self._base.context.budgets)
        return with_tables_whole(self._within_run(body))

    def check_finished(self) -> None:
        """Called when the model has answered."""
        if self._delegator is not None:
            self._delegator.check_all_waited_for()

    def close(self) -> None:
        """Stop whatever the call left running."""
        self._base.tasks.cancel()
        self._base.tasks.detach()

    def _call_hooks(self, adapter: object) -> CallHooks | None:
        from kedi_lang.model.call_hooks import CallHooks

        state, caller = self._state, self._base.context.hooks
        hooks = CallHooks(
            state.hooks,
            self.backend_name,
            adapter,
            of_capabilities={owner.name: owner.hooks() for owner in state.owners},
            profile=state.profile or None,
            caller=caller,
            perform=self._run_hook,
        )
        return hooks if hooks.is_needed else None

    def _run_hook(self, work: Callable[[], Any]) -> Any:
        try:
            return self._within_run(work)
        except Exception as error:
            raise self._place.blame(error, self._base.depth) from None

    def _within_run(self, work: Callable[[], Any]) -> Any:
        run = Run(self._base.session, self._base)
        if isinstance(run.tasks.stopped, RunCancelled):
            raise run.tasks.stopped
        return run.perform(work)

    async def _approve(self, name: str, arguments: Mapping[str, Any], risk: Risk) -> ApprovalDecision:
        risk = "sensitive" if names_secret_file(arguments) else risk
        return await in_thread(partial(self.decide, ApprovalRequest(name, arguments, risk, self.backend_name)))
