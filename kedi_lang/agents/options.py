"""Checks the values that go into an agent state, whether a directive or a Python keyword gave them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kedi_lang.agents.approvals import ApprovalPolicy
from kedi_lang.agents.skills import SkillsSettings
from kedi_lang.agents.state import UNSET, AgentState, Unset
from kedi_lang.calls.admission import checked_retries
from kedi_lang.model.backends import CAPABILITY_NAMES, EFFORT_LEVELS, RETRIES_SETTING, SETTING_NAMES
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.hooks import changes_of
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.size_limits import SizeLimits
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.model.threshold import with_checked_threshold


def agent_layer(
    *,
    model: object = UNSET,
    system: object = UNSET,
    effort: object = UNSET,
    settings: Mapping[str, Any] | None = None,
    requires: Iterable[str] | None = None,
    mcp_servers: Iterable[McpServerSpec] | None = None,
    approval: object = UNSET,
    skills: object = UNSET,
    fallback: object = UNSET,
    request_retries: object = UNSET,
    hooks: object = None,
    artifacts: object = UNSET,
) -> AgentState:
    settings = with_checked_threshold(settings or {})
    as_setting = settings.pop(RETRIES_SETTING, UNSET)
    retries = as_setting if request_retries is UNSET else request_retries
    tool_reason = _tool_reason(settings.pop("tool_reason", UNSET))
    SizeLimits.of(settings)
    if effort not in (UNSET, None, *EFFORT_LEVELS):
        raise ConfigurationError(f"there is no effort level {effort!r}", hint=f"Use {', '.join(EFFORT_LEVELS)}.")
    if isinstance(model, str) and not (model := model.strip()):
        raise ConfigurationError("the model is empty", hint="Name one, as in openai:gpt-4o-mini.")
    return AgentState(
        model=_text("the model", model),
        instructions=_text("the instructions", system),
        effort=_text("the effort", effort),
        mcp_servers=tuple(map(_server, mcp_servers or ())),
        approval=approval if approval is UNSET or approval is None else ApprovalPolicy.of(approval),
        skills=_skills(skills),
        artifacts={} if artifacts is UNSET else _artifact_keys(artifacts),
        settings={_known("setting", name, SETTING_NAMES): value for name, value in settings.items()},
        requires=frozenset(
            _known("capability", name, CAPABILITY_NAMES)
            for name in ([requires] if isinstance(requires, str) else requires or ())
        ),
        fallback=UNSET if fallback is UNSET else [] if fallback is None else backup_models(fallback),
        request_retries=UNSET if retries is UNSET else checked_retries(retries),
        hooks=() if hooks is None else changes_of(hooks),
        tool_reason=tool_reason,
    )


def backup_models(given: object) -> list[str]:
    models: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    for model in models:
        if not (isinstance(model, str) and model.strip()):
            hint = "Give a model's id, or a list of them. An empty list turns fallback off."
            raise ConfigurationError(f"a fallback model cannot be {model!r}", hint=hint)
    return [model.strip() for model in models]


def _tool_reason(given: object) -> bool | Unset:
    if given is UNSET or isinstance(given, bool):
        return given
    if given not in ("enabled", "disabled"):
        raise ConfigurationError(f"tool_reason cannot be {given!r}", hint="Use enabled, disabled or a bool.")
    return given == "enabled"


def _artifact_keys(given: object) -> dict[str, Any]:
    from kedi_lang.model.artifact_policy import checked_keys

    return checked_keys(given)


def _server(server: object) -> McpServerSpec:
    if not isinstance(server, McpServerSpec):
        raise ConfigurationError(f"an MCP server cannot be {server!r}", hint="Give a kedi.McpServerSpec.")
    return server.normalized()


def _skills(skills: object) -> SkillsSettings | Unset | None:
    if skills is UNSET or skills is None:
        return skills
    settings = SkillsSettings(enabled=skills) if isinstance(skills, bool) else skills
    if not isinstance(settings, SkillsSettings):
        raise ConfigurationError(f"skills cannot be {skills!r}", hint="Give True, False or kedi.SkillsSettings(...).")
    return settings if settings.enabled else None


def _text(subject: str, value: object) -> str | Unset | None:
    if value is UNSET or value is None or isinstance(value, str):
        return value
    raise ConfigurationError(f"{subject} must be a str or None, not {value!r}", hint="Give it as text.")


def _known(noun: str, name: object, names: frozenset[str]) -> str:
    if not isinstance(name, str) or name not in names:
        hint = did_you_mean(str(name), names) or f"Choose from {', '.join(sorted(names))}."
        raise ConfigurationError(f"there is no {noun} named {name!r}", hint=hint)
    return name
