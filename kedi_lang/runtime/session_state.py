"""What running code needs of its session: the configuration, the way to models, and what earlier cells have set."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.state import AgentState
from kedi_lang.calls.budget import RunBudget
from kedi_lang.calls.samples import Samples
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.hooks import HookChange
from kedi_lang.model.source import Source
from kedi_lang.runtime.cell import Observer
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.context import Context
from kedi_lang.runtime.engine import Engine
from kedi_lang.store.passes import Passes
from kedi_lang.system.forks import forget_unfinished_imports, leave_to_parent


@dataclass(frozen=True, slots=True)
class GenerationOptions:
    """For `> auto:`."""

    model: str | None = None
    retries: int = 5
    uses_cache: bool = True


class SessionState:
    def __init__(
        self, directory: Path | None, configuration: Callable[[], Configuration], new_observer: Callable[[], Observer]
    ) -> None:
        self.directory, self.configuration, self.new_observer = directory, configuration, new_observer
        self.samples, self.passes = Samples(), Passes()
        """For what Python code does outside any cell."""
        self.generation = GenerationOptions()
        self.is_closed = False
        self._engine: Engine | None = None
        self._lock = threading.Lock()
        self.forget_directives()

    def forget_directives(self) -> None:
        self.context = Context()
        """Where each run starts."""
        self.carried_budget: RunBudget | None = None
        """The limits of the top-level `> budget:` directives, which each later run meets afresh."""
        self.conversation = ConversationState()
        self.hook_cells: dict[HookChange, Source] = {}
        """The notebook cell that each of the top level's hooks came from."""

    def keep_directives(self, agent: AgentState, budgets: tuple[RunBudget, ...]) -> None:
        """Carry a top-level directive over to later fragments."""
        self.context = Context(agent)
        for limits in budgets:
            # Editing a budget and running its cell again replaces the limit; piling up could never raise it.
            kept = asdict(self.carried_budget) if self.carried_budget else {}
            given = {name: limit for name, limit in asdict(limits).items() if limit is not None}
            self.carried_budget = RunBudget(**kept | given)

    @property
    def agent(self) -> AgentState:
        """What the top-level directives of the fragments so far have built."""
        return self.context.agent

    @property
    def engine(self) -> Engine:
        with self._lock:
            if self.is_closed:
                raise KediExecutionError(
                    "the session is closed", hint="Call models before closing it, or open another."
                )
            self._engine = self._engine or Engine()
            return self._engine

    def directory_of(self, source: Source) -> Path:
        """Where the imports of `source` start."""
        return source.path.parent if source.path else self.directory or Path()

    def go_on_in_child(self) -> None:
        """After a fork. The next call starts an engine of this process's own."""
        if self._engine is not None:
            leave_to_parent(self._engine)
            forget_unfinished_imports()
        self._engine, self._lock = None, threading.Lock()
        self.conversation.go_on_in_child()

    def close(self) -> None:
        self.conversation.free_artifacts()
        with self._lock:
            engine, self._engine, self.is_closed = self._engine, None, True
        if engine is not None:
            engine.close()
