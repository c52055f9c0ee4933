"""Decides which values of a reply the readers can give, and what they think of those left to the chat model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from kedi_lang.adapters.local.classifier.fields import Field
from kedi_lang.adapters.local.classifier.findings import MANY_OPTIONS, TRUTHS, Findings, Opinion, truth_of
from kedi_lang.adapters.local.classifier.learner import Guess
from kedi_lang.adapters.local.classifier.lessons import Course, course_for
from kedi_lang.adapters.local.classifier.reading import (
    WEIGHT_OF_ENTAILMENT,
    Array,
    Reader,
    is_word,
    phrases_of,
    softmax,
)
from kedi_lang.adapters.local.classifier.wording import Wording, spoken, text_of, wording_of
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.labels import Choices
from kedi_lang.model.question import Question
from kedi_lang.system.forks import process_lock

_TRUSTED_ACCURACY = 0.7
_TRUST_IN_NAMES = 0.5
_WORTH_JUDGING, _MOST_JUDGED_AFTER_A_LESSON = 0.005, 4

# One question keeps the processor busy, and the next needs what this one has learned.
_one_at_a_time = process_lock()


def examine(question: Question, fields: list[Field], waiter: Waiter) -> Findings:
    with _one_at_a_time:
        waiter.limit_time(question.settings.get("timeout"))
        return _examine(question, fields, Reader(waiter))


def _examine(question: Question, fields: list[Field], reader: Reader) -> Findings:
    findings = Findings(fields)
    has_words = any(character.isalpha() for character in text_of(question.parts, question.substituted))
    course = course_for(question, question.lesson, fields) if question.lesson and has_words else None
    if course:
        _copy(findings, *course.find(question, reader))
    for field in fields:
        if field.choices and (opinion := _opinion(question, field, field.choices, course, reader)):
            findings.add(field.path, opinion, question.settings)
    return findings


def _copy(findings: Findings, found: Mapping[tuple[str, ...], list[str]], chance: float) -> None:
    for field in findings.fields:
        if values := found.get(field.path):
            findings.values[field.path] = values if field.is_list else values[0]
        elif field.path in found and field.if_absent:
            findings.values[field.path] = field.if_absent[0]
    findings.confidence *= chance if findings.values else 1


def _opinion(
    question: Question, field: Field, choices: Choices, course: Course | None, reader: Reader
) -> Opinion | None:
    options, phrases = choices.options, phrases_of(choices.options)
    if len(options) == 1:
        return Opinion({json.dumps(label): 1.0 for label in options}, is_final=True)
    truths = truth_of(options)
    wording = None
    if truths or _can_end_a_statement(phrases):
        names = None if truths else [spoken(str(label)) for label in options]
        wording = wording_of(question, field.path, choices.note, names)
    guess = course.guess(question, field, options, reader) if course else None
    if wording and _gives_a_rule(wording.remarks, options) and not truths and len(options) <= MANY_OPTIONS:
        wording = None
    if wording and truths and wording.is_name:
        wording = None
    if wording:
        scores, is_final = _read(wording, phrases, truths, guess, reader)
    elif guess:
        scores, is_final = guess.scores, False
    else:
        return None
    is_final = is_final or bool(guess and guess.accuracy >= _TRUSTED_ACCURACY)
    return Opinion(dict(zip(map(json.dumps, options), softmax(scores).tolist(), strict=True)), is_final)


def _read(
    wording: Wording, phrases: tuple[str, ...], truths: list[bool] | None, guess: Guess | None, reader: Reader
) -> tuple[Array, bool]:
    """The options' scores, and whether the chat model has nothing to add."""
    may_be_a_fact = wording.is_name and len(phrases) <= MANY_OPTIONS
    if truths:
        scores = reader.truth(wording) * np.array(truths) + (guess.scores if guess else 0)
    elif guess and guess.accuracy >= _TRUSTED_ACCURACY and len(phrases) > MANY_OPTIONS:
        # Among many labels, names say less than good examples do.
        scores = guess.scores
    elif guess:
        scores = guess.scores + _TRUST_IN_NAMES * reader.nearness(wording, phrases)
        chances = softmax(scores)
        likeliest = np.argsort(-chances, kind="stable")[:_MOST_JUDGED_AFTER_A_LESSON].tolist()
        shortlist = [place for place in likeliest if chances[place] > _WORTH_JUDGING]
        entailment = reader.entailment(wording, phrases, shortlist) if len(shortlist) > 1 else 0
        scores += WEIGHT_OF_ENTAILMENT * entailment
    else:
        scores, is_entailed = reader.choose(wording, phrases)
        may_be_a_fact &= not is_entailed
    return scores, not (wording.remarks or may_be_a_fact) and reader.fits(wording.text)


def _can_end_a_statement(phrases: tuple[str, ...]) -> bool:
    """Codes cannot, though a few among words do no harm. Nor can yes and no, beside a third answer."""
    answers_yes_or_no = len(phrases) <= MANY_OPTIONS and any(phrase in TRUTHS for phrase in phrases)
    return sum(map(is_word, phrases)) > len(phrases) / 2 and not answers_yes_or_no


def _gives_a_rule(remarks: str, options: Mapping[Any, str]) -> bool:
    said = spoken(remarks)
    return any(spoken(str(label)) in said for label in options)
