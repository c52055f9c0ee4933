"""What each backend can do and which settings it takes. Static data, so that checking it imports no SDK."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kedi_lang.model.size_limits import SIZE_SETTINGS

BackendKind = Literal["agent-framework", "agent-harness"]
FRAMEWORK: BackendKind = "agent-framework"
HARNESS: BackendKind = "agent-harness"

PROMPT_EVENT = "user_prompt_submit"
HOOK_EVENTS = (PROMPT_EVENT, "pre_tool_use", "post_tool_use", "post_tool_use_failure", "post_tool_result_failure")

EFFORT_LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True, slots=True)
class BackendFacts:
    kind: BackendKind
    capabilities: frozenset[str]
    settings: frozenset[str]
    refused_types: frozenset[str] = frozenset()
    """The built-in types whose schemas it cannot have an answer decoded under."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OVERRIDES = _names("structured_output profile_override model_override effort settings hooks stream_events")
_TOOLS = _names("tool_registration tool_hooks subagents")
_HISTORY = _names("stateful_history history_replay")
_BUDGETS = _names("request_budget tool_attempt_budget")
_APPROVALS = _names("native_approvals native_approval_handler")
_TOOL_MODES = _names("codemode artifacts")
_FULL_FRAMEWORK = (
    _OVERRIDES
    | _TOOLS
    | _TOOL_MODES
    | _HISTORY
    | _BUDGETS
    | _APPROVALS
    | _names("mcp background_subagents fallback capabilities deferred_tools history_processing native_compaction")
)
_CODING_HARNESS = _OVERRIDES | _TOOLS | _TOOL_MODES | _names("native_approvals background_subagents stateful_history")

_PYDANTIC_SETTINGS = _names(
    "max_tokens temperature top_p timeout parallel_tool_calls tool_choice seed presence_penalty frequency_penalty "
    "logit_bias stop_sequences extra_headers thinking service_tier extra_body"
)

BACKENDS: dict[str, BackendFacts] = {
    "pydantic": BackendFacts(FRAMEWORK, _FULL_FRAMEWORK, _PYDANTIC_SETTINGS),
    "direct": BackendFacts(FRAMEWORK, _OVERRIDES | _HISTORY | {"request_budget", "fallback"}, _PYDANTIC_SETTINGS),
    "langchain": BackendFacts(
        FRAMEWORK,
        _FULL_FRAMEWORK,
        _names(
            "temperature max_tokens top_p seed stop timeout max_retries presence_penalty frequency_penalty tool_choice "
            "parallel_tool_calls callbacks metadata tags streaming base_url api_key extra_body reasoning "
            "reasoning_effort"
        ),
    ),
    "dspy": BackendFacts(
        FRAMEWORK,
        _OVERRIDES | _TOOLS | _BUDGETS | {"mcp", "fallback", "artifacts"},
        _names(
            "model_type temperature max_tokens cache callbacks num_retries provider finetuning_model launch_kwargs "
            "train_kwargs use_developer_role reasoning_effort"
        ),
    ),
    "claude": BackendFacts(
        HARNESS,
        _CODING_HARNESS | _names("mcp native_approval_handler"),
        _names("cwd env tools allowed_tools disallowed_tools permission_mode fallback_model max_turns max_budget_usd"),
    ),
    "codex": BackendFacts(
        HARNESS,
        _CODING_HARNESS,
        _names("cwd sandbox approval_policy config model_provider personality service_tier summary timeout"),
        _names("HttpUrl FileUrl Regex bytes dict Mapping"),
    ),
    "acp": BackendFacts(HARNESS, _names("profile_override settings hooks stream_events"), _names("cwd env timeout")),
    # Structured output also depends on the peer, which the adapter asks before it sends a task.
    "a2a": BackendFacts(
        HARNESS,
        _names("structured_output profile_override subagents background_subagents stateful_history hooks"),
        frozenset(),
    ),
}

RETRIES_SETTING = "request_retries"
"""Kedi acts on it itself, so it reaches no backend."""
THRESHOLD_SETTING = "decision_boolean_threshold"
THRESHOLD_SETTINGS = ("typesafe_threshold", THRESHOLD_SETTING)
"""Its older name, and the one under which it is kept."""
SETTING_NAMES = frozenset({RETRIES_SETTING, *THRESHOLD_SETTINGS, "tool_reason", *SIZE_SETTINGS}).union(
    *(facts.settings for facts in BACKENDS.values())
)

# Upstream programs may require these, so they are valid names that no backend meets.
_UNMET = _names("native_artifacts")
CAPABILITY_NAMES = _UNMET.union(*(facts.capabilities for facts in BACKENDS.values()))


def backend_names(kind: BackendKind) -> tuple[str, ...]:
    return tuple(name for name, facts in BACKENDS.items() if facts.kind == kind)
