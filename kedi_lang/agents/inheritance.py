"""The hooks and the approval policy that a parent hands to one of its subagents."""

from __future__ import annotations

from dataclasses import replace

from kedi_lang.agents.state import AgentState
from kedi_lang.model.hooks import Subagent, binding


def as_parent_of(parent: AgentState, child: str) -> AgentState:
    """With the approval policy of the capability that `child` belongs to. Raises if that is still to be loaded."""
    if (owner := parent.children[child].owner) is None:
        return parent
    owner.check_ready(child)
    return replace(parent, approval=owner.approval or parent.approval)


def handed_down(parent: AgentState, child: str, defaults: AgentState) -> AgentState:
    """`defaults` with what binds the subagent `child`. The parent's approval handler may be waiting for reasons."""
    owner = parent.children[child].owner
    own = (*owner.hooks(), Subagent(child, owner.name)) if owner else (Subagent(child),)
    return replace(defaults, hooks=(*binding(parent.hooks), *own), tool_reason=parent.tool_reason)
