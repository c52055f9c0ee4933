"""The keywords that `configure`, `context` and `interactive` share, checked and turned into one layer."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypedDict

from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.options import agent_layer
from kedi_lang.agents.selection import check_backend_name
from kedi_lang.agents.state import AgentState
from kedi_lang.backends import FRAMEWORK, HARNESS
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.calls.request import Backend
from kedi_lang.errors import ConfigurationError
from kedi_lang.runtime.configuration import CASSETTE_MODES, Configuration
from kedi_lang.suggest import did_you_mean


class AgentOptions(TypedDict, total=False):
    adapter: Any
    agent: Any
    model: str | None
    system: str | None
    effort: str | None
    settings: Mapping[str, Any]
    env: Mapping[str, Any]
    conversation: ConversationState | None


class RunOptions(AgentOptions, total=False):
    parallel: bool
    max_workers: int
    loop_iteration_limit: int
    budget: RunBudget | None
    cassette: str | os.PathLike[str] | None
    cassette_mode: Literal["auto", "replay", "refresh"]


@dataclass(frozen=True, slots=True)
class Layer:
    agent: AgentState
    env: Mapping[str, Any]
    budget: Budget | None
    replaced: Mapping[str, Any]
    """Members of `Configuration` that the layer replaces whole."""

    def over(self, base: Configuration) -> Configuration:
        budgets = (*base.budgets, self.budget) if self.budget else base.budgets
        agent, env = base.agent.overlaid(self.agent), {**base.env, **self.env}
        return replace(base, agent=agent, env=env, budgets=budgets, **self.replaced)


def layer_of(options: Mapping[str, Any]) -> Layer:
    for name in options.keys() - RunOptions.__annotations__.keys():
        hint = did_you_mean(name, RunOptions.__annotations__) or "See the options in the Python API manual."
        raise ConfigurationError(f"there is no option named {name}", hint=hint)
    agent = agent_layer(
        **{name: options[name] for name in ("model", "system", "effort", "settings") if name in options}
    )
    if (backend := _backend(options)) is not None:
        agent = replace(agent, backend=backend)
    limits = options.get("budget")
    if not isinstance(limits, RunBudget | None):
        raise ConfigurationError(f"budget cannot be {limits!r}", hint="Give kedi.RunBudget(request_limit=...).")
    return Layer(agent, dict(options.get("env") or {}), limits and Budget(limits), _replaced(options))


def _backend(options: Mapping[str, Any]) -> Backend | None:
    adapter, agent = options.get("adapter"), options.get("agent")
    if adapter is not None and agent is not None:
        raise ConfigurationError("adapter and agent cannot both be given", hint="A call has one backend: drop one.")
    if adapter is not None:
        check_backend_name(adapter, FRAMEWORK, other_way=f"agent={adapter!r}.")
    if agent is not None:
        check_backend_name(agent, HARNESS, other_way=f"adapter={agent!r}.")
    return Backend(name) if (name := adapter or agent) else None


def _replaced(options: Mapping[str, Any]) -> dict[str, Any]:
    names = ("parallel", "max_workers", "loop_iteration_limit", "cassette_mode")
    replaced = {name: options[name] for name in names if options.get(name) is not None}
    for name in ("max_workers", "loop_iteration_limit"):
        if name in replaced and (type(replaced[name]) is not int or replaced[name] < 1):
            raise ConfigurationError(f"{name} cannot be {replaced[name]!r}", hint="Give a positive whole number.")
    if not isinstance(replaced.get("parallel", True), bool):
        raise ConfigurationError(f"parallel cannot be {replaced['parallel']!r}", hint="Give True or False.")
    if replaced.get("cassette_mode", "auto") not in CASSETTE_MODES:
        raise ConfigurationError(
            f"cassette_mode cannot be {replaced['cassette_mode']!r}", hint="Use auto, replay or refresh."
        )
    if "cassette" in options:
        # Made absolute now, so that a later change of directory does not start another file.
        replaced["cassette"] = Path(options["cassette"]).expanduser().absolute() if options["cassette"] else False
        replaced.setdefault("cassette_mode", None)
    if "conversation" in options:
        replaced["conversation"] = options["conversation"]
    return replaced
