"""What the layers above the runtime hand to a session, so that the runtime never imports them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True, slots=True)
class Deferred:
    """A function that is imported when it is first called. It pickles as its name."""

    module: str
    name: str

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(import_module(self.module), self.name)(*arguments, **keywords)


@dataclass(frozen=True, slots=True)
class Extensions:
    default_session: Callable[[], Any]
    """Gives the session that an unpickled procedure joins."""
    map_rows: Callable[..., Any]
    estimate_rows: Callable[..., Any]
    run_suite: Callable[..., Any]
    generate_body: Callable[..., Any]


@dataclass(frozen=True, slots=True)
class GenerationOptions:
    """For `> auto:`."""

    model: str | None = None
    retries: int = 5
    uses_cache: bool = True
