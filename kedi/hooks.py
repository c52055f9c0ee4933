"""The events that hooks are given, and the decisions that they may return."""

from kedi_lang.model.call_errors import HookExecutionError, PromptDenied
from kedi_lang.model.hook_events import (
    FinishedToolCall,
    HookEvent,
    PostToolResultFailureEvent,
    PostToolUseEvent,
    PostToolUseFailureEvent,
    PreToolUseDecision,
    PreToolUseEvent,
    ToolEvent,
    UserPromptSubmitDecision,
    UserPromptSubmitEvent,
)

__all__ = [
    "FinishedToolCall",
    "HookEvent",
    "HookExecutionError",
    "PostToolResultFailureEvent",
    "PostToolUseEvent",
    "PostToolUseFailureEvent",
    "PreToolUseDecision",
    "PreToolUseEvent",
    "PromptDenied",
    "ToolEvent",
    "UserPromptSubmitDecision",
    "UserPromptSubmitEvent",
]
