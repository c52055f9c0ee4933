"""The hooks that directives and options register, and which of them are in force for a call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from kedi_lang.model.backends import HOOK_EVENTS
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.suggest import did_you_mean

HookHandler: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Hook:
    event: str
    handler: HookHandler
    binds_subagents: bool = True


class Cleared(NamedTuple):
    event: str


class Switched(NamedTuple):
    is_on: bool


class Subagent(NamedTuple):
    """Stands after the hooks that a child inherits. It cannot clear those or switch them off."""

    name: str
    capability: str | None = None


HookChange: TypeAlias = Hook | Cleared | Switched | Subagent
"""An agent state holds these in source order, so that laying one state over another only joins them."""


def changes_of(given: object) -> tuple[HookChange, ...]:
    """`given` maps each event to a handler or a list of them."""
    if not isinstance(given, Mapping):
        raise ConfigurationError(f"hooks cannot be {given!r:.80}", hint='Give a dict, as in {"pre_tool_use": check}.')
    changes: list[HookChange] = []
    for event, named in given.items():
        if event not in HOOK_EVENTS:
            hint = did_you_mean(str(event), HOOK_EVENTS) or f"Choose from {', '.join(HOOK_EVENTS)}."
            raise ConfigurationError(f"there is no hook event named {event!r}", hint=hint)
        handlers = named if isinstance(named, list | tuple) else [named]
        changes += [Hook(event, checked_handler(one)) for one in handlers] or [Cleared(event)]
    return tuple(changes)


def checked_handler(handler: object) -> HookHandler:
    if not callable(handler):
        hint = "Give a function that takes the event, or a list of them. An empty list clears the event."
        raise ConfigurationError(f"a hook cannot be {handler!r:.80}", hint=hint)
    return handler


def events_named(events: object) -> Sequence[Any]:
    """The argument of `on`."""
    if not (names := [events] if isinstance(events, str) else events) or not isinstance(names, list | tuple):
        hint = 'Write @on("pre_tool_use"), or give a list of names.'
        raise ConfigurationError(f"on takes the name of an event, not {events!r:.80}", hint=hint)
    return names


def in_force(changes: Iterable[HookChange]) -> list[Hook | Subagent]:
    inherited: list[Hook | Subagent] = []
    own: dict[Hook, bool] = {}
    for change in changes:
        match change:
            case Hook() if change not in inherited:
                own[change] = True
            case Cleared(event):
                own = {hook: is_on for hook, is_on in own.items() if hook.event != event}
            case Switched(is_on):
                own = dict.fromkeys(own, is_on)
            case Subagent():
                inherited, own = [*inherited, *filter(own.get, own), change], {}
    return [*inherited, *filter(own.get, own)]


def binding(changes: Iterable[HookChange]) -> tuple[Hook | Subagent, ...]:
    """What a subagent inherits."""
    return tuple(one for one in in_force(changes) if isinstance(one, Subagent) or one.binds_subagents)


def kept_to_a_profile(changes: Iterable[HookChange]) -> tuple[HookChange, ...]:
    return tuple(replace(one, binds_subagents=False) if isinstance(one, Hook) else one for one in changes)


def without_replaced(earlier: Iterable[HookChange], later: Iterable[HookChange]) -> tuple[HookChange, ...]:
    """Running a cell again must not pile up its hooks, nor keep the version that has just been mended."""
    new = {(one.binds_subagents, _name_of(one)) for one in later if isinstance(one, Hook)}
    return tuple(one for one in earlier if not (isinstance(one, Hook) and (one.binds_subagents, _name_of(one)) in new))


def _name_of(hook: Hook) -> tuple[object, ...]:
    """What is the same when a cell defines a handler again. One without a name counts by its code and values."""
    handler = hook.handler
    name, code = getattr(handler, "__qualname__", "<"), getattr(handler, "__code__", None)
    if "<" not in name and not hasattr(handler, "__self__"):
        return hook.event, getattr(handler, "__module__", None), name
    if code is None or hasattr(handler, "__self__") or handler.__closure__ or handler.__defaults__:
        return hook.event, id(getattr(handler, "__self__", handler)), name
    return hook.event, code.co_code, code.co_names, code.co_consts
