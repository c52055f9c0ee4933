"""The process's defaults, and the overlays that `context` puts on them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple, TypeVar, Unpack

from kedi_lang.agents.approvals import ApprovalHandler
from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.state import AgentState
from kedi_lang.api.options import Layer, RunOptions, layer_of
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.hooks import HookHandler, changes_of, events_named, without_replaced
from kedi_lang.model.limits import DEFAULT_WORKERS
from kedi_lang.runtime.configuration import Configuration

Handler = TypeVar("Handler", bound=ApprovalHandler)
Hook = TypeVar("Hook", bound=HookHandler)


class _Overlay(NamedTuple):
    layer: Layer
    outer: _Overlay | None
    base: Configuration
    """The defaults that `merged` was made from."""
    merged: Configuration


_defaults = Configuration()
_overlay: ContextVar[_Overlay | None] = ContextVar("kedi_overlay", default=None)


def current_configuration() -> Configuration:
    overlay = _overlay.get()
    return _defaults if overlay is None else _merged(overlay)


def _merged(overlay: _Overlay | None) -> Configuration:
    if overlay is None:
        return _defaults
    return overlay.merged if overlay.base is _defaults else overlay.layer.over(_merged(overlay.outer))


def configure(**options: Unpack[RunOptions]) -> None:
    """Set the defaults of the process, and load `.env`.

    Earlier defaults are dropped, except for a budget or cassette that this call does not mention.
    """
    global _defaults
    layer = layer_of(options)
    load_dotenv()
    budgets = () if "budget" in options else _defaults.budgets
    kept = Configuration(budgets=budgets, cassette=_defaults.cassette, cassette_mode=_defaults.cassette_mode)
    _defaults = layer.over(kept)


def amend_defaults(**options: Unpack[RunOptions]) -> None:
    """Change some defaults and keep the others."""
    global _defaults
    _defaults = layer_of(options).over(replace(_defaults, budgets=()) if "budget" in options else _defaults)


def change_defaults(change: Callable[[Configuration], Configuration]) -> None:
    global _defaults
    _defaults = change(_defaults)


def reset_config() -> None:
    """Go back to the `pydantic` adapter with no model, budget or cassette."""
    global _defaults
    _defaults = Configuration()


class context:
    """Lays options over the current ones for a `with` or `async with` block. Other threads and tasks are unaffected."""

    def __init__(self, **options: Unpack[RunOptions]) -> None:
        self._layer = layer_of(options)

    def __enter__(self) -> None:
        _overlay.set(_Overlay(self._layer, _overlay.get(), _defaults, self._layer.over(current_configuration())))

    def __exit__(self, *_: object) -> None:
        overlay = _overlay.get()
        _overlay.set(overlay and overlay.outer)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


def parallel(*, max_workers: int = DEFAULT_WORKERS) -> context:
    """Overlap independent calls in a `with` block, whatever `KEDI_PARALLEL` says."""
    return context(parallel=True, max_workers=max_workers)


class session:
    """Makes the calls of a `with` or `async with` block share one history: that of `state`, or a new one."""

    def __init__(self, state: ConversationState | None = None) -> None:
        self._state, self._is_own = state or ConversationState(), state is None
        self._context = context(conversation=self._state)

    def __enter__(self) -> ConversationState:
        self._context.__enter__()
        return self._state

    def __exit__(self, *_: object) -> None:
        self._context.__exit__()
        if self._is_own:
            self._state.close()

    async def __aenter__(self) -> ConversationState:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


def approval(handler: Handler) -> Handler:
    """Make `handler` the default approval policy."""
    amend_defaults(approval=handler)
    return handler


def on(event: str | Sequence[str]) -> Callable[[Hook], Hook]:
    """A decorator that makes a function a hook for an event, or for each of several.

    It holds until the enclosing `kedi.context` block ends or, outside any, until the next `kedi.configure`.
    """
    names = events_named(event)

    def register(handler: Hook) -> Hook:
        global _defaults
        added = changes_of(dict.fromkeys(names, handler))

        def amended(agent: AgentState) -> AgentState:
            return replace(agent, hooks=without_replaced(agent.hooks, added) + added)

        if (overlay := _overlay.get()) is None:
            _defaults = replace(_defaults, agent=amended(_defaults.agent))
        else:
            layer = replace(overlay.layer, agent=amended(overlay.layer.agent))
            _overlay.set(_Overlay(layer, overlay.outer, _defaults, layer.over(_merged(overlay.outer))))
        return handler

    return register


def load_dotenv() -> None:
    """Load the nearest `.env` at or above the working directory. Variables that are set already win."""
    import dotenv

    if path := dotenv.find_dotenv(usecwd=True):
        try:
            dotenv.load_dotenv(path, encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigurationError(f"{path} is not UTF-8", hint="Save it with the UTF-8 encoding.") from None
        except (OSError, ValueError) as error:
            hint = "Make it a readable UTF-8 file, and use a UTF-8 locale if a value is not ASCII."
            raise ConfigurationError(f"{path} cannot be loaded: {error}", hint=hint) from None


load_dotenv_once = functools.cache(load_dotenv)
