"""An exported profile, ready to answer tasks."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING

from kedi_lang.adapters.pool import adapter_class
from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import Profile
from kedi_lang.api.sessions import open_session
from kedi_lang.api.terminal import TerminalObserver
from kedi_lang.calls.admission import facts_of
from kedi_lang.calls.budget import Budget
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.events import Event, TextArrived, Waiting
from kedi_lang.model.question import Answer, Backend, CallKind
from kedi_lang.model.source import Source, Span
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.cell import Observer
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.modules import read_exports
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scheduling import start_call
from kedi_lang.syntax.parser import parse_or_raise
from kedi_lang.system.loop import in_thread

if TYPE_CHECKING:
    from kedi_lang.model.schema import OutputSchema

_SHOW: ContextVar[Callable[[str], None] | None] = ContextVar("kedi_served_text", default=None)


class ServedProfile:
    def __init__(self, source: Source, entry: str, model: str | None = None) -> None:
        """Runs the program once, and fails if its profile `entry` cannot be served."""
        self._session = open_session(new_observer=_new_observer)
        self._place = Place(Source(entry, "<a2a task>"), Span(1, 0, 1, len(entry)), FrameKind.TEMPLATE, None)
        try:
            profile = self._exported(source, entry)
            self.name, self.description = entry, profile.description or f"The Kedi profile {entry}."
            effect = profile.evaluate()
            state = replace(effect.state, model=model) if model else effect.state
            settled = settle(self._session.configuration().agent, state)
            backend = settled.backend or Backend()
            _check(entry, backend, settled.model or None)
        except BaseException:
            self.close()
            raise
        able = facts_of(backend).capabilities
        self.gives_json = "structured_output" in able
        self._state = replace(state, history="stateful_history" in able and state.history is not False)
        self._budgets = effect.budgets

    async def answer(
        self,
        text: str,
        schema: OutputSchema | None,
        conversation: ConversationState,
        show: Callable[[str], None] | None = None,
    ) -> Answer:
        """One run, with budgets of its own. `show` gets the reply in pieces, on another thread."""
        run = Run(self._session)
        budgets = tuple(map(Budget, self._budgets))
        run.context = run.context._replace(agent=self._state, conversation=conversation, budgets=budgets)
        kind = CallKind.RAW if schema is None else CallKind.QUESTION

        def call() -> Answer:
            _SHOW.set(show)
            run.count_afresh()
            return run.perform(lambda: start_call(run, self._place, kind, [text], schema).wait())

        try:
            return await in_thread(call)
        finally:
            run.tasks.cancel()

    def close(self) -> None:
        self._session.close()

    def _exported(self, source: Source, entry: str) -> Profile:
        program, top = parse_or_raise(source), self._session.new_module(source)
        self._session.run_program(program, top)
        exports = read_exports(program, top)
        profiles = {name: bound.value for name, bound in exports.items() if type(bound.value) is Profile}
        if entry not in profiles:
            hint = f"Choose from {', '.join(profiles)}." if profiles else "List the profile below > export:."
            raise ConfigurationError(f"{source.name} exports no profile named {entry}", hint=hint)
        return profiles[entry]


def _check(entry: str, backend: Backend, model: str | None) -> None:
    if backend.name == "a2a":
        raise ConfigurationError(f"{entry} is itself an a2a agent", hint="Have callers reach that agent directly.")
    if model is None and not backend.is_harness:
        raise ConfigurationError(f"{entry} has no model", hint="Give the profile a > model: line, or pass --model.")
    if model is not None and "model_override" not in facts_of(backend).capabilities:
        raise ConfigurationError(f"the {backend.name} backend takes no model", hint="Leave the model out.")
    if backend.instance is None:
        # A missing package should stop the server, not each task.
        adapter_class(backend.name)


def _new_observer() -> Observer:
    return TerminalObserver() if (show := _SHOW.get()) is None else _Relay(show)


class _Relay(TerminalObserver):
    """Passes text on a few times a second, since each piece costs a copy of the stored task."""

    streaming = True

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self._pieces: list[str] = []

    def notify(self, event: Event) -> None:
        if isinstance(event, TextArrived):
            self._pieces.append(event.text)
        elif isinstance(event, Waiting) and self._pieces:
            self._show("".join(self._pieces))
            self._pieces.clear()
        super().notify(event)
