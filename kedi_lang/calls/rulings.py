"""Whether the hooks of today would have let a kept answer come about."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from kedi_lang.adapters.tool_turns import FAILED, keywords_in
from kedi_lang.calls.context import CallContext
from kedi_lang.model.call_errors import ToolFailure
from kedi_lang.model.events import Caution
from kedi_lang.model.question import Question
from kedi_lang.store.errors import CassetteMissError
from kedi_lang.store.shelf import Kept
from kedi_lang.system.loop import in_thread

if TYPE_CHECKING:
    from kedi_lang.model.call_hooks import CallHooks, Json

_ASKED_AGAIN = "Kept answers that came about under other hooks are asked again, and their tools run again."


async def is_overruled(kept: Kept, question: Question, context: CallContext) -> bool:
    """The hooks are asked anew, since their code does not show the values and files that they decide by."""
    rulings = kept.content.get("rulings")
    if question.hooks is None:
        stands = not any("edit" in one or "deny" in one for one in rulings or ())
    elif "tool_turns" in kept.content or question.backend.is_harness:
        stands = await in_thread(partial(_is_upheld, kept, question, question.hooks))
    else:
        stands = True
    if stands:
        return False
    if (cassette := context.cassette) is not None and cassette.mode == "replay":
        cause = "without hooks" if rulings is None else "under hooks that decided otherwise on its tool calls"
        raise CassetteMissError(
            f"{cassette.file.title} has this answer as made {cause}", hint="Run in auto mode to ask again."
        )
    context.channel.emit(Caution(_ASKED_AGAIN))
    return True


def _is_upheld(kept: Kept, question: Question, hooks: CallHooks) -> bool:
    rulings = kept.content["rulings"] if "rulings" in kept.content else _implied_rulings(kept, question, hooks)
    return hooks.uphold(rulings, has_subagents="subagents" in question.requires)


def _implied_rulings(kept: Kept, question: Question, hooks: CallHooks) -> list[Json] | None:
    """For an answer made without hooks. `None` unless its turns show every call that a hook would have seen."""
    if question.backend.is_harness or question.tool_modes:
        return None
    readers, rulings = {tool.name: tool.metadata.get("facts_of") for tool in question.tools}, []
    for call in (call for turn in kept.tool_turns for call in turn.tool_calls):
        if (facts_of := readers.get(call.name)) is None:
            return None
        try:
            rulings.append(hooks.ruling("pre_tool_use", facts_of(keywords_in(call.arguments))))
        except ToolFailure:
            # Arguments that did not fit reached no hook. Those that did may no longer pass a validator.
            if not any(turn.answers == call and turn.text.startswith(FAILED) for turn in kept.tool_turns):
                return None
    return rulings
