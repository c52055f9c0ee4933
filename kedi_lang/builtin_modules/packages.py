"""Checks that the Python packages a program needs are there."""

from __future__ import annotations

import importlib
from collections.abc import Iterable


class ModuleNotInstalledError(ModuleNotFoundError):
    def __init__(self, names: str | Iterable[str], required_by: str | None = None) -> None:
        self.names, self.required_by = _listed(names), required_by
        super().__init__(
            f"{required_by or 'this program'} needs Python modules that are not installed: {', '.join(self.names)}",
            name=next(iter(self.names), None),
        )
        self.add_note("Install the packages that provide them into the environment that Kedi runs in.")


def require(names: str | Iterable[str], required_by: str | None = None) -> bool:
    """`True` if every named Python module can be imported; otherwise raises `ModuleNotInstalledError`."""
    if missing := [name for name in _listed(names) if not _can_import(name)]:
        raise ModuleNotInstalledError(missing, required_by)
    return True


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _can_import(name: str) -> bool:
    try:
        importlib.import_module(name)
    except ImportError:
        return False
    return True
