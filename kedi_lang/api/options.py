"""The keywords of `configure`, `context`, `interactive`, `query` and `bind`, checked and made into one layer."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from kedi_lang.agents.approvals import ApprovalHandler, ApprovalPolicy
from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.options import agent_layer
from kedi_lang.agents.selection import check_backend_name, environment_backend
from kedi_lang.agents.skills import SkillsSettings
from kedi_lang.agents.state import AgentState
from kedi_lang.agents.subagents import SubagentUsageLimits, state_path
from kedi_lang.agents.tools import tool_name
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.model.backends import BACKENDS, FRAMEWORK, HARNESS, BackendKind
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.question import Backend
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.runtime.configuration import CASSETTE_MODES, Configuration, EmbedderChoice
from kedi_lang.runtime.types.checks import describe

if TYPE_CHECKING:
    from kedi_lang.model.artifact_policy import ArtifactPolicy

_AGENT_KEYWORDS = (
    "model",
    "fallback",
    "request_retries",
    "system",
    "effort",
    "settings",
    "requires",
    "mcp_servers",
    "approval",
    "skills",
    "hooks",
    "artifacts",
)
_UPSTREAM_ONLY = (
    "executor",
    "engine",
    "codex_responses_model",
)
_SHAPES: dict[str, tuple[Any, str]] = {
    "settings": (Mapping, "a dict"),
    "env": (Mapping, "a dict"),
    "tools": (Iterable, "a list of functions"),
    "mcp_servers": (Iterable, "a list of kedi.McpServerSpec"),
    "requires": (Iterable, "a list of capability names"),
    "cassette": (str | os.PathLike, "a path, or None"),
    "subagent_usage_limits": (SubagentUsageLimits, "kedi.SubagentUsageLimits(...)"),
    "retries": (int, "a whole number"),
    "tool_retries": (int, "a whole number"),
    "model_settings": (Mapping, "a dict"),
}


class AgentOptions(TypedDict, total=False):
    adapter: Any
    agent: Any
    model: str | None
    fallback: str | list[str] | tuple[str, ...] | None
    request_retries: int | None
    system: str | None
    effort: str | None
    settings: Mapping[str, Any]
    env: Mapping[str, Any]
    tools: Iterable[Callable[..., Any]]
    mcp_servers: Iterable[McpServerSpec]
    approval: Literal["allow", "deny"] | ApprovalPolicy | ApprovalHandler | None
    skills: bool | SkillsSettings | None
    artifacts: bool | Mapping[str, Any] | ArtifactPolicy | None
    conversation: ConversationState | None
    hooks: Mapping[str, Callable[[Any], Any] | Sequence[Callable[[Any], Any]]] | None


class FunctionOptions(AgentOptions, total=False):
    requires: Iterable[str]


class SubagentOptions(TypedDict, total=False):
    subagent_max_depth: int
    subagent_max_concurrency: int
    subagent_timeout_seconds: float | None
    subagent_usage_limits: SubagentUsageLimits
    subagent_state_path: str | os.PathLike[str] | None


class RunOptions(AgentOptions, SubagentOptions, total=False):
    parallel: bool
    max_workers: int
    loop_iteration_limit: int
    budget: RunBudget | None
    cassette: str | os.PathLike[str] | None
    cassette_mode: Literal["auto", "replay", "refresh"]
    embedder: EmbedderChoice | None
    # These go to the adapter's constructor.
    retries: int
    defer_model_check: bool
    model_settings: Mapping[str, Any]
    tool_retries: int
    command: str | Iterable[str]
    request_timeout: float
    connection: Any


_CONSTRUCTOR_KEYWORDS = {
    "pydantic": {"retries", "defer_model_check"},
    "langchain": {"model_settings", "tool_retries"},
    "acp": {"command", "request_timeout"},
    "a2a": {"connection"},
}


@dataclass(frozen=True, slots=True)
class Layer:
    agent: AgentState
    env: Mapping[str, Any]
    tools: Mapping[str, Any]
    budget: Budget | None = None
    replaced: Mapping[str, Any] = field(default_factory=dict)
    """Members of `Configuration` that the layer replaces whole."""
    subagents: Mapping[str, Any] = field(default_factory=dict)

    def over(self, base: Configuration) -> Configuration:
        return replace(
            base,
            agent=base.agent.overlaid(self.agent),
            env={**base.env, **self.env},
            tools={**base.tools, **self.tools},
            budgets=(*base.budgets, self.budget) if self.budget else base.budgets,
            subagents=replace(base.subagents, **self.subagents),
            **self.replaced,
        )


def layer_of(options: Mapping[str, Any], allowed: Collection[str] = RunOptions.__annotations__) -> Layer:
    for name in sorted(options.keys() - set(allowed)):
        if name in _UPSTREAM_ONLY:
            raise ConfigurationError(f"{name}= is an upstream feature that is not supported", hint="Leave it out.")
        hint = did_you_mean(name, allowed) or f"The options here are {', '.join(allowed)}."
        raise ConfigurationError(f"there is no option named {name}", hint=hint)
    for name, (kind, wanted) in _SHAPES.items():
        if (given := options.get(name)) is not None and given is not False and not isinstance(given, kind):
            raise ConfigurationError(f"{name} cannot be {describe(given)}", hint=f"Give {wanted}.")
    agent = agent_layer(**{name: options[name] for name in _AGENT_KEYWORDS if name in options})
    if (backend := _backend(options)) is not None:
        agent = replace(agent, backend=backend)
    if not isinstance(limits := options.get("budget"), RunBudget | None):
        raise ConfigurationError(f"budget cannot be {limits!r}", hint="Give kedi.RunBudget(request_limit=...).")
    subagents = {
        name.removeprefix("subagent_"): options[name] for name in SubagentOptions.__annotations__ if name in options
    }
    if "state_path" in subagents:
        subagents["state_path"] = state_path(subagents["state_path"])
    budget, tools = Budget(limits) if limits else None, _by_name(options.get("tools") or ())
    layer = Layer(agent, dict(options.get("env") or {}), tools, budget, _replaced(options), subagents)
    layer.over(Configuration())
    return layer


def _by_name(tools: Iterable[Any]) -> dict[str, Any]:
    named = {}
    for function in tools:
        if not callable(function) or not (name := tool_name(function)):
            raise ConfigurationError(f"{function!r} cannot be a tool", hint="Give a function that has a name.")
        named[name] = function
    return named


def _backend(options: Mapping[str, Any]) -> Backend | None:
    adapter, agent = options.get("adapter"), options.get("agent")
    keywords = {name: options[name] for names in _CONSTRUCTOR_KEYWORDS.values() for name in names if name in options}
    if adapter is not None and agent is not None:
        raise ConfigurationError("adapter and agent cannot both be given", hint="A call has one backend: drop one.")
    if adapter is None and agent is None and not keywords:
        return None
    if agent is not None:
        backend = _chosen(agent, HARNESS, other_keyword="adapter")
    else:
        backend = environment_backend() if adapter is None else _chosen(adapter, FRAMEWORK, other_keyword="agent")
    taken = _CONSTRUCTOR_KEYWORDS.get(backend.name, ()) if backend.instance is None else ()
    for name in sorted(keywords.keys() - set(taken)):
        raise ConfigurationError(f"this {backend.name} backend does not take {name}", hint="Leave it out.")
    return replace(backend, connection=keywords)


def _chosen(given: Any, kind: BackendKind, *, other_keyword: str) -> Backend:
    if isinstance(given, str):
        check_backend_name(given, kind, other_way=f"{other_keyword}={given!r}.")
        return Backend(given)
    its_kind, name = getattr(given, "kind", None), getattr(given, "shortname", None)
    if its_kind not in (FRAMEWORK, HARNESS) or not (isinstance(name, str) and name):
        hint = f'An adapter object has kind = "{kind}" and a shortname.'
        raise ConfigurationError(f"this {type(given).__name__} has no valid kind and shortname", hint=hint)
    if its_kind != kind or (name in BACKENDS and BACKENDS[name].kind != kind):
        raise ConfigurationError(f"{name} is not an {kind}", hint=f"Pass it as {other_keyword}=.")
    return Backend(name, instance=given)


def _replaced(options: Mapping[str, Any]) -> dict[str, Any]:
    names = ("parallel", "max_workers", "loop_iteration_limit", "cassette_mode")
    replaced = {name: options[name] for name in names if options.get(name) is not None}
    for name in ("max_workers", "loop_iteration_limit"):
        if name in replaced and (type(replaced[name]) is not int or replaced[name] < 1):
            raise ConfigurationError(f"{name} cannot be {replaced[name]!r}", hint="Give a positive whole number.")
    if not isinstance(replaced.get("parallel", True), bool):
        raise ConfigurationError(f"parallel cannot be {replaced['parallel']!r}", hint="Give True or False.")
    if (mode := replaced.get("cassette_mode", "auto")) not in CASSETTE_MODES:
        raise ConfigurationError(f"cassette_mode cannot be {mode!r}", hint="Use auto, replay or refresh.")
    if "cassette" in options:
        # Made absolute now, so that a later change of directory does not start another file.
        replaced["cassette"] = Path(options["cassette"]).expanduser().absolute() if options["cassette"] else False
        replaced.setdefault("cassette_mode", None)
    if "embedder" in options:
        replaced["embedder"] = _embedder(options["embedder"])
    if "conversation" in options:
        if not isinstance(options["conversation"], ConversationState | None):
            raise ConfigurationError(
                "conversation must be a ConversationState or None", hint="Get one from kedi.session()."
            )
        replaced["conversation"] = options["conversation"]
    return replaced


def _embedder(given: Any) -> EmbedderChoice | None:
    given = os.fspath(given) if isinstance(given, os.PathLike) else given
    if given is None or (isinstance(given, str) and given.strip()):
        return given and given.strip()
    if callable(given) and not inspect.iscoroutinefunction(given):
        return given  # type: ignore[no-any-return]
    hint = "Give owner/repo on the hub, provider:name, or a plain function from a list of texts to their vectors."
    raise ConfigurationError(f"embedder cannot be {describe(given)}", hint=hint)
