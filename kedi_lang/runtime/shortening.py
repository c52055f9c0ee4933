"""Gives a call its history editor, and runs the user's processor as part of the caller's run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from kedi_lang.agents.history import ConversationState
from kedi_lang.calls.samples import Samples
from kedi_lang.calls.shortening.editor import HistoryEditor
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.shortening import HistoryProcessingError, Shortening, check_threshold_is_unset
from kedi_lang.model.user_functions import finished
from kedi_lang.runtime.run import Run

if TYPE_CHECKING:
    from kedi_lang.runtime.context import Context

_processing: ContextVar[tuple[object, ...]] = ContextVar("kedi_processing", default=())
"""The adapters, or `None`, whose calls have a processor running further up."""


def editor_for(adapter: object, directed: Mapping[str, Any], run: Run | None) -> HistoryEditor | None:
    """`directed` is what `> history:` blocks have set, and `adapter` the caller's own, if any."""
    own: Mapping[str, Any] = getattr(adapter, "shortening", {})
    shortening = Shortening(**{**own, **directed})
    if shortening.processor is None and shortening.processor_condition is not None:
        raise ConfigurationError("processor_condition has no processor", hint="Add a line processor: `NAME` above it.")
    if shortening.compaction_mode != "native":
        check_threshold_is_unset(shortening.compaction_threshold)
    if outer := _processing.get():
        if own and adapter in outer:
            hint = "Give the processor's own calls an adapter that has no history_processor."
            raise HistoryProcessingError("a history processor called the adapter that it serves", hint=hint)
        # A procedure keeps the directives above it, which in a cell that is run again include its own processor.
        shortening = shortening._replace(processor=None, processor_condition=None)
    if shortening == Shortening():
        return None
    if run is None:
        return HistoryEditor(shortening, partial(_as_processor, (*outer, adapter)))
    # The caller moves on while the call is out. Its later captures wait for this call, which waits for the processor.
    horizons = (*run.context.horizons, (run.tasks, run.tasks.calls_reached))
    context = run.context._replace(cell=run.cell, samples=run.samples, horizons=horizons, wishes=None, batch=None)
    return HistoryEditor(shortening, partial(_within, run, context, (*outer, adapter)))


def _within(caller: Run, context: Context, adapters: tuple[object, ...], work: Callable[[], Any]) -> Any:
    samples = context.samples or caller.samples
    run = Run(caller.session, caller)
    # Its own calls are numbered apart, and must not queue in the conversation that waits for them.
    apart = Samples(f"{samples.row}/history", samples.allotment, samples.is_afresh)
    run.context = context._replace(samples=apart, conversation=ConversationState())
    return run.perform(_as_processor, adapters, work)


def _as_processor(adapters: tuple[object, ...], work: Callable[[], Any]) -> Any:
    token = _processing.set(adapters)
    try:
        return finished(work())
    finally:
        _processing.reset(token)
