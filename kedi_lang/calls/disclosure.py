"""The handler that leaves out of each request the tools which the model has yet to load."""

from __future__ import annotations

from collections.abc import Awaitable

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.question import Answer, Question


def disclose(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    for mode in question.tool_modes:
        if narrowed := getattr(mode, "narrowed", None):
            question = narrowed(question)
    return ask(question, context)
