"""`confidence=True`: each row's result comes with how sure the model was."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from kedi_lang.runtime.run import CURRENT
from kedi_lang.runtime.wishes import Rating, Wishes


class Rated(NamedTuple):
    value: Any
    confidence: float | None
    """From 0 to 1. `None` if a backup or an escalation's model answered, and has none to give."""


def rated_row(work: Callable[[Any], Any], row: Any) -> Rated:
    run, rating = CURRENT.get(), Rating(is_needed=True)
    assert run is not None
    outer = run.context.wishes or Wishes()
    run.context = run.context._replace(wishes=outer._replace(rating=rating))
    result = Rated(work(row), rating.lowest())
    if outer.rating is not None:
        outer.rating.verdicts.append(result.confidence)
    return result
