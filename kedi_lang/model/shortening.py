"""How a conversation's history is to be kept short, and what goes wrong with that."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.errors import ConfigurationError

COMPACTION = "compaction"
"""Among a question's settings, where it is part of the call's identity. No adapter is given it."""


class HistoryProcessingError(ModelCallError):
    """A history processor or its condition raised an exception, which is `original`. The request was not sent."""


class HistoryProcessingValidationError(HistoryProcessingError):
    """A history processor returned messages that cannot stand for the conversation. The request was not sent."""


class Shortening(NamedTuple):
    """The keys of `> history:` that are in force for a call."""

    compaction_mode: str = "disabled"
    compaction_threshold: int | None = None
    processor: Callable[[Any], Any] | None = None
    processor_condition: Callable[[Any], Any] | None = None


class Whole(NamedTuple):
    """As `Answer.native`: a reply that cannot be sent back as it came, but may hold a checkpoint."""

    reply: object


def shortening_layer(given: Mapping[str, Any]) -> dict[str, Any]:
    """What a `> history:` block lays over the outer ones."""
    layer = {key: given[key] for key in Shortening._fields if key in given}
    mode, threshold = layer.get("compaction_mode", "native"), layer.get("compaction_threshold")
    if mode not in ("native", "disabled"):
        raise ConfigurationError(f"compaction_mode cannot be {mode!r}", hint="Use native or disabled.")
    if threshold is not None and (type(threshold) is not int or threshold < 1):
        raise ConfigurationError(f"compaction_threshold cannot be {threshold!r}", hint="Give a number of tokens.")
    for key in ("processor", "processor_condition"):
        if layer.get(key) is not None and not callable(layer[key]):
            raise ConfigurationError(f"{key} cannot be {layer[key]!r}", hint="Name a function in backticks.")
    if mode == "disabled":
        check_threshold_is_unset(threshold)
        layer["compaction_threshold"] = None
    if "processor" in layer:
        layer.setdefault("processor_condition", None)
    return layer


def check_threshold_is_unset(threshold: int | None) -> None:
    if threshold is not None:
        hint = "Write compaction_mode: native, or remove the threshold."
        raise ConfigurationError("compaction_threshold is set, but compaction is off", hint=hint)


def of_adapter(processor: object, condition: object) -> Mapping[str, Any]:
    """From an adapter's `history_processor=` and `history_processor_condition=`."""
    if processor is None and condition is not None:
        raise ConfigurationError("history_processor_condition has no processor", hint="Give history_processor too.")
    return {} if processor is None else shortening_layer({"processor": processor, "processor_condition": condition})
