"""Whether the hooks of today would have let a kept answer come about."""

from __future__ import annotations

from functools import partial

from kedi_lang.calls.context import CallContext
from kedi_lang.model.events import Caution
from kedi_lang.model.question import Question
from kedi_lang.store.errors import CassetteMissError
from kedi_lang.store.shelf import Kept
from kedi_lang.system.loop import in_thread

_ASKED_AGAIN = "Kept answers that came about under other hooks are asked again, and their tools run again."


async def is_overruled(kept: Kept, question: Question, context: CallContext) -> bool:
    """The hooks are asked anew, since their code does not show the values and files that they decide by."""
    rulings = kept.content.get("rulings")
    if question.hooks is None:
        stands = not any("edit" in one or "deny" in one for one in rulings or ())
    elif "tool_turns" in kept.content or question.backend.is_harness:
        stands = await in_thread(
            partial(question.hooks.uphold, rulings, has_subagents="subagents" in question.requires)
        )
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
