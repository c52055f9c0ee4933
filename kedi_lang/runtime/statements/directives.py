"""Directives and profiles: evaluates their values and lays the result over the run's agent state."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from kedi_lang.agents.state import NO_DIRECTIVES, UNSET, AgentState, DeclaredCapability, Profile, ProfileEffect
from kedi_lang.agents.unfolding import unfolded
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.model.hooks import Hook, kept_to_a_profile, without_replaced
from kedi_lang.runtime.origin import ONWARD, Origin, Step
from kedi_lang.runtime.run import CURRENT
from kedi_lang.runtime.statements.directive_values import compile_directive_body, compile_directive_value
from kedi_lang.runtime.statements.effects import EFFECTS, Given
from kedi_lang.runtime.statements.members import compile_capability, compile_members
from kedi_lang.runtime.text import compile_optional_text
from kedi_lang.runtime.types.annotations import compile_annotation
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.model.source import Source
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope

_log = logging.getLogger("kedi")
_Member = nodes.Directive | nodes.Instructions | nodes.Output
_Effect = Callable[["Scope", "Run"], ProfileEffect]


def compile_directive(statement: nodes.Directive | nodes.Instructions, origin: Origin) -> Step:
    effect_of, place = _compile_effect(statement, origin), origin.place(statement.span)
    name = statement.name if isinstance(statement, nodes.Directive) else "system"

    def apply(scope: Scope, run: Run) -> object:
        effect = effect_of(scope, run)
        state, agent, is_carried = effect.state, run.context.agent, scope is origin.top and origin.top.is_interactive
        if name == "use" and origin.backend_selected and state.backend not in (UNSET, agent.backend):
            where = f"{place.source.title}, line {place.span.line}"
            _log.warning("%s: the profile's backend is ignored, because this scope selects one directly", where)
            state = replace(state, backend=UNSET)
        if state.mcp_servers and is_carried:
            agent = _without_replaced_servers(agent, state, run)
        if state.hooks and is_carried:
            agent = _without_replaced_hooks(agent, state, origin.source, run)
        agent = agent.overlaid(state)
        if agent.capabilities and name == "use":
            # Two owners of one name are blamed on this line, and not on the next call.
            unfolded(agent)
        if state.model is None:
            # A cleared model gives way to the default again.
            agent = replace(agent, model=UNSET)
        budgets = () if is_carried else tuple(Budget(limits, run.depth) for limits in effect.budgets)
        run.context = run.context._replace(agent=agent, budgets=run.context.budgets + budgets)
        if is_carried:
            run.session.keep_directives(agent, effect.budgets)
            if effect.budgets and run.session.carried_budget:
                run.limit_by(run.session.carried_budget)
        return ONWARD

    return apply


def compile_profile(statement: nodes.ProfileDefinition, origin: Origin) -> Step:
    is_capability = isinstance(statement, nodes.CapabilityDefinition)
    kind = DeclaredCapability if is_capability else Profile
    effect_of = compile_capability(statement, origin, _compile_effect) if is_capability else _merging(statement, origin)

    def define(scope: Scope, defining_run: Run) -> object:
        def evaluate() -> ProfileEffect:
            return effect_of(scope, CURRENT.get() or defining_run)

        # A saved session keeps a profile as its source.
        vars(evaluate)["declaration"] = statement, origin
        scope.declare(statement.name.text, kind(statement.name.text, statement.doc, evaluate))
        return ONWARD

    return define


def _merging(statement: nodes.ProfileDefinition, origin: Origin) -> _Effect:
    members = compile_members(statement.members, origin, _compile_effect)

    def merged(scope: Scope, run: Run) -> ProfileEffect:
        state, budgets = NO_DIRECTIVES, list[RunBudget]()
        for effect in members(scope, run):
            state = state.overlaid(effect.state)
            budgets += effect.budgets
        state = replace(state, hooks=kept_to_a_profile(state.hooks), profile=statement.name.text)
        return ProfileEffect(state, tuple(budgets))

    return merged


def _compile_effect(member: _Member, origin: Origin) -> _Effect:
    if isinstance(member, nodes.Instructions):
        text = compile_optional_text(member.text, origin)
        return lambda scope, run: ProfileEffect(AgentState(instructions=text(scope, run)))
    if isinstance(member, nodes.Output):
        resolve_type = compile_annotation(member.annotation, origin)
        return lambda scope, run: ProfileEffect(AgentState(output=resolve_type(scope, run)))
    effect, session = EFFECTS[member.name], origin.top.session
    value, body = compile_directive_value(member, origin), compile_directive_body(member, origin)
    return lambda scope, run: effect(
        Given(value(scope, run), body(scope, run), scope, session.directory_of(origin.source).absolute())
    )


def _without_replaced_hooks(earlier: AgentState, later: AgentState, cell: Source, run: Run) -> AgentState:
    """A cell's hooks take the place of those from its earlier runs, whatever they are called."""
    cells = run.session.hook_cells
    outdated = [hook for hook, its in cells.items() if its.cell_id == cell.cell_id and its.name != cell.name]
    for hook in outdated:
        del cells[hook]
    cells.update((hook, cell) for hook in later.hooks if cell.cell_id and isinstance(hook, Hook))
    kept = (hook for hook in earlier.hooks if hook not in outdated)
    return replace(earlier, hooks=without_replaced(kept, later.hooks))


def _without_replaced_servers(earlier: AgentState, later: AgentState, run: Run) -> AgentState:
    """Running a cell again must not pile up servers, nor keep the one whose typo has just been mended."""
    unreachable = run.session.engine.mcp.unreachable
    names = {server.name for server in later.mcp_servers} - {None}
    kept = (s for s in earlier.mcp_servers if s not in (*later.mcp_servers, *unreachable) and s.name not in names)
    return replace(earlier, mcp_servers=tuple(kept))
