"""The handlers that keep a conversation short, with the user's processor or the provider's compaction."""

from __future__ import annotations

from collections.abc import Awaitable

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.question import Answer, Question


def shorten(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return ask(question, context) if context.editor is None else context.editor.shorten(question, context, ask)


def shorten_again(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return ask(question, context) if context.editor is None else context.editor.shorten_again(question, context, ask)


def compact(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return ask(question, context) if context.editor is None else context.editor.compact(question, context, ask)
