"""Says why a call cannot go into a batch."""

from __future__ import annotations

import re
from collections.abc import Iterable

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.question import Backend, Question

_PROVIDER = re.compile(r"(openai|openai-chat|openai-responses|anthropic)[:/]")
_OWN_ADAPTERS = ("kedi_lang.adapters.pydantic.adapter", "kedi_lang.adapters.direct")


class UnbatchableError(SharedCallError):
    cancels_sent_calls = False

    def __init__(self, obstacle: str, advice: str) -> None:
        super().__init__(f"batch=True cannot be used {obstacle}", hint=f"{advice}, or leave out batch=True.")


def check_question(question: Question) -> None:
    check_backend(question.backend)
    if not question.model and not isinstance(getattr(question.backend.instance, "model", None), str | None):
        raise UnbatchableError("with a model object, whose client is not Kedi's", "Give the model's name instead")
    check_models([question.model_name, *question.recovery.backups])
    for mode in (mode for mode in question.tool_modes if mode.name != "deferred_tools"):
        raise UnbatchableError(f"with > {mode.name}:, which would not last from round to round", "Disable it")
    if "subagents" in question.requires:
        raise UnbatchableError("with subagents, which would not last from round to round", "Call them as procedures")


def check_backend(backend: Backend) -> None:
    adapter = backend.instance
    if adapter is not None and type(adapter).__module__ not in _OWN_ADAPTERS:
        raise UnbatchableError(f"with the adapter {type(adapter).__name__}", "Use the pydantic or direct adapter")
    if backend.name not in ("pydantic", "direct"):
        raise UnbatchableError(f"with the {backend.name} backend", "Use the pydantic or direct adapter")


def check_models(models: Iterable[str]) -> None:
    for model in models:
        if not _PROVIDER.match(model):
            advice = "Name a model that starts with openai:, openai-chat: or anthropic:"
            raise UnbatchableError(f"with {model}, which has no batch API that Kedi knows", advice)
