"""Turns a settled agent state into a request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kedi_lang.agents.state import AgentState
from kedi_lang.calls.request import Backend, CallKind, Request

if TYPE_CHECKING:
    from kedi_lang.calls.schema import OutputSchema


def request_for(state: AgentState, kind: CallKind, output: OutputSchema | None) -> Request:
    """All of a request but its text and history, which may have to wait for other calls."""
    return Request(
        kind,
        parts=(),
        output=output,
        backend=state.backend or Backend(),
        model=state.model or None,
        effort=state.effort or None,
        instructions=state.instructions or None,
        settings=state.settings,
        requires=state.requires,
    )
