"""`with_escalation`: a second model for the rows that the first is not sure of."""

from __future__ import annotations

import inspect
from typing import Any

from kedi_lang.calls.batchable import check_models
from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.quality.variants import Attempt, Variant
from kedi_lang.quality.votes import Voted
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.wishes import Rating, Wishes


class Escalating(Variant):
    def __init__(self, inner: Mappable, model: str, below: float) -> None:
        if not isinstance(model, str) or not model.strip():
            raise ConfigurationError(f"the model cannot be {model!r}", hint='Name one, as in "openai:gpt-5".')
        if isinstance(below, bool) or not isinstance(below, int | float) or not 0 <= below <= 1:
            raise ConfigurationError(f"below cannot be {below!r}", hint="Give a confidence from 0 to 1, such as 0.8.")
        super().__init__(inner)
        self.model, self.below = model.strip(), below

    @property
    def method(self) -> str:
        return f"with_escalation({self.model!r}, below={self.below})"

    def answer(self, run: Run, wishes: Wishes, attempt: Attempt, given: inspect.BoundArguments) -> Any:
        if run.context.batch is not None:
            check_models([self.model])
        rating = Rating(is_needed=True)
        try:
            result = attempt(self.inner, wishes._replace(rating=rating, may_be_invalid=True))
            is_sure = (confidence := rating.lowest()) is not None and confidence >= self.below
        except InvalidReplyError:
            is_sure = False
        if not is_sure:
            # A larger model often has no confidence to give, and its answer is wanted all the same.
            rating = Rating(is_needed=False)
            result = attempt(
                _asking_once(self.inner), wishes._replace(rating=wishes.rating and rating, model=self.model)
            )
        if wishes.rating is not None:
            wishes.rating.verdicts.append(rating.lowest())
        return result


def _asking_once(function: Mappable) -> Mappable:
    """Without the votes and escalations that served to rate the first model."""
    if isinstance(function, Voted | Escalating):
        return _asking_once(function.inner)
    return function.around(_asking_once(function.inner)) if isinstance(function, Variant) else function
