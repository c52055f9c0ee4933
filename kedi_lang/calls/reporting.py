"""The handlers that show calls and their requests to whoever watches."""

from __future__ import annotations

from collections.abc import Awaitable

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.watching import watch_async, watchers


def report_call(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return watch_async("call", (question, context), ask, question, context) if watchers else ask(question, context)


def report_request(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    return watch_async("request", (question, context), ask, question, context) if watchers else ask(question, context)
