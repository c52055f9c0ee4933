"""Gives a question the tool modes that are in force. Their packages are imported only then."""

from __future__ import annotations

from dataclasses import replace

from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.state import UNSET, AgentState
from kedi_lang.agents.tools import ToolHost
from kedi_lang.model.question import Question, ToolMode


def with_code_mode(question: Question, state: AgentState) -> Question:
    """A call without tools has nothing to hide, and stays as it is."""
    given = getattr(question.backend.instance, "codemode", None) if state.codemode is UNSET else state.codemode
    if given in (None, False) or not (question.tools or question.mcp_servers):
        return question
    from kedi_lang.codemode.mode import CodeMode
    from kedi_lang.model.codemode_settings import CodeModeSettings

    if not (settings := CodeModeSettings.of(given)).enabled:
        return question
    return _with(question, CodeMode(settings, {name: tool.function for name, tool in state.tools.items()}))


def uses_artifacts(state: AgentState) -> bool:
    """Naming any key asks for them, unless `enabled` has been set to false."""
    return bool(state.artifacts) and state.artifacts.get("enabled", True)


def with_artifacts(question: Question, state: AgentState, host: ToolHost, owner: ConversationState) -> Question:
    """After code mode, so that only what the code returns is stored."""
    if not uses_artifacts(state):
        return question
    from kedi_lang.artifacts.mode import ArtifactMode

    return _with(question, ArtifactMode(state.artifacts, host, owner))


def _with(question: Question, mode: ToolMode) -> Question:
    return replace(question, tool_modes=(*question.tool_modes, mode), requires=question.requires | {mode.name})
