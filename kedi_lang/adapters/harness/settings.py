"""Reads a harness's settings, so that a bad one is named before any process starts."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kedi_lang.model.call_errors import SharedCallError

Settings = Mapping[str, Any]

SANDBOXES = ("read-only", "workspace-write", "danger-full-access")
"""From the narrowest to the widest."""


def folder(settings: Settings) -> str:
    given = settings.get("cwd") or "."
    if not isinstance(given, str | os.PathLike) or not (path := Path(given).expanduser()).is_dir():
        raise _bad(settings, "cwd", f"a folder that exists; a relative path starts at {Path.cwd()}")
    return str(path.resolve())


def sandbox(settings: Settings) -> str:
    return str(choice(settings, "sandbox", SANDBOXES, "workspace-write"))


def variables(settings: Settings) -> dict[str, str]:
    given = mapping(settings, "env")
    if not all(isinstance(name, str) and isinstance(value, str) for name, value in given.items()):
        raise SharedCallError("the setting env holds something that is not text", hint="Quote each name and value.")
    return given


def mapping(settings: Settings, key: str) -> dict[str, Any]:
    if not isinstance(given := settings.get(key) or {}, Mapping):
        raise _bad(settings, key, "a dict")
    return dict(given)


def positive(settings: Settings, key: str) -> float | None:
    given = settings.get(key)
    if given is not None and (type(given) not in (int, float) or not 0 < given < math.inf):
        raise _bad(settings, key, "a positive number")
    return given


def names(settings: Settings, key: str) -> list[str] | None:
    """A list, or one text with commas."""
    given = settings.get(key)
    if given is None:
        return None
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise _bad(settings, key, "a list of names")
    return list(given)


def choice(settings: Settings, key: str, choices: Sequence[str], default: str) -> Any:
    if (given := settings.get(key) or default) not in choices:
        raise _bad(settings, key, f"one of {', '.join(choices)}")
    return given


def _bad(settings: Settings, key: str, wanted: str) -> SharedCallError:
    return SharedCallError(f"the setting {key} cannot be {settings[key]!r}", hint=f"Give {wanted}.")
