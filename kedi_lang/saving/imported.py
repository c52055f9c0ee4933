"""Modules, and the classes and functions that are found in them by name."""

from __future__ import annotations

import functools
import inspect
import sys
import sysconfig
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from kedi_lang.saving.errors import CannotKeep, SessionLoadError

_OWN = ("kedi", "kedi_lang")
_PUBLIC = (
    "kedi",
    *(f"kedi.{name}" for name in ("errors", "media", "hooks", "decisions", "agent_adapter", "agent_profile", "lang")),
)
# Importing these parts of the standard library does something.
_PROGRAMS = ("antigravity", "idlelib", "test", "this", "turtledemo")


def name_of(value: object) -> tuple[str, str] | None:
    """The module and name under which it is imported. A package's own name for it outlasts that of an inner module."""
    home = getattr(value, "__module__", None) or type(getattr(value, "__self__", None)).__module__
    qualified, name = getattr(value, "__qualname__", None), getattr(value, "__name__", None)
    if not (isinstance(home, str) and isinstance(name, str)) or not _is_plain(home):
        return None
    root = home.partition(".")[0]
    # A later release may move what is in kedi_lang.
    places = [(root, name), (home, qualified or name), (home, name)]
    for module, path in ((public, name.removeprefix("kedi_")) for public in _PUBLIC) if root in _OWN else places:
        if (
            _is_plain(path)
            and _found(import_module(module) if root in _OWN else sys.modules.get(module), path) is value
        ):
            return module, path
    return None


def module_parts(module: ModuleType) -> tuple[str, ...]:
    """Its name and those of its loaded parts, since `import urllib.request` binds only `urllib`."""
    name = module.__name__
    if sys.modules.get(name) is not module or not _is_plain(name):
        raise CannotKeep(f"the module {name} cannot be imported by name")
    inner = (part for part, value in vars(module).items() if sys.modules.get(f"{name}.{part}", part) is value)
    return name, *sorted(part for part in inner if isinstance(vars(module)[part], ModuleType) and part[0] != "_")


class Imports:
    def __init__(self, title: str, *, is_trusted: bool, how_to_trust: str = "") -> None:
        self._title, self._is_trusted, self._how_to_trust = title, is_trusted, how_to_trust

    def module(self, name: str, *parts: str) -> ModuleType:
        if not _is_plain(name):
            raise ValueError(f"{name!r} is not the name of a module")
        try:
            if not (name in sys.modules or self._is_trusted or _is_library(name.partition(".")[0])):
                message = (
                    f"{self._title} imports {name}, which is not an installed library, and that would run its code"
                )
                raise SessionLoadError(message, hint=f"Import {name} first, or {self._how_to_trust}.")
            module = import_module(name)
        except ImportError as error:
            hint = f"Install {error.name or name}, or start in the folder that holds it."
            raise SessionLoadError(f"{self._title} needs the module {name}: {error}", hint=hint) from None
        for part in parts:
            # Another version of the library has other parts.
            with suppress(SessionLoadError):
                self.module(f"{name}.{part}")
        return module

    def named(self, module: str, path: str) -> Any:
        found = _found(self.module(module), path) if _is_plain(path) else None
        if found is None or name_of(found) is None:
            hint = f"Install the version of {module} that the session was saved with."
            raise SessionLoadError(f"{self._title} needs {module}.{path}, which is not there", hint=hint)
        return found


def _found(module: object, path: str) -> Any:
    def step(owner: object, name: str) -> object:
        return getattr(owner, name, None) if inspect.ismodule(owner) or inspect.isclass(owner) else None

    return functools.reduce(step, path.split("."), module)


def _is_plain(dotted: str) -> bool:
    return all(part.isidentifier() and not part.startswith("__") for part in dotted.split("."))


def _is_library(root: str) -> bool:
    if (spec := find_spec(root)) is None:
        raise ModuleNotFoundError("it is not installed", name=root)
    if root in _OWN or spec.origin in ("built-in", "frozen"):
        return True
    places = [Path(place) for place in ([spec.origin] if spec.origin else spec.submodule_search_locations or ())]
    return root not in _PROGRAMS and all(
        {"site-packages", "dist-packages"} & {*place.parts} or place.is_relative_to(sysconfig.get_path("stdlib"))
        for place in places
    )
