"""The ways in which a profile's model may run its subagents."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MODES = ("delegate", "blocking", "dynamic")
CONTROL_TOOLS = ("continue_subagent", "wait_subagent", "subagent_status", "cancel_subagent", "send_subagent_input")
NEED_WAITING = ("subagent_status", "cancel_subagent")


@dataclass(frozen=True, slots=True)
class Workflow:
    """The default is that of a profile with no `> workflow:` block.

    It has no tools for messages, since a call's tools are part of its identity and kept answers must go on fitting.
    """

    mode: str = "delegate"
    tools: frozenset[str] = frozenset(CONTROL_TOOLS) - {"send_subagent_input"}
    is_spelt_out: bool = False
    """By a block. A cancelled run must then still be waited for."""

    @property
    def is_the_default(self) -> bool:
        return self == Workflow()

    @classmethod
    def of(cls, mode: str | None, members: Mapping[str, Any]) -> Workflow:
        """From the value on the directive's line, or else the members of its block."""
        if (mode := mode or members.get("> mode", "delegate")) != "delegate":
            return cls(mode, frozenset())
        listed = members.get("> tools", "all")
        names = {listed} if isinstance(listed, str) else set(listed)
        return cls(mode, frozenset(CONTROL_TOOLS if "all" in names else names), True) if members else cls()
