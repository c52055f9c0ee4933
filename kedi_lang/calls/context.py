"""Everything beside the request that the call path needs for one call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kedi_lang.calls.adapter import Adapter, Channel
from kedi_lang.calls.request import Request

if TYPE_CHECKING:
    from kedi_lang.calls.budget import Budget
    from kedi_lang.calls.cassette import Take
    from kedi_lang.calls.throttle import Throttle


@dataclass(frozen=True, slots=True)
class CallContext:
    channel: Channel
    adapter_for: Callable[[Request], Awaitable[Adapter]]
    """Imports and builds the adapter, so a replayed call never asks for it."""
    throttle: Throttle
    budgets: tuple[Budget, ...] = ()
    """Outermost first."""
    take: Take | None = None
    """The call's place in a cassette or journal."""
