"""The limits on delegation, and what a child may not widen."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kedi_lang.adapters.harness.settings import SANDBOXES, Settings, sandbox
from kedi_lang.agents.approvals import ApprovalPolicy
from kedi_lang.agents.state import AgentState
from kedi_lang.model.errors import ConfigurationError, KediExecutionError

MOST_AGENTS = 100
MOST_TURNS = 8


def _check_range(owner: object, name: str, cap: float, *, optional: bool = False) -> None:
    value = getattr(owner, name)
    kinds = (int, float) if isinstance(cap, float) else (int,)
    if not (value is None and optional) and not (type(value) in kinds and 0 < value <= cap):
        raise ConfigurationError(f"the subagent limit {name} cannot be {value!r}", hint=f"Give up to {cap:,.0f}.")


@dataclass(frozen=True, slots=True)
class SubagentUsageLimits:
    """What one child may use."""

    request_limit: int = 8
    tool_calls_limit: int = 16
    input_tokens_limit: int | None = None
    output_tokens_limit: int | None = None
    total_tokens_limit: int | None = None

    def __post_init__(self) -> None:
        _check_range(self, "request_limit", 50)
        _check_range(self, "tool_calls_limit", 100)
        for name in ("input_tokens_limit", "output_tokens_limit", "total_tokens_limit"):
            _check_range(self, name, 1_000_000, optional=True)


@dataclass(frozen=True, slots=True)
class SubagentLimits:
    max_depth: int = 5
    max_concurrency: int = 4
    timeout_seconds: float | None = 120.0
    usage_limits: SubagentUsageLimits = field(default_factory=SubagentUsageLimits)
    state_path: Path | None = None

    def __post_init__(self) -> None:
        _check_range(self, "max_depth", 5)
        _check_range(self, "max_concurrency", 32)
        _check_range(self, "timeout_seconds", 600.0, optional=True)


def state_path(given: object) -> Path | None:
    """Made absolute now, so that a later change of directory does not start another file."""
    if given is not None and not (isinstance(given, str | os.PathLike) and os.fspath(given)):
        raise ConfigurationError(f"subagent_state_path cannot be {given!r}", hint="Give the path of a file, or None.")
    return None if given is None else Path(given).expanduser().absolute()


@dataclass(slots=True)
class Quota:
    """How many descendants an agent may still start."""

    limit: int
    used: int = 0


@dataclass(frozen=True, slots=True)
class Ancestry:
    """What the agents above a child impose on it."""

    quotas: tuple[Quota, ...] = ()
    policies: tuple[ApprovalPolicy | None, ...] = ()
    is_in_a_workflow: bool = False

    @property
    def depth(self) -> int:
        return len(self.quotas)

    def policies_for(self, state: AgentState) -> list[ApprovalPolicy | None]:
        """A child with no policy of its own follows those above it."""
        own = [state.approval or None] if state.approval or not self.policies else []
        policies = [*own, *self.policies]
        return [policy for index, policy in enumerate(policies) if policy not in policies[:index]]


def confinement(parent: AgentState, child: AgentState, name: str) -> dict[str, Any]:
    """The settings that `child` takes over from `parent`. Raises if it asks for more than the parent has."""
    outer, inner = parent.settings, child.settings
    if "cwd" in outer and "cwd" in inner and not _folder(inner).is_relative_to(_folder(outer)):
        raise KediExecutionError(
            f"the subagent {name} has a cwd outside its parent's", hint=f"Keep it under {outer['cwd']}."
        )
    if "sandbox" in inner and SANDBOXES.index(sandbox(inner)) > SANDBOXES.index(widest := sandbox(outer)):
        raise KediExecutionError(f"the subagent {name} has a wider sandbox than its parent", hint=f"Use {widest}.")
    if inner.get("approval_policy", "untrusted") not in ("untrusted", outer.get("approval_policy")):
        raise KediExecutionError(
            f"the subagent {name} asks for fewer approvals than its parent", hint="Remove its approval_policy."
        )
    return {key: outer[key] for key in ("cwd", "sandbox") if key in outer}


def _folder(settings: Settings) -> Path:
    """Where a harness would work, whether or not the folder exists yet."""
    return Path(str(settings["cwd"] or ".")).expanduser().resolve()
