"""Turns a settled agent state into a request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kedi_lang.agents.state import AgentState
from kedi_lang.calls.request import Backend, CallKind, Hole, Request

if TYPE_CHECKING:
    from kedi_lang.calls.schema import OutputSchema


def request_for(
    state: AgentState, kind: CallKind, parts: tuple[str | Hole, ...], output: OutputSchema | None
) -> Request:
    """Its history, and `parts` that quote a pending capture, are filled in later."""
    return Request(
        kind,
        parts=parts,
        output=output,
        backend=state.backend or Backend(),
        model=state.model or None,
        effort=state.effort or None,
        instructions=state.instructions or None,
        settings=state.settings,
        requires=state.requires,
    )
