"""A capability: instructions and tools that are added to an agent, with the rules that go with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kedi_lang.agents.approvals import ApprovalPolicy
from kedi_lang.agents.options import agent_layer
from kedi_lang.agents.state import UNSET, Addition, AgentState, Child, DeclaredCapability, Profile, ProfileEffect, Used
from kedi_lang.agents.tools import Tool
from kedi_lang.model.backends import PROMPT_EVENT
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.hooks import Hook, HookChange, in_force
from kedi_lang.model.mcp_spec import McpServerSpec


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Capability(Addition):
    """Adds instructions and tools to the calls after `> use: NAME`, where a profile would replace the configuration.

    Pass it in `env`, or bind it to a name in a notebook. Its approval and hooks cover only its own tools and subagents.
    """

    name: str
    identity: str = ""
    """Two uses with one identity are one capability, whose text is added once. `python:NAME` by default."""
    description: str | None = None
    """What the model is told of a deferred capability before it loads it."""
    instructions: str | None = None
    tools: Sequence[Any] = ()
    """Functions or procedures."""
    mcp_servers: Sequence[McpServerSpec] = ()
    capabilities: Sequence[Any] = ()
    """Others that come with this one."""
    subagents: Any = ()
    """Profiles that were declared in Kedi, or a dict from names to those or to `AgentProfile` objects."""
    approval: ApprovalPolicy | None = None
    """In place of the caller's policy."""
    hooks: Mapping[str, Any] = field(default_factory=dict)
    """As for `kedi.configure`, but only for the events of tools."""
    requires: Iterable[str] = ()
    defer: bool = False
    """The model sees only the name and the description until it loads the capability."""

    def __post_init__(self) -> None:
        _check("name", self.name, isinstance(self.name, str) and self.name.strip(), "Give it as text.")
        for member in ("identity", "description", "instructions"):
            _check(member, text := getattr(self, member), isinstance(text, str | None), "Give it as text.")
        for member in ("tools", "mcp_servers", "capabilities"):
            _check(member, items := getattr(self, member), isinstance(items, list | tuple), "Give a list.")
        _check("defer", self.defer, type(self.defer) is bool, "Give True or False.")
        policies = "Give kedi.ApprovalPolicy.allow(), .deny() or .dynamic(handler)."
        _check("approval", self.approval, isinstance(self.approval, ApprovalPolicy | None), policies)
        layer = agent_layer(mcp_servers=self.mcp_servers, requires=self.requires, hooks=self.hooks)
        _check("hooks", PROMPT_EVENT, PROMPT_EVENT not in (self.hooks or ()), "It takes only the events of its tools.")
        vars(self).update(
            identity=self.identity or f"python:{self.name}",
            tools=tuple(map(_tool, self.tools)),
            mcp_servers=layer.mcp_servers,
            capabilities=tuple(map(_capability, self.capabilities)),
            subagents=_children(self.subagents),
            hooks=by_event(layer.hooks),
            requires=layer.requires,
        )

    def __repr__(self) -> str:
        return f"<capability {self.name}>"

    def effect(self) -> ProfileEffect:
        """What `> use:` lays over the agent state."""
        return ProfileEffect(AgentState(capabilities={self.identity: Used(self)}))


def by_event(changes: Iterable[HookChange]) -> dict[str, list[Callable[..., Any]]]:
    handlers: dict[str, list[Callable[..., Any]]] = {}
    for hook in in_force(changes):
        if isinstance(hook, Hook):
            handlers.setdefault(hook.event, []).append(hook.handler)
    return handlers


def _check(member: str, value: object, is_sound: object, hint: str) -> None:
    if not is_sound:
        raise ConfigurationError(f"a capability's {member} cannot be {value!r:.80}", hint=hint)


def _tool(given: Any) -> Tool:
    _check("tool", given, isinstance(given, Tool) or callable(given), "Give a function or a procedure.")
    return given if isinstance(given, Tool) else Tool.of(given)


def _capability(given: Any) -> Capability:
    if isinstance(given, DeclaredCapability):
        (used,) = given.evaluate().state.capabilities.values()
        given = used.capability
    _check("inner capability", given, isinstance(given, Capability), "Give a kedi.Capability.")
    return given  # type: ignore[no-any-return]


def _children(given: Any) -> dict[str, Child]:
    from kedi_lang.adapters.custom import AgentProfile

    hint = "Give a list of profiles, or a dict from names to profiles or to kedi.agent_profile.AgentProfile objects."
    _check("subagents", given, isinstance(given, Mapping | list | tuple), hint)
    children = {}
    for name, one in given.items() if isinstance(given, Mapping) else [(getattr(p, "name", ""), p) for p in given]:
        _check("subagent", one, name and isinstance(name, str) and type(one) in (Child, Profile, AgentProfile), hint)
        profile = _profile(name, one) if isinstance(one, AgentProfile) else one
        children[name] = profile if isinstance(profile, Child) else Child(partial(_same, profile))
    return children


def _profile(name: str, given: Any) -> Profile:
    texts: dict[str, Any] = {member: getattr(given, member) or UNSET for member in ("model", "effort", "system")}
    state = agent_layer(settings=given.settings, mcp_servers=given.mcp_servers, **texts)
    return Profile(name, None, partial(_same, ProfileEffect(state)))


def _same(value: Any) -> Any:
    return value
