"""One request of a batched call, from the round that first makes it to the round that reads its reply."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kedi_lang.adapters.batches.base import Route
from kedi_lang.adapters.wire.detour import Reply
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.usage import NO_USAGE, Usage
from kedi_lang.store.batches import Item


@dataclass(frozen=True, slots=True)
class Destination:
    """What the items of one batch share."""

    route: Route
    backend: str
    server: str


@dataclass(slots=True, eq=False)
class Turn:
    request: str
    """A digest of what it asks, and of whom."""
    question: str
    row: str
    sample: int
    unsent: tuple[Destination, Callable[[], bytes]] | None = None
    """Set while it waits for an outcome. The function gives its body."""
    forecast: Usage = NO_USAGE
    """For the budgets."""
    item: Item | None = None
    failure: Reply | ModelCallError | None = None
    """What came in place of a reply, which the store would have."""
    sendings: int = 0
    is_charged: bool = False
