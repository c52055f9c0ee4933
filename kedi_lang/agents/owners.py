"""The capability that a tool or a subagent belongs to in one call."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from kedi_lang.agents.approvals import ApprovalPolicy
from kedi_lang.model.call_errors import ToolFailure
from kedi_lang.model.hooks import HookChange, changes_of

LOADER = "load_capability"


@dataclass(eq=False)
class Owner:
    """A capability, as one call has it."""

    capability: Any
    loaded: set[str]
    """The deferred ones that the model has loaded. All the owners of a call share it."""
    ways: list[frozenset[str]] = field(default_factory=list)
    """For each use of it, the deferred capabilities that it lies within."""
    is_heard: bool = False
    """Its text is part of the instructions."""

    @property
    def name(self) -> str:
        return str(self.capability.name)

    @property
    def approval(self) -> ApprovalPolicy | None:
        return self.capability.approval  # type: ignore[no-any-return]

    def hooks(self) -> tuple[HookChange, ...]:
        return changes_of(self.capability.hooks)

    def is_in_sight(self) -> bool:
        return any(way <= self.loaded for way in self.ways)

    def is_ready(self) -> bool:
        return self.is_in_sight() and (not self.capability.defer or self.name in self.loaded)

    def check_ready(self, member: str) -> None:
        if not self.is_ready():
            hint = "Only the model can load a deferred capability. Remove its > defer: to use it from the start."
            raise ToolFailure(f"{member} belongs to {self.name}, which must be loaded with {LOADER} first", hint=hint)
