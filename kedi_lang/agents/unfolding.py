"""Gives one call the texts, tools, servers and subagents of its capabilities, each marked with its owner."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kedi_lang.agents.owners import Owner
from kedi_lang.agents.state import AgentState
from kedi_lang.model.call_errors import SharedCallError


def unfolded(state: AgentState) -> AgentState:
    """Raises if two owners claim one name."""
    owners: dict[str, Owner] = {}
    loaded: set[str] = set()
    for capability, is_erased in state.capabilities.values():
        _gather(capability, frozenset(), is_erased, owners, loaded)
    tools, children, servers = dict(state.tools), dict(state.children), list(state.mcp_servers)
    texts, requires = [state.instructions or ""], {"capabilities", *state.requires}
    for owner in owners.values():
        capability = owner.capability
        for tool in capability.tools:
            claim(tools, "tool", tool.name, replace(tool, owner=owner))
        for name, child in capability.subagents.items():
            claim(children, "subagent", name, replace(child, owner=owner))
        servers += [server for server in capability.mcp_servers if server not in servers]
        texts += [capability.instructions or ""] * owner.is_heard
        requires |= capability.requires
    return replace(
        state,
        instructions="\n\n".join(filter(None, texts)) or None,
        tools=tools,
        children=children,
        mcp_servers=tuple(servers),
        requires=frozenset(requires),
        owners=tuple(owners.values()),
    )


def claim(held: dict[str, Any], kind: str, name: str, new: Any) -> None:
    """Two owners may share a tool or a subagent only if it is the same one, under the same rules."""
    if (old := held.setdefault(name, new)) is new or old.owner is new.owner:
        held[name] = new
    elif _rules_of(old.owner) != _rules_of(new.owner) or _what(old) != _what(new):
        first, second = (f"the capability {one.owner.name}" if one.owner else "the program" for one in (old, new))
        hint = f"Give the {kind} one owner, for example a capability that both use, or rename one of the two."
        hint += " In a notebook, %kedi reset forgets the > use: lines of earlier runs."
        raise SharedCallError(f"{first} and {second} both have a {kind} named {name}", hint=hint)


def mcp_tools_by_name(state: AgentState, listed: Iterable[tuple[Any, Iterable[Any]]]) -> Mapping[str, Any]:
    """`listed` has each server with its tools. Among the program's own, Kedi's win, and then the later server's."""
    found = dict(state.tools)
    for server, tools in listed:
        owners: list[Owner | None] = [one for one in state.owners if server in one.capability.mcp_servers]
        for tool, owner in ((tool, owner) for tool in tools for owner in owners or [None]):
            claim(found, "tool", tool.name, replace(tool, owner=owner))
    return {name: tool for name, tool in found.items() if name not in state.tools}


def _gather(capability: Any, way: frozenset[str], is_erased: bool, owners: dict[str, Owner], loaded: set[str]) -> None:
    owner = owners.setdefault(capability.name, Owner(capability, loaded))
    if owner.capability.identity != capability.identity:
        message = f"two different capabilities are named {capability.name}"
        raise SharedCallError(message, hint="Rename one of them, or use only one.")
    owner.capability = capability
    owner.ways.append(way)
    inner_way = way | {capability.name} if capability.defer else way
    owner.is_heard |= not (is_erased or inner_way)
    for inner in capability.capabilities:
        _gather(inner, inner_way, is_erased, owners, loaded)


def _rules_of(owner: Owner | None) -> object:
    is_plain = owner is None or (owner.is_ready() and owner.approval is None and not owner.capability.hooks)
    return None if is_plain else owner


def _what(member: Any) -> object:
    return member.function if hasattr(member, "function") else member.profile()
