"""Directives and profiles: evaluates their values and lays the result over the run's agent state."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kedi_lang.agents.options import agent_layer
from kedi_lang.agents.profile import Profile, ProfileEffect
from kedi_lang.agents.selection import check_backend_name
from kedi_lang.agents.state import NO_DIRECTIVES, UNSET, AgentState
from kedi_lang.backends import FRAMEWORK, HARNESS
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.calls.request import Backend
from kedi_lang.errors import ConfigurationError, KediExecutionError
from kedi_lang.runtime.origin import ONWARD, Evaluate, Origin, Step
from kedi_lang.runtime.python.execution import compile_expression
from kedi_lang.runtime.run import CURRENT
from kedi_lang.runtime.text import compile_text
from kedi_lang.syntax import nodes
from kedi_lang.syntax.literals import plain_value

if TYPE_CHECKING:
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
        state = effect.state
        if name == "use" and origin.backend_selected and state.backend not in (UNSET, run.agent.backend):
            where = f"{place.source.title}, line {place.span.line}"
            _log.warning("%s: the profile's backend is ignored, because this scope selects one directly", where)
            state = replace(state, backend=UNSET)
        run.agent = run.agent.overlaid(state)
        if state.model is None:
            # A cleared model gives way to the default again.
            run.agent = replace(run.agent, model=UNSET)
        if scope is run.session.top:
            run.session.keep_directives(run, effect.budgets)
        else:
            run.budgets += tuple(Budget(limits, run.depth) for limits in effect.budgets)
        return ONWARD

    return apply


def compile_profile(statement: nodes.ProfileDefinition, origin: Origin) -> Step:
    members = [(_compile_effect(member, origin), origin.place(member.span)) for member in statement.members]

    def define(scope: Scope, defining_run: Run) -> object:
        def evaluate() -> ProfileEffect:
            run, state, budgets = CURRENT.get() or defining_run, NO_DIRECTIVES, []
            for effect_of, place in members:
                try:
                    effect = effect_of(scope, run)
                except Exception as error:
                    raise place.blame(error, run.depth) from None
                state = state.overlaid(effect.state)
                budgets += effect.budgets
            return ProfileEffect(state, tuple(budgets))

        scope.declare(statement.name.text, Profile(statement.name.text, statement.doc, evaluate))
        return ONWARD

    return define


def _compile_effect(member: _Member, origin: Origin) -> _Effect:
    if isinstance(member, nodes.Instructions):
        text = compile_text(member.text, origin)
        return lambda scope, run: ProfileEffect(AgentState(instructions=text(scope, run)))
    if isinstance(member, nodes.Output) or member.name not in _EFFECTS:
        name = "output" if isinstance(member, nodes.Output) else member.name
        return lambda scope, run: _unsupported(name)
    effect = _EFFECTS[member.name]
    value = _compile_value(member.value, origin, str)
    entries = _compile_entries(member.entries, origin, plain_value if member.name != "agent" else str)
    return lambda scope, run: effect(value(scope, run), entries(scope, run), scope)


def _compile_value(value: nodes.Plain | nodes.Python | None, origin: Origin, read: Callable[[str], object]) -> Evaluate:
    if isinstance(value, nodes.Python):
        return compile_expression(value, origin)
    return lambda scope, run: UNSET if value is None else read(value.text)


def _compile_entries(entries: tuple[nodes.Entry, ...], origin: Origin, read: Callable[[str], object]) -> Evaluate:
    values = {
        entry.key: _compile_entries(entry.entries, origin, read)
        if entry.entries
        else _compile_value(entry.value, origin, read)
        for entry in entries
    }
    return lambda scope, run: {key: value(scope, run) for key, value in values.items()}


def _adapter(name: Any, body: dict[str, Any], scope: Scope) -> ProfileEffect:
    check_backend_name(_backend_name(name), FRAMEWORK, other_way=f"> agent: {name}")
    return ProfileEffect(AgentState(backend=Backend(name)))


def _agent(name: Any, body: dict[str, Any], scope: Scope) -> ProfileEffect:
    check_backend_name(_backend_name(name), HARNESS, other_way=f"> adapter: {name}")
    return ProfileEffect(AgentState(backend=Backend(name, body)))


def _backend_name(name: object) -> str:
    if not isinstance(name, str):
        raise ConfigurationError(f"a backend is named by a str, not {name!r}", hint="Give its name, as in pydantic.")
    return name


def _history(switch: Any, body: dict[str, Any], scope: Scope) -> ProfileEffect:
    switch = body.get("enabled", switch)
    if switch not in ("enabled", "disabled") and not isinstance(switch, bool):
        raise ConfigurationError(f"history cannot be {switch!r}", hint="Use enabled or disabled.")
    return ProfileEffect(AgentState(history=switch in ("enabled", True)))


def _use(name: Any, body: dict[str, Any], scope: Scope) -> ProfileEffect:
    if body or not isinstance(profile := scope[name], Profile):
        return _unsupported("use with a tool")
    return profile.evaluate()


def _unsupported(name: str) -> ProfileEffect:
    raise KediExecutionError(f"> {name} is not supported", hint="Remove the directive.")


_EFFECTS: dict[str, Callable[[Any, dict[str, Any], Scope], ProfileEffect]] = {
    "adapter": _adapter,
    "agent": _agent,
    "model": lambda model, body, scope: ProfileEffect(agent_layer(model=model)),
    "effort": lambda effort, body, scope: ProfileEffect(agent_layer(effort=effort)),
    "settings": lambda _, body, scope: ProfileEffect(agent_layer(settings=body)),
    "requires": lambda name, body, scope: ProfileEffect(agent_layer(requires=list(body) or [name])),
    "history": _history,
    "budget": lambda _, body, scope: ProfileEffect(NO_DIRECTIVES, (RunBudget(**body),)),
    "use": _use,
}
