"""Attachments on the embedded route: texts go where they are mentioned, and pictures to a model that sees."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from kedi_lang.adapters.base import Channel
from kedi_lang.model.question import Answer, Example, Lesson, Question

_Asked = TypeVar("_Asked", Question, Example)


async def answer_with_attachments(local: Any, question: Question, channel: Channel) -> Answer:
    question = _with_texts_in_place(question)
    if any(one.native for one in question.every_attachment()):
        from kedi_lang.adapters.local.vision.seeing import look_and_answer

        return await look_and_answer(local.engine(question.model), question, channel)
    answer: Answer = await local.generate(question, channel)
    return answer


def _with_texts_in_place(question: Question) -> Question:
    """A small model does not follow an ID to its text, and the classifier reads what is substituted."""
    pasted = _pasted(question)
    places = {at for at, part in enumerate(pasted.parts) if part is not question.parts[at]}
    return replace(
        pasted,
        substituted=tuple(sorted({*question.substituted, *places})),
        examples=tuple(map(_pasted, question.examples)),
        lesson=question.lesson and _lesson_pasted(question.lesson),
    )


def _pasted(asked: _Asked) -> _Asked:
    parts = list(asked.parts)
    unmentioned: list[str] = []
    for one in asked.attachments:
        if (text := one.text) is not None:
            for at in one.mentions:
                parts[at] = text
            unmentioned += [f"{one.id}: {text}\n"] * (not one.mentions)
    if unmentioned:
        # They lie in a container, whose own mention is a text part.
        first = next(at for at, part in enumerate(parts) if isinstance(part, str))
        parts[first] = "".join([*unmentioned, str(parts[first])])
    return replace(asked, parts=tuple(parts), attachments=tuple(one for one in asked.attachments if one.native))


@lru_cache(maxsize=4)
def _lesson_pasted(lesson: Lesson) -> Lesson:
    return Lesson(tuple(map(_pasted, lesson.examples)), lesson.digest)
