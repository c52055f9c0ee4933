"""The handler that lets code mode and artifacts change the tools which a model sees.

It stands below `recall`, so a call is identified, and judged safe to record, by the program's own tools.
"""

from __future__ import annotations

from collections.abc import Awaitable
from functools import partial

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.question import Answer, Question


def apply_tool_modes(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    for mode in reversed(question.tool_modes):
        ask = partial(mode, ask=ask)
    return ask(question, context)
