"""The members of profiles and capabilities, with their guards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from kedi_lang.agents.state import NO_DIRECTIVES, UNSET, ProfileEffect
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.runtime.origin import Origin
from kedi_lang.runtime.python.execution import blame_with_advice
from kedi_lang.runtime.statements.control import compile_condition
from kedi_lang.runtime.statements.directive_values import compile_directive_value
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope

CompileMember: TypeAlias = Callable[[Any, Origin], Callable[["Scope", "Run"], Any]]
Members: TypeAlias = Callable[["Scope", "Run"], Iterator[Any]]


def compile_members(members: Iterable[nodes.Member], origin: Origin, compile_member: CompileMember) -> Members:
    """Gives the value of each member that its guards let through, in source order."""

    def compiled(member: nodes.Member) -> Members:
        if not isinstance(member, nodes.Guarded):
            value = compile_member(member, origin)
            return lambda scope, run: iter([value(scope, run)])
        holds = compile_condition(member, origin)
        body, otherwise = (compile_members(one, origin, compile_member) for one in (member.body, member.otherwise))
        return lambda scope, run: (body if holds(scope, run) else otherwise)(scope, run)

    steps = [(compiled(member), origin.place(member.span)) for member in members]

    def values(scope: Scope, run: Run) -> Iterator[Any]:
        for step, place in steps:
            try:
                yield from step(scope, run)
            except Exception as error:
                raise blame_with_advice(error, place, scope, run) from None

    return values


def compile_capability(
    statement: nodes.ProfileDefinition, origin: Origin, compile_effect: CompileMember
) -> Callable[[Scope, Run], ProfileEffect]:
    from kedi_lang.agents.capabilities import Capability, by_event

    def compile_member(member: Any, origin: Origin) -> Callable[[Scope, Run], Any]:
        if getattr(member, "name", None) == "defer":
            value, is_literal = compile_directive_value(member, origin), isinstance(member.value, nodes.Plain)
            return lambda scope, run: value(scope, run) == "true" if is_literal else _exactly(value(scope, run))
        effect = compile_effect(member, origin)
        return lambda scope, run: _without_profiles(effect(scope, run))

    members, name = compile_members(statement.members, origin, compile_member), statement.name.text
    # A cell that is run again declares the same capability.
    home = "" if origin.top.is_interactive else origin.source.path or origin.source.name

    def evaluate(scope: Scope, run: Run) -> ProfileEffect:
        state, defer = NO_DIRECTIVES, False
        for given in members(scope, run):
            state, defer = (state, given) if isinstance(given, bool) else (state.overlaid(given.state), defer)
        return Capability(
            name=name,
            identity=f"kedi:{home}:{name}",
            description=statement.doc,
            instructions=state.instructions or None,
            tools=list(state.tools.values()),
            mcp_servers=state.mcp_servers,
            capabilities=[used.capability for used in state.capabilities.values()],
            subagents=state.children,
            approval=state.approval or None,
            hooks=by_event(state.hooks),
            requires=state.requires,
            defer=defer,
        ).effect()

    return evaluate


def _exactly(defer: object) -> bool:
    if type(defer) is not bool:
        raise ConfigurationError(f"> defer: cannot be {defer!r:.80}", hint="Give exactly True or False.")
    return defer


def _without_profiles(effect: ProfileEffect) -> ProfileEffect:
    if effect.state.profile is not UNSET:
        hint = "Apply the profile where the capability is used, or name it with > subagent:."
        raise ConfigurationError(f"a capability cannot use the profile {effect.state.profile}", hint=hint)
    return effect
