"""The keys of `> artifacts:`, checked and in plain units."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Literal

from kedi_lang.model.artifact_errors import ArtifactPolicyError
from kedi_lang.model.suggest import did_you_mean

_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,15})?) *([a-z]*)")
_LONGEST_SECONDS = 100 * 365 * 86_400


@dataclass(frozen=True, kw_only=True)
class ArtifactPolicy:
    """When a tool's result is stored in place of being shown, and for how long. Give one as `artifacts=`.

    The members are the keys of `> artifacts:`. A size is a number of bytes, or text such as `"8kb"` or `"2mib"`.
    A duration is a number of seconds, a `timedelta`, or text such as `"30m"`.
    """

    enabled: bool = True
    threshold: int | str = 100_000
    """A result of this size or more is stored."""
    exclude_tools: Iterable[str] = ()
    """Tools whose results stay inline."""
    query_artifacts: bool | Literal["enabled", "disabled"] = False
    """Whether the model also gets `query_artifact`."""
    store: Literal["memory", "file"] = "memory"
    path: str | os.PathLike[str] = ".kedi/artifacts"
    ttl: float | str | timedelta | None = 3600
    idle_ttl: float | str | timedelta | None = None
    preview_chars: int = 1200
    read_max_chars: int = 4000
    session_quota: int | str = 256_000_000
    max_artifacts: int = 128
    cleanup_interval: float | str | timedelta = 60

    def __post_init__(self) -> None:
        for key, value in checked_keys(vars(self)).items():
            object.__setattr__(self, key, value)


def checked_keys(given: object) -> dict[str, Any]:
    """The keys that `artifacts=` or a directive names. Sizes come back in bytes, and durations in seconds."""
    if isinstance(given, ArtifactPolicy):
        return {member.name: getattr(given, member.name) for member in fields(given)}
    if isinstance(given, bool | None):
        return {"enabled": bool(given)}
    if not isinstance(given, Mapping):
        raise ArtifactPolicyError(f"artifacts cannot be {given!r}", hint="Give a bool, a dict or an ArtifactPolicy.")
    checked = {}
    for key, value in given.items():
        if key not in _RULES:
            hint = did_you_mean(str(key), _RULES) or f"Choose from {', '.join(_RULES)}."
            raise ArtifactPolicyError(f"artifacts have no key {key!r}", hint=hint)
        read, hint = _RULES[key]
        try:
            checked[key] = read(value)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ArtifactPolicyError(f"{key} cannot be {value!r}", hint=hint) from None
    return checked


def _require(condition: bool, value: Any) -> Any:
    if not condition:
        raise ValueError
    return value


def _amount(value: Any, units: Mapping[str, float]) -> float:
    if isinstance(value, str) and (written := _AMOUNT.fullmatch(value.strip().lower())):
        return float(written[1]) * units[written[2]]
    return float(_require(type(value) in (int, float) and value >= 0, value))


def _size(value: Any) -> int:
    return round(_amount(value, _BYTES))


def _count(value: Any) -> Any:
    return _require(type(value) is int and value > 0, value)


def _duration(value: Any) -> Any:
    seconds = value.total_seconds() if isinstance(value, timedelta) else _amount(value, _SECONDS)
    return _require(0 < seconds <= _LONGEST_SECONDS, seconds)


def _lifetime(value: Any) -> Any:
    return None if value is None or str(value).lower() == "none" else _duration(value)


def _switch(value: Any) -> bool:
    return value if isinstance(value, bool) else {"enabled": True, "disabled": False}[value]


def _names(value: Any) -> Any:
    names = list(_require(not isinstance(value, str), value))
    return _require(all(isinstance(name, str) for name in names), tuple(sorted(set(names))))


def _path(value: Any) -> Any:
    return _require(isinstance(path := os.fspath(value), str) and bool(path), path)


_A_SIZE = "Give a size such as 8kb, in b, kb, mb, gb, kib, mib or gib."
_A_DURATION = "Give a positive duration such as 30m, in ms, s, m, h or d"
_A_COUNT = "Give a positive whole number."
_RULES: Mapping[str, tuple[Callable[[Any], Any], str]] = {
    "enabled": (_switch, "Give true or false."),
    "threshold": (_size, _A_SIZE),
    "exclude_tools": (_names, 'Give a list of names, such as ["gauge"].'),
    "query_artifacts": (_switch, "Use enabled or disabled."),
    "store": (lambda value: _require(value in ("memory", "file"), value), "Use memory or file."),
    "path": (_path, "Name a folder."),
    "ttl": (_lifetime, f"{_A_DURATION}, or none."),
    "idle_ttl": (_lifetime, f"{_A_DURATION}, or none."),
    "preview_chars": (_count, _A_COUNT),
    "read_max_chars": (_count, _A_COUNT),
    "session_quota": (lambda value: _count(_size(value)), _A_SIZE),
    "max_artifacts": (_count, _A_COUNT),
    "cleanup_interval": (_duration, f"{_A_DURATION}."),
}
