"""What a caller asks of the model calls in a procedure, beyond what their statements say."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from kedi_lang.calls.fallback import redirected
from kedi_lang.calls.rating import USE_VOTES, unrated
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.question import Answer, Example, Lesson, Purpose, Question

_TEMPERATURE_OF_VOTES = 0.7


class Rating:
    """Gathers the confidences of one row's calls, and of the votes and escalations within it."""

    def __init__(self, *, is_needed: bool) -> None:
        self.is_needed = is_needed
        self.calls: list[CallRecord] = []
        self.verdicts: list[float | None] = []

    def lowest(self) -> float | None:
        """1 where no model was asked. Plain text is unlikely however right it is, so it counts only on its own."""
        answered = [(call.question, call.answer) for call in self.calls if call.question and call.answer]
        typed = [(question, answer) for question, answer in answered if question.output is not None]
        counted = typed if typed or self.verdicts else answered
        for question, answer in counted:
            if self.is_needed and answer.confidence is None and answer.model is None:
                raise ModelCallError(unrated(question), hint=USE_VOTES)
        confidences = [*self.verdicts, *(answer.confidence for _, answer in counted)]
        return None if None in confidences else min((one for one in confidences if one is not None), default=1.0)


class Wishes(NamedTuple):
    """The body of a tool is free of them."""

    rating: Rating | None = None
    examples: tuple[Example, ...] = ()
    lesson: Lesson | None = None
    model: str | None = None
    is_vote: bool = False
    may_be_invalid: bool = False
    stand_in: Callable[[Question], Answer] | None = None
    """Answers in place of any model, to learn what a labelled row would be asked."""

    def applied_to(self, question: Question) -> Question:
        if self.model is not None:
            question = redirected(question, self.model)
        return replace(
            _sampling(question) if self.is_vote else question,
            examples=self.examples,
            lesson=self.lesson if question.model_name.startswith("local:") else None,
            wants_confidence=self.rating is not None,
            purpose=Purpose(self.rating is not None and self.rating.is_needed, self.is_vote, self.may_be_invalid),
        )


def _sampling(question: Question) -> Question:
    if question.changes_things:
        hint = "Vote on a procedure that only decides, and act on its result."
        raise SharedCallError("each vote would run tools that can change things", hint=hint)
    # With a seed, every vote would be the same sample.
    settings = {name: value for name, value in question.settings.items() if name != "seed"}
    usual = 0 if question.model_name.startswith("local:") else None
    if (usual if settings.get("temperature") is None else settings["temperature"]) == 0:
        settings["temperature"] = _TEMPERATURE_OF_VOTES
    return replace(question, settings=settings)
