"""What is learned from the labelled rows of a `with_examples`, once for all the rows that it is asked about."""

from __future__ import annotations

import json
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from kedi_lang.adapters.local.classifier.fields import Field, Path, value_at
from kedi_lang.adapters.local.classifier.learner import Guess, Learner
from kedi_lang.adapters.local.classifier.reading import Reader, phrases_of
from kedi_lang.adapters.local.classifier.tagger import Tagger, Words, count_words, tags_of, words_of
from kedi_lang.adapters.local.classifier.wording import text_of
from kedi_lang.model.question import Lesson, Question

# Learning takes time by the cube of these.
_MOST_ROWS, _MOST_TAGGED_WORDS = 3000, 3000
_FEWEST_TAGGED_ROWS = 20
_LEAST_SHARE_COPIED = 0.8
_FOLDS = 5
_REMEMBERED = 8

_courses: OrderedDict[object, Course] = OrderedDict()


def course_for(question: Question, lesson: Lesson, fields: Sequence[Field]) -> Course:
    key = lesson.digest, question.substituted, len(question.parts), repr(fields)
    course = _courses[key] = _courses.pop(key) if key in _courses else Course(question, lesson, fields)
    if len(_courses) > _REMEMBERED:
        _courses.popitem(last=False)
    return course


class Course:
    def __init__(self, question: Question, lesson: Lesson, fields: Sequence[Field]) -> None:
        alike = [one for one in lesson.examples if list(map(type, one.parts)) == list(map(type, question.parts))]
        # A value that is the same in every row is a part of the question.
        varying = [place for place in question.substituted if len({one.parts[place] for one in alike}) > 1]
        self._places = varying or question.substituted
        self._replies = {text_of(one.parts, self._places): json.loads(one.reply) for one in alike}
        self._texts = [field for field in fields if field.is_text and self._is_copied(field)]
        self._learners: dict[Path, Learner | None] = {}
        self._taggers: dict[int | None, Tagger[Path]] = {}
        self._tagged: list[tuple[Words, list[int]]] | None = None

    def guess(self, question: Question, field: Field, options: Mapping[Any, str], reader: Reader) -> Guess | None:
        if field.path not in self._learners:
            places, seen = {json.dumps(label): place for place, label in enumerate(options)}, Counter[int]()
            labelled = []
            for text, reply in self._replies.items():
                if (place := places.get(json.dumps(value_at(reply, field.path)))) is not None:
                    seen[place] += 1
                    labelled.append((seen[place], text, place))
            kept = {text: place for _, text, place in sorted(labelled)[:_MOST_ROWS]}
            with reader.waiter.untimed():
                self._learners[field.path] = Learner(kept, phrases_of(options), reader) if kept else None
        learner = self._learners[field.path]
        return learner.guess(text_of(question.parts, self._places), reader) if learner else None

    def find(self, question: Question, reader: Reader) -> tuple[Mapping[Path, list[str]], float]:
        """The values of the fields that are copied from the text, if enough rows show how, and their probability."""
        if not self._texts or len(self._replies) < _FEWEST_TAGGED_ROWS:
            return {}, 1.0
        text = text_of(question.parts, self._places)
        with reader.waiter.untimed():
            rows = self._tagged = self._tag(reader) if self._tagged is None else self._tagged
            if len(rows) < _FEWEST_TAGGED_ROWS * _LEAST_SHARE_COPIED:
                return {}, 1.0
            fold = next((place % _FOLDS for place, (words, _) in enumerate(rows) if words.text == text), None)
            if fold not in self._taggers:
                others = [row for place, row in enumerate(rows) if place % _FOLDS != fold]
                self._taggers[fold] = Tagger([field.path for field in self._texts], others, reader.waiter)
        (words,) = words_of([text], reader.matcher, reader.waiter)
        return self._taggers[fold].find(words) if words else ({}, 1.0)

    def _tag(self, reader: Reader) -> list[tuple[Words, list[int]]]:
        rows: list[tuple[Words, list[int]]] = []
        texts, room = [], _MOST_TAGGED_WORDS
        for text in self._replies:
            if (room := room - count_words(text, room)) < 0:
                break
            texts.append(text)
        for words in filter(None, words_of(texts, reader.matcher, reader.waiter)):
            values = [_values(self._replies[words.text], field) for field in self._texts]
            if (tags := tags_of(words, values)) is not None:
                rows.append((words, tags))
        return rows

    def _is_copied(self, field: Field) -> bool:
        found = [value in text for text, reply in self._replies.items() for value in _values(reply, field)]
        return sum(found) >= _LEAST_SHARE_COPIED * len(found)


def _values(reply: Any, field: Field) -> list[str]:
    value = value_at(reply, field.path)
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str) and one.strip()]
