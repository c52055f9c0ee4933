"""The hooks that an adapter object brings to every call that is made through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kedi_lang.model.errors import ConfigurationError

Handler = TypeVar("Handler", bound=Callable[[Any], Any])


class Hookable:
    hook_handler: Callable[[Any], Any] | None = None
    """Is told of every event that the backend has, before any other hook."""
    registered_hooks: tuple[Any, ...] = ()
    tool_reason = False
    """Whether tools that may need approval take a `reason`, for calls that do not set `tool_reason` themselves."""

    def on(self, event: str | Sequence[str]) -> Callable[[Handler], Handler]:
        """A decorator that makes a function this adapter's hook for an event, or for each of several."""
        from kedi_lang.model.hooks import changes_of, events_named, without_replaced

        names = events_named(event)

        def register(handler: Handler) -> Handler:
            added = changes_of(dict.fromkeys(names, handler))
            self.registered_hooks = without_replaced(self.registered_hooks, added) + added
            return handler

        return register

    def _take_hooks(self, hook_handler: Callable[[Any], Any] | None, tool_reason: bool = False) -> None:
        if not (hook_handler is None or callable(hook_handler)):
            raise ConfigurationError(f"hook_handler cannot be {hook_handler!r:.80}", hint="Give one function.")
        if not isinstance(tool_reason, bool):
            raise ConfigurationError(f"tool_reason cannot be {tool_reason!r:.80}", hint="Give True or False.")
        self.hook_handler, self.tool_reason = hook_handler, tool_reason


def has_hooks(adapter: object) -> bool:
    return adapter is not None and bool(
        getattr(adapter, "hook_handler", None) or getattr(adapter, "registered_hooks", None)
    )
