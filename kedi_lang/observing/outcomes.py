"""How an operation ended, in the words that events, spans and metrics share."""

from __future__ import annotations

from typing import Literal

from kedi_lang.calls.context import CallContext
from kedi_lang.model.parked import Parked
from kedi_lang.model.watching import Operation

Outcome = Literal["completed", "failed", "cancelled"]


def outcome_of(error: BaseException | None) -> Outcome:
    return "completed" if error is None else "failed" if isinstance(error, Exception) else "cancelled"


def is_news(call: Operation, context: CallContext) -> bool:
    """A call of a batch is made in every round of its row, and counts in the one that first ends it."""
    return context.batch is None or not (isinstance(call.error, Parked) or context.batch.repeats(context.channel.call))
