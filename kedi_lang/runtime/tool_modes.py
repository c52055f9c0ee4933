"""Gives a question the tool modes that are in force. Their packages are imported only then."""

from __future__ import annotations

from dataclasses import replace

from kedi_lang.agents.state import UNSET, AgentState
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


def _with(question: Question, mode: ToolMode) -> Question:
    return replace(question, tool_modes=(*question.tool_modes, mode), requires=question.requires | {mode.name})
