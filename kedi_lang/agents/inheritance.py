"""The hooks and the approval policy that a parent hands to one of its subagents."""

from __future__ import annotations

from dataclasses import replace

from kedi_lang.agents.state import AgentState


def handed_down(parent: AgentState, child: str, defaults: AgentState) -> AgentState:
    """`defaults` with what binds the subagent `child`. The parent's approval handler may be waiting for reasons."""
    from kedi_lang.model.hooks import Subagent, binding

    return replace(defaults, hooks=(*binding(parent.hooks), Subagent(child)), tool_reason=parent.tool_reason)
