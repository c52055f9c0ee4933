"""What each directive does to the agent state, given its evaluated value and body."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from kedi_lang.agents.options import agent_layer, backup_models
from kedi_lang.agents.selection import check_backend_name
from kedi_lang.agents.skills import SkillsSettings
from kedi_lang.agents.state import (
    NO_DIRECTIVES,
    UNSET,
    Addition,
    AgentState,
    Child,
    DeclaredCapability,
    Profile,
    ProfileEffect,
    Used,
)
from kedi_lang.agents.subagents import MOST_AGENTS
from kedi_lang.agents.tools import Tool
from kedi_lang.calls.budget import RunBudget
from kedi_lang.model.backends import FRAMEWORK, HARNESS, BackendKind
from kedi_lang.model.errors import ConfigurationError, wrong_type
from kedi_lang.model.hooks import Switched
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.question import Backend
from kedi_lang.model.shortening import shortening_layer
from kedi_lang.model.workflows import Workflow
from kedi_lang.runtime.scope import Scope
from kedi_lang.runtime.types.checks import describe

_applying: ContextVar[tuple[Profile, ...]] = ContextVar("kedi_profiles", default=())


class Given(NamedTuple):
    value: Any
    body: dict[str, Any]
    scope: Scope
    directory: Path
    """The program's."""


def _backend(given: Given, kind: BackendKind, other_directive: str) -> ProfileEffect:
    if not isinstance(name := given.value, str):
        raise ConfigurationError(f"a backend is named by a str, not {name!r}", hint="Give its name, as in pydantic.")
    check_backend_name(name, kind, other_way=f"> {other_directive}: {name}")
    if (needed := {"acp": "command", "a2a": "endpoint"}.get(name)) and needed not in given.body:
        raise ConfigurationError(
            f"{name} needs its {needed}", hint=f"Write > agent: {name}: above a line {needed}: ..."
        )
    return ProfileEffect(AgentState(backend=Backend(name, given.body)))


def _fallback(given: Given) -> ProfileEffect:
    return ProfileEffect(AgentState(fallback=[model for entry in given.value for model in backup_models(entry)]))


def _switch(given: Given, subject: str) -> bool:
    switch = given.body.get("enabled", given.value)
    if switch not in ("enabled", "disabled") and not isinstance(switch, bool):
        raise ConfigurationError(f"{subject} cannot be {switch!r}", hint="Use enabled or disabled.")
    return switch in ("enabled", True)


def _history(given: Given) -> ProfileEffect:
    return ProfileEffect(AgentState(history=_switch(given, "history"), shortening=shortening_layer(given.body)))


def _skills(given: Given) -> ProfileEffect:
    cwd = given.directory / Path(given.body.get("cwd") or "").expanduser()
    body: dict[str, Any] = {**given.body, "enabled": _switch(given, "skills"), "cwd": cwd}
    return ProfileEffect(agent_layer(skills=SkillsSettings(**body)))


def _codemode(given: Given) -> ProfileEffect:
    from kedi_lang.model.codemode_settings import CodeModeSettings

    body = given.body or {"enabled": _switch(given, "codemode")}
    return ProfileEffect(AgentState(codemode=CodeModeSettings(**body)))


def _hooks(given: Given) -> ProfileEffect:
    if given.body:
        return ProfileEffect(agent_layer(hooks=given.body))
    return ProfileEffect(AgentState(hooks=(Switched(_switch(given, "hooks")),)))


def _mcp(given: Given) -> ProfileEffect:
    body: dict[str, Any] = {"transport": "stdio" if "command" in given.body else UNSET, **given.body}
    if body["transport"] is UNSET:
        raise ConfigurationError(
            "> mcp: needs a command or a transport", hint="With a url, add transport: http or sse."
        )
    return ProfileEffect(agent_layer(mcp_servers=[McpServerSpec(**body)]))


def _use(given: Given) -> ProfileEffect:
    if not given.body and isinstance(profile := _usable(given.value, given.scope), Profile):
        return _applied(profile)
    tools, capabilities = [], dict[str, Used]()
    for name in given.body or [given.value]:
        if isinstance(found := _usable(name, given.scope), DeclaredCapability | Addition):
            capabilities |= (found.effect() if isinstance(found, Addition) else _applied(found)).state.capabilities
            continue
        if not callable(found):
            message = f"{name} is {describe(found)}, which cannot be a tool"
            hint = (
                f"Apply a profile on a line of its own: > use: {name}"
                if isinstance(found, Profile)
                else "Name a procedure or a function."
            )
            raise wrong_type(message, hint)
        tools.append(Tool.of(found, name))
    return ProfileEffect(AgentState(tools={tool.name: tool for tool in tools}, capabilities=capabilities))


def _usable(name: str, scope: Scope) -> Any:
    try:
        return scope[name]
    except NameError:
        # A tool that is registered as `look-up` cannot be written here, so it answers to its function's name.
        for registered, function in scope.visible().items():
            if not registered.isidentifier() and getattr(function, "__name__", None) == name:
                return function
        raise


def _applied(profile: Profile) -> ProfileEffect:
    if profile in (outer := _applying.get()):
        subject = "capabilities" if isinstance(profile, DeclaredCapability) else "profiles"
        chain = " -> ".join(link.name for link in (*outer[outer.index(profile) :], profile))
        raise ConfigurationError(f"{subject} use each other: {chain}", hint="Remove one of these > use: lines.")
    token = _applying.set((*outer, profile))
    try:
        return profile.evaluate()
    finally:
        _applying.reset(token)


def _subagent(given: Given) -> ProfileEffect:
    def profile() -> Profile:
        if type(found := given.scope[given.value]) is not Profile:
            message = f"{given.value} is {describe(found)}, not a profile"
            raise wrong_type(message, "Declare it with > profile:.")
        return found

    return ProfileEffect(AgentState(children={given.value: Child(profile)}))


def _max_agents(given: Given) -> ProfileEffect:
    count = int(given.value) if isinstance(given.value, str) else given.value
    if type(count) is not int or not 1 <= count <= MOST_AGENTS:
        raise ConfigurationError(f"max_agents cannot be {given.value!r}", hint=f"Give 1 to {MOST_AGENTS}.")
    return ProfileEffect(AgentState(max_agents=count))


EFFECTS: dict[str, Callable[[Given], ProfileEffect]] = {
    "adapter": lambda given: _backend(given, FRAMEWORK, "agent"),
    "agent": lambda given: _backend(given, HARNESS, "adapter"),
    "model": lambda given: ProfileEffect(agent_layer(model=given.value)),
    "effort": lambda given: ProfileEffect(agent_layer(effort=given.value)),
    "settings": lambda given: ProfileEffect(agent_layer(settings=given.body)),
    "requires": lambda given: ProfileEffect(agent_layer(requires=list(given.body) or given.value)),
    "approval": lambda given: ProfileEffect(agent_layer(approval=given.value)),
    "history": _history,
    "budget": lambda given: ProfileEffect(NO_DIRECTIVES, (RunBudget(**given.body),)),
    "fallback": _fallback,
    "skills": _skills,
    "codemode": _codemode,
    "hooks": _hooks,
    "artifacts": lambda given: ProfileEffect(agent_layer(artifacts=given.body or {"enabled": given.value})),
    "mcp": _mcp,
    "use": _use,
    "subagent": _subagent,
    "max_agents": _max_agents,
    "workflow": lambda given: ProfileEffect(AgentState(workflow=Workflow.of(given.value or None, given.body))),
}
