"""What a history processor and its condition are given."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from kedi_lang.model.errors import ConfigurationError


@dataclass(frozen=True, slots=True)
class HistoryOrigin:
    """Where a part of a group came from. What is not known, or does not apply, is `None`."""

    kind: Literal["system", "user", "assistant", "tool_call", "tool_result"]
    run_id: str | None = None
    source_location: str | None = None
    """The statement that made the call, as `main.kedi:12`."""
    tool_name: str | None = None
    tool_call_id: str | None = None


@dataclass(frozen=True, slots=True)
class HistoryGroup:
    """One user turn with its reply and tool traffic: `messages[entry_start:entry_end]`."""

    entry_start: int
    entry_end: int
    closed: bool
    """False for the call that is under way."""
    protected_reasons: tuple[str, ...]
    """Any of `system`, `checkpoint`, `signed_reasoning` and `unfinished`."""
    origins: tuple[HistoryOrigin, ...]

    @property
    def protected(self) -> bool:
        """Whether a processor must return it as it is."""
        return bool(self.protected_reasons)


@dataclass(frozen=True, slots=True)
class _AboutRequest:
    adapter_shortname: str
    model_id: str
    request_index: int
    """1 for a call's first request, and one more after each turn of tools."""
    cache_epoch: int
    """How often this conversation has been edited."""
    estimated_tokens: int
    """A quarter of the characters in the messages, without instructions, schemas and media."""


@dataclass(frozen=True, slots=True)
class HistoryConditionContext(_AboutRequest):
    """What a `processor_condition` is given. It returns `True` if the processor is to run, or else `False`."""

    history_version: str
    """Changes whenever the messages do."""


@dataclass(frozen=True, slots=True)
class HistoryProcessorContext(_AboutRequest):
    """What a history `processor` is given. It returns the messages to send."""

    messages: list[Any] = field(repr=False)
    """Copies in the framework's own classes. The last ones are the current request."""
    groups: tuple[HistoryGroup, ...] = field(repr=False)

    def keep_recent_groups(self, n: int) -> list[Any]:
        """The messages of the last `n` unprotected groups and of all protected ones, in their order."""
        if type(n) is not int or n < 0:
            raise ConfigurationError(f"keep_recent_groups cannot keep {n!r}", hint="Give a whole number, zero or more.")
        free = [group.entry_start for group in self.groups if not group.protected]
        dropped = set(free[: max(len(free) - n, 0)])
        kept = (group for group in self.groups if group.entry_start not in dropped)
        return [message for group in kept for message in self.messages[group.entry_start : group.entry_end]]
