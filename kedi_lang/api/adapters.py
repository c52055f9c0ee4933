"""Adapters as objects that users hold."""

from __future__ import annotations

import time
from dataclasses import replace

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import ask_through
from kedi_lang.adapters.hookable import has_hooks
from kedi_lang.adapters.pool import AdapterPool, exported_adapter
from kedi_lang.calls.chain import ask_model
from kedi_lang.calls.context import CallContext
from kedi_lang.calls.throttle import Throttle
from kedi_lang.model.events import CallRecord
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.source import Source, Span
from kedi_lang.model.trace import FrameKind, KediTraceFrame
from kedi_lang.runtime.shortening import editor_for
from kedi_lang.system.loop import BackgroundLoop

__all__ = ["exported_adapter"]

_NOWHERE = KediTraceFrame.at(Source("", "<adapter>"), Span(1, 0, 1, 0), FrameKind.TEMPLATE)


def _ask_outside_any_program(question: Question) -> Answer:
    if has_hooks(adapter := question.backend.instance):
        from kedi_lang.model.call_hooks import CallHooks

        hooks = CallHooks((), question.backend.name, adapter)
        question = replace(question, hooks=hooks) if hooks.is_needed else question
    loop, pool = BackgroundLoop(), AdapterPool()
    context = CallContext(
        Channel(CallRecord(_NOWHERE, time.monotonic()), lambda event: None),
        pool.adapter_for,
        Throttle(1),
        editor=editor_for(adapter, {}, None),
    )

    async def answer() -> Answer:
        return await ask_model(question, context)

    try:
        return loop.submit(answer()).result()
    finally:
        loop.close(pool.aclose)


ask_through(_ask_outside_any_program)
