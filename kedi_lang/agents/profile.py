"""A named bundle of directives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kedi_lang.agents.state import AgentState
from kedi_lang.calls.budget import RunBudget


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

    def __repr__(self) -> str:
        return f"<profile {self.name}>"


@dataclass(frozen=True, slots=True)
class Child:
    """A subagent's profile, looked up late so that it may be declared below its parent."""

    profile: Callable[[], Profile]
