"""The agent state that directives and options build, layer upon layer, and the profiles themselves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Final, Literal, NamedTuple, TypeAlias

from kedi_lang.model.question import Backend

if TYPE_CHECKING:
    from kedi_lang.agents.approvals import ApprovalPolicy
    from kedi_lang.agents.owners import Owner
    from kedi_lang.agents.skills import SkillsSettings
    from kedi_lang.agents.tools import Tool
    from kedi_lang.calls.budget import RunBudget
    from kedi_lang.model.codemode_settings import CodeModeSettings
    from kedi_lang.model.hooks import HookChange
    from kedi_lang.model.mcp_spec import McpServerSpec
    from kedi_lang.model.workflows import Workflow


class _Unset(Enum):
    UNSET = "unset"

    def __repr__(self) -> str:
        return "UNSET"

    def __bool__(self) -> Literal[False]:
        return False


UNSET: Final = _Unset.UNSET
"""A member that this layer leaves to the layers below it. `None` clears theirs."""
Unset: TypeAlias = Literal[_Unset.UNSET]


class Used(NamedTuple):
    capability: Any
    is_erased: bool = False
    """Later instructions have replaced its text."""


@dataclass(frozen=True, slots=True)
class AgentState:
    """One layer. In `overlaid`, mappings merge by key, sets unite, servers append and every other member replaces."""

    backend: Backend | Unset = UNSET
    model: str | Unset | None = UNSET
    effort: str | Unset | None = UNSET
    instructions: str | Unset | None = UNSET
    settings: Mapping[str, Any] = field(default_factory=dict)
    requires: frozenset[str] = frozenset()
    history: bool | Unset = UNSET
    tools: Mapping[str, Tool] = field(default_factory=dict)
    mcp_servers: tuple[McpServerSpec, ...] = ()
    approval: ApprovalPolicy | Unset | None = UNSET
    skills: SkillsSettings | Unset | None = UNSET
    children: Mapping[str, Child] = field(default_factory=dict)
    max_agents: int | Unset = UNSET
    output: Any = UNSET
    """What has the `annotation` that this agent answers with as a child."""
    fallback: list[str] | Unset = UNSET
    """A list, since it replaces the earlier one."""
    request_retries: int | Unset | None = UNSET
    codemode: CodeModeSettings | Unset = UNSET
    artifacts: Mapping[str, Any] = field(default_factory=dict)
    shortening: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of `> history:`."""
    hooks: tuple[HookChange, ...] = ()
    tool_reason: bool | Unset = UNSET
    profile: str | Unset = UNSET
    """The name of the one that was applied last."""
    workflow: Workflow | Unset = UNSET
    capabilities: Mapping[str, Used] = field(default_factory=dict)
    """By identity. `settle` adds what they hold to the other members."""
    owners: tuple[Owner, ...] = ()
    """Set by `settle`: each capability as this one call has it."""

    def overlaid(self, later: AgentState) -> AgentState:
        if later is NO_DIRECTIVES:
            return self
        if self is NO_DIRECTIVES:
            return later
        if self.capabilities and later.instructions is not UNSET:
            erased = {identity: Used(used.capability, True) for identity, used in self.capabilities.items()}
            later = replace(later, capabilities={**erased, **later.capabilities})
        return AgentState(*(_merged(getattr(self, name), getattr(later, name)) for name in _MEMBERS))


NO_DIRECTIVES: Final = AgentState()
_MEMBERS = tuple(member.name for member in fields(AgentState))


def _merged(earlier: Any, later: Any) -> Any:
    if later is UNSET:
        return earlier
    if isinstance(later, dict | frozenset):
        return earlier | later
    return earlier + later if isinstance(later, tuple) else later


@dataclass(frozen=True, slots=True)
class ProfileEffect:
    state: AgentState
    budgets: tuple[RunBudget, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    name: str
    description: str | None
    evaluate: Callable[[], ProfileEffect]
    """Evaluates the members in the module that declared them. Called each time the profile is applied."""

    kind: ClassVar[str] = "profile"

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


class Addition:
    """The base of `kedi.Capability`, which a program that has none need not import."""

    def effect(self) -> ProfileEffect:
        raise NotImplementedError


class DeclaredCapability(Profile):
    """What `> capability:` binds. It evaluates to a state that holds only one `Capability`."""

    __slots__ = ()
    kind = "capability"


@dataclass(frozen=True, slots=True)
class Child:
    """A subagent's profile, looked up late so that it may be declared below its parent."""

    profile: Callable[[], Profile]
    owner: Owner | None = None
    """Set by `settle` for a subagent of a capability."""
