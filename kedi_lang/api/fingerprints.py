"""The keys of the response cache."""

from __future__ import annotations

import dataclasses
import hashlib
import pickle
from collections.abc import Hashable, Iterable, Mapping
from types import MethodType, ModuleType
from typing import Any

from kedi_lang.agents.history import ConversationState
from kedi_lang.model.backends import FRAMEWORK, HARNESS

# A client or a connection may lead to most of the process.
_UNPICKLABLE_LEVELS = 3


class _Itself:
    """Equal only for the same object, which it keeps alive so that its id is not used again."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other.value is self.value


def fingerprint(value: Any, holders: tuple[int, ...] = (), levels: int = _UNPICKLABLE_LEVELS) -> Hashable:
    """Equal for values that a program cannot tell apart, and unaffected by later changes to `value`."""
    kind: Any = type(value)
    if kind in (str, bytes, int, bool, type(None)):
        return kind, value
    if id(value) in holders:
        return holders.index(id(value))

    def of_each(parts: Iterable[Any], levels: int = levels) -> tuple[Hashable, ...]:
        within = (*holders, id(value))
        return tuple(fingerprint(part, within, levels) for part in parts)

    if kind in (list, tuple):
        return kind, of_each(value)
    if kind in (set, frozenset):
        return kind, frozenset(of_each(value))
    if isinstance(value, Mapping):
        return kind, of_each(value.items())
    if kind is MethodType:
        # Each attribute access makes a new one.
        return kind, _Itself(value.__func__), _Itself(value.__self__)
    if _is_adapter(value):
        return _Itself(value), of_each(getattr(value, "registered_hooks", ()))
    if callable(value) or isinstance(value, ModuleType | ConversationState):
        return _Itself(value)
    if dataclasses.is_dataclass(value):
        return kind, of_each(getattr(value, field.name, None) for field in dataclasses.fields(value))
    try:
        return kind, hashlib.sha256(pickle.dumps(value)).digest()
    except Exception:
        return _Itself(value), of_each([getattr(value, "__dict__", None)] if levels else (), levels - 1)


def _is_adapter(value: Any) -> bool:
    return (
        hasattr(value, "shortname")
        and isinstance(kind := getattr(value, "kind", None), str)
        and kind in (FRAMEWORK, HARNESS)
    )
