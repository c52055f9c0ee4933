"""What whoever calls a `ToolSpec` and the tool's own path tell each other, beside arguments and results."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class ToolUse:
    name: str
    id: str
    """The provider's, or empty."""
    undelivered: Callable[[Literal["storage", "delivery"]], None] | None = None
    """Set once the body has returned. It is to be called if the result then fails to reach the model."""


TOOL_USE: ContextVar[ToolUse | None] = ContextVar("kedi_tool_use", default=None)
