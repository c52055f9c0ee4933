"""The model calls that Kedi makes for itself. They take the same path as a program's."""

from __future__ import annotations

import textwrap

from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.model.question import CallKind
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scheduling import start_call


def ask(outer: Run, place: Place, prompt: str, active: AgentState, chosen: AgentState = NO_DIRECTIVES) -> str:
    """With the backend and model of `active`, but not its instructions, tools or history. `chosen` goes on top."""
    run = Run(outer.session, outer)
    state = settle(outer.configured().agent, active.overlaid(outer.context.overrides), outer.context.lender)
    bare = AgentState(
        state.backend,
        state.model,
        instructions=None,
        skills=None,
        history=False,
        fallback=state.fallback,
        request_retries=state.request_retries,
    )
    run.context = run.context._replace(agent=bare.overlaid(chosen), overrides=NO_DIRECTIVES)
    return run.perform(lambda: start_call(run, place, CallKind.RAW, [prompt], None).wait().text)


def code_in(reply: str) -> str:
    """The first fenced block of `reply`, or all of it."""
    before, fence, rest = reply.partition("```")
    return textwrap.dedent(rest.partition("\n")[2].partition("```")[0] if fence else before).strip("\n")
