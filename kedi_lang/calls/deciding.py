"""The handler that decides booleans by a threshold. Answers are kept as given, so another threshold costs nothing."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import Any

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.rating import USE_VOTES, unrated
from kedi_lang.model.backends import THRESHOLD_SETTING
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.events import Caution
from kedi_lang.model.question import Answer, Question

_HOSTED = ("typesafe/", "laya/")
_NEEDS_CONFIDENCE = f"{THRESHOLD_SETTING} needs it. Choose a model that gives a confidence, or remove the setting."
_LEFT_ALONE = f"{THRESHOLD_SETTING} decides bool captures and claims. A list or a record stays as the model wrote it."


def decide(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    if question.model and question.model.startswith(_HOSTED):
        message = f"the decision model {question.model} is an upstream feature that is not supported"
        raise SharedCallError(message, hint="Thresholds and decision_info work on any model that gives a confidence.")
    if question.output is None or (threshold := question.settings.get(THRESHOLD_SETTING)) is None:
        return ask(question, context)
    return _ask_and_decide(question, context, ask, threshold)


def confidences_of(answer: Answer) -> Mapping[str, float]:
    """The model's probability for the value of each capture, as far as it is known."""
    if not answer.confidences and answer.confidence is not None and len(answer.values) == 1:
        return dict.fromkeys(answer.values, answer.confidence)
    return answer.confidences or {}


def booleans_of(question: Question) -> list[str]:
    """The captures that a threshold decides."""
    return [name for name, schema in _captures(question).items() if schema.get("type") == "boolean"]


async def _ask_and_decide(question: Question, context: CallContext, ask: Ask, threshold: float) -> Answer:
    assert question.output is not None
    booleans = booleans_of(question)
    others = [schema for name, schema in _captures(question).items() if name not in booleans]
    if _holds_decisions([others, question.output.json_schema.get("$defs")]):
        context.channel.emit(Caution(_LEFT_ALONE))
    if not booleans:
        return await ask(question, context)
    purpose = question.purpose._replace(needs_confidence=True, rates_captures=True)
    try:
        answer = await ask(replace(question, wants_confidence=True, purpose=purpose), context)
    except SharedCallError as error:
        error.hint = _NEEDS_CONFIDENCE if error.hint == USE_VOTES else error.hint
        raise
    confidences = dict(confidences_of(answer))
    if not confidences.keys() >= set(booleans):
        raise _undecidable(question, answer)
    values, joint = dict(answer.values), answer.confidence or 0.0
    for name in booleans:
        said, chance = values[name], confidences[name]
        values[name] = (chance if said else round(1 - chance, 6)) > threshold
        if values[name] != said:
            confidences[name] = round(1 - chance, 6)
            joint = joint / chance * (1 - chance) if chance else confidences[name]
    if values == answer.values:
        return answer
    return replace(answer, values=values, confidence=round(min(joint, 1.0), 6), confidences=confidences)


def _undecidable(question: Question, answer: Answer) -> ModelCallError:
    if answer.confidence is not None:
        message = f"{question.model_name} gave one confidence for all the captures of this call"
        return ModelCallError(message, hint=f"For {THRESHOLD_SETTING}, ask for each bool in a template of its own.")
    if answer.model is not None:
        return ModelCallError(unrated(replace(question, model=answer.model)), hint=_NEEDS_CONFIDENCE)
    return SharedCallError(unrated(question), hint=_NEEDS_CONFIDENCE)


def _captures(question: Question) -> Mapping[str, Any]:
    return question.output.json_schema.get("properties", {}) if question.output else {}


def _holds_decisions(schemas: object) -> bool:
    """Whether there is a boolean or a list of labels somewhere in them."""
    text = json.dumps(schemas, default=str)
    return '"type": "boolean"' in text or '"items": {"enum"' in text
