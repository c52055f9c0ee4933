"""What a run is given from outside its source: defaults for model calls, scheduling and limits."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.agents.subagents import SubagentLimits
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.limits import DEFAULT_LOOP_ITERATIONS, DEFAULT_WORKERS

if TYPE_CHECKING:
    from kedi_lang.agents.history import ConversationState
    from kedi_lang.calls.budget import Budget

EmbedderChoice: TypeAlias = str | Callable[[list[str]], Any]

CASSETTE_MODES = ("auto", "replay", "refresh")
_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


class Scheduling(NamedTuple):
    is_parallel: bool
    workers: int
    is_explicit: bool
    """The user asked for parallel calls, so even those that can change things overlap."""


class CassetteChoice(NamedTuple):
    path: Path
    mode: str


@dataclass(frozen=True)
class Configuration:
    """`None` leaves a member to its environment variable, which is read at each use."""

    agent: AgentState = NO_DIRECTIVES
    env: Mapping[str, Any] = field(default_factory=dict)
    """Values that every program can read."""
    tools: Mapping[str, Any] = field(default_factory=dict)
    """Functions that `> use:` can name."""
    parallel: bool | None = None
    max_workers: int | None = None
    loop_iteration_limit: int = DEFAULT_LOOP_ITERATIONS
    budgets: tuple[Budget, ...] = ()
    cassette: Path | bool | None = None
    """`False` turns the cassette off, whatever `KEDI_CASSETTE` says."""
    cassette_mode: str | None = None
    conversation: ConversationState | None = None
    subagents: SubagentLimits = field(default_factory=SubagentLimits)
    embedder: EmbedderChoice | None = None
    """`None` is the embedded encoder."""

    @cached_property
    def provided(self) -> dict[str, Any]:
        return {**self.tools, **self.env}

    def scheduling(self) -> Scheduling:
        if self.parallel is not None:
            return Scheduling(self.parallel, self.max_workers or DEFAULT_WORKERS, self.parallel)
        wanted = _scheduling_from(os.environ.get("KEDI_PARALLEL", ""))
        return wanted._replace(workers=self.max_workers) if self.max_workers else wanted

    def cassette_choice(self) -> CassetteChoice | None:
        path = os.environ.get("KEDI_CASSETTE") if self.cassette is None else self.cassette
        if not path or path is True:
            return None
        mode = os.environ.get("KEDI_CASSETTE_MODE", "").strip().lower() or self.cassette_mode or "auto"
        if mode not in CASSETTE_MODES:
            raise ConfigurationError(f"KEDI_CASSETTE_MODE cannot be {mode!r}", hint="Use auto, replay or refresh.")
        return CassetteChoice(Path(path).expanduser().absolute(), mode)


@lru_cache(maxsize=1)
def _scheduling_from(setting: str) -> Scheduling:
    word = setting.strip().lower()
    if not word or word in _ON:
        return Scheduling(True, DEFAULT_WORKERS, is_explicit=bool(word))
    try:
        workers = 0 if word in _OFF else int(word)
    except ValueError:
        raise ConfigurationError(
            f"KEDI_PARALLEL cannot be {setting!r}", hint="Set it to on, off or a number of workers."
        ) from None
    return Scheduling(True, workers, is_explicit=True) if workers > 0 else Scheduling(False, DEFAULT_WORKERS, False)
