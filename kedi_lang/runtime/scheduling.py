"""Makes a question of what is in force, and starts it on the background loop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from kedi_lang.adapters.base import Channel
from kedi_lang.agents.state import UNSET, Unset
from kedi_lang.calls.context import CallContext, no_mcp_tools
from kedi_lang.model.backends import THRESHOLD_SETTING
from kedi_lang.model.question import USUAL_RECOVERY, Backend, CallKind, Question, Recovery
from kedi_lang.model.watching import watchers
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.hosting import CallHost, needs_host
from kedi_lang.runtime.references import Mention, without_mentions
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.started_call import PendingCapture, PromptPart, RehearsedCall, StartedCall
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.runtime.tool_modes import with_artifacts, with_code_mode

if TYPE_CHECKING:
    from kedi_lang.model.schema import OutputSchema
    from kedi_lang.runtime.call_sites import CallSite

_IN_A_JOB = Recovery(waits_out_outages=True)


def start_call(
    run: Run,
    place: Place,
    kind: CallKind,
    parts: list[PromptPart],
    output: OutputSchema | None,
    substituted: tuple[int, ...] = (),
    site: CallSite | None = None,
) -> StartedCall:
    if run.tasks.stopped is not None:
        raise run.tasks.stopped
    context, cell, configuration, state = run.context, run.cell, run.configured(), run.settled_agent()
    scheduling, choice = configuration.scheduling(), configuration.cassette_choice()
    parts, attachments = without_mentions(parts) if Mention in map(type, parts) else (parts, ())
    sketch: list[Any] = [None if type(part) is PendingCapture else part for part in parts]
    question = Question(
        kind,
        # Parts that quote a pending capture are filled in later, as is the history.
        () if None in sketch else tuple(sketch),
        output,
        state.backend or Backend(),
        state.model or None,
        state.effort or None,
        state.instructions or None,
        state.settings,
        state.requires,
        recovery=_recovery(state.request_retries, state.fallback, context.row is not None),
        substituted=substituted,
        attachments=attachments,
    )
    if (wishes := context.wishes) is not None and wishes.stand_in is not None:
        return RehearsedCall(wishes.stand_in, question, parts)
    editor = None
    if state.shortening or getattr(question.backend.instance, "shortening", None):
        from kedi_lang.runtime.shortening import editor_for

        editor = editor_for(question.backend.instance, state.shortening, run)
    host = CallHost(run, place, state, start_call) if needs_host(state, question) else None
    conversation = context.conversation or configuration.conversation or run.session.conversation
    if host is not None:
        question = with_artifacts(with_code_mode(host.equip(question), state), state, host, conversation)
    question = question if wishes is None else wishes.applied_to(question)
    evidence = None
    if site is not None and output is not None and (THRESHOLD_SETTING in state.settings or site.is_watched()):
        from kedi_lang.runtime.evidence import Evidence

        question = (evidence := Evidence(site)).wanted_of(question)
    if context.batch is not None:
        # Here, so that a call which waits for another's capture is refused before that one is paid for.
        context.batch.admit(question)
    keeps_history = state.history if isinstance(state.history, bool) else configuration.conversation is not None

    call, engine = StartedCall(run, place, question, parts, host), run.session.engine
    if question.hooks is not None:
        call.record.given_id = question.hooks.run_id
        # An edit may make it equal to any other.
        sketch = [None] if question.hooks.sees_prompts else sketch
    if watchers:
        call.record.profile, call.record.is_subagent = state.profile or None, run.attempt is not None
    if evidence is not None:
        call.evidence, evidence.record = evidence, call.record
    if wishes is not None and wishes.rating is not None:
        wishes.rating.calls.append(call.record)
    for_handlers = CallContext(
        Channel(call.record, cell.emit, cell.observer.streaming and context.row is None and wishes is None),
        engine.adapters.adapter_for,
        run.throttle_for(scheduling.workers),
        host.mcp_tools if host else no_mcp_tools,
        configuration.budgets + context.budgets,
        choice and engine.cassette(choice),
        context.store,
        run.samples.reserve(sketch) if choice or context.store else None,
        batch=context.batch,
        editor=editor,
        attempt=run.attempt,
        reports=host.reports if host else None,
    )
    call.begin(engine, for_handlers, conversation if keeps_history else None)
    if isinstance(run.tasks.stopped, RunCancelled):
        # Another thread cancelled the run before this call was on its list.
        call.cancel(run.tasks.stopped)
    call.is_awaited = not scheduling.is_parallel or (question.changes_things and not scheduling.is_explicit)
    cell.serve()
    return call


def _recovery(retries: int | Unset | None, backups: Iterable[str] | Unset | None, is_in_a_job: bool) -> Recovery:
    if retries is UNSET and backups is UNSET:
        return _IN_A_JOB if is_in_a_job else USUAL_RECOVERY
    return Recovery(None if retries is UNSET else retries, tuple(backups or ()), waits_out_outages=is_in_a_job)
