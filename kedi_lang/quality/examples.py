"""`with_examples`: shows the model the labelled rows that are most like the one it is asked about."""

from __future__ import annotations

import inspect
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from kedi_lang.model.errors import ConfigurationError, KediExecutionError
from kedi_lang.model.identity import attachment_as_json
from kedi_lang.model.media.references import holds_media
from kedi_lang.model.question import Example, Lesson
from kedi_lang.quality.expected import labelled
from kedi_lang.quality.rehearsal import example_from, unfit
from kedi_lang.quality.variants import Attempt, Variant, innermost, layers_of
from kedi_lang.runtime.mappable import Mappable, Workings
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.wishes import Wishes
from kedi_lang.tables.choices import fingerprint, recorded_choice
from kedi_lang.tables.similarity import Vectors, Wordless, texts_in, vectors
from kedi_lang.tables.survey import Survey

MOST_EXAMPLES = 100


class Taught(Variant):
    def __init__(self, inner: Mappable, rows: Any, expected: Any, k: int, constants: Mapping[str, Any]) -> None:
        if type(k) is not int or not 1 <= k <= MOST_EXAMPLES:
            raise ConfigurationError(f"k cannot be {k!r}", hint=f"Give a whole number from 1 to {MOST_EXAMPLES}.")
        if any(isinstance(layer, Taught) for layer in layers_of(inner)):
            hint = "Give all the labelled rows to one with_examples."
            raise ConfigurationError(f"{inner.__name__} has examples already", hint=hint)
        super().__init__(inner)
        given = labelled(inner, rows, expected, constants)
        if not given.wanted:
            raise ConfigurationError("with_examples was given no rows", hint="Label a few rows first.")
        self.k, self._names, self._constants = k, given.rows.caller.names, constants
        self._labelled = list(zip(given.rows, given.wanted, strict=True))
        self._start_over()
        run = Run.within_current(self.session)
        self._digest = run.perform(self._course_for, run).lesson.digest

    @property
    def method(self) -> str:
        return f"with_examples({len(self._labelled):,} rows, k={self.k})"

    def workings(self) -> Workings:
        # Rows wait for the encoder and for each other, which they cannot do in fibers.
        usual = super().workings()
        return usual._replace(text=f"{usual.text} {self._digest}", is_whole=False)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | dict.fromkeys(("_lock", "_course", "_checked_for"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._start_over()

    def answer(self, run: Run, wishes: Wishes, attempt: Attempt, given: inspect.BoundArguments) -> Any:
        course = self._course_for(run)
        whole = inspect.BoundArguments(given.signature, dict(given.arguments))
        whole.apply_defaults()
        text = _text_of(whole.arguments[name] for name in self._names)
        facts = course.digest_of_texts, self.k, text
        places = recorded_choice(run, "examples", facts, partial(course.nearest, run, text, self.k))
        shown = tuple(course.lesson.examples[place] for place in places)
        return attempt(self.inner, wishes._replace(examples=shown, lesson=course.lesson))

    def _start_over(self) -> None:
        self._lock = threading.Lock()
        self._course: _Course | None = None
        self._checked_for: object = None
        self._read = ""

    def _course_for(self, run: Run) -> _Course:
        """A variable in the template may have changed since the last job, and the examples must then follow."""
        with self._lock:
            course, job = self._course, run.context.throttle
            if course is not None and job is not None and job is self._checked_for:
                return course
            # The survey sees plain values, also those that only some rows read. The first example shows any other.
            read = Survey([self.inner], run.session).digest
            if course is None or read != self._read or self._example(run, course.first) != course.lesson.examples[0]:
                course = self._rehearsed(run)
            self._course, self._checked_for, self._read = course, job, read
            return course

    def _rehearsed(self, run: Run) -> _Course:
        positions: dict[Example, int] = {}
        for position in range(len(self._labelled)):
            if (example := self._example(run, position)) is not None:
                positions.setdefault(example, position)
        if not positions:
            raise unfit(self, "makes none for these rows")
        return _Course(positions, [_text_of(self._labelled[position][0]) for position in positions.values()])

    def _example(self, run: Run, position: int) -> Example | None:
        row, wanted = self._labelled[position]
        given = self.__signature__.bind(**dict(zip(self._names, row, strict=True)), **self._constants)
        try:
            return example_from(run, innermost(self), given, wanted)
        except KediExecutionError as error:
            error.message = f"the labelled row at position {position}: {error.message}"
            raise


class _Course:
    """The examples as they read now, each with the text by which it is found."""

    def __init__(self, positions: Mapping[Example, int], texts: list[str]) -> None:
        examples = tuple(positions)
        digest = fingerprint(_words_of(examples))
        self.lesson, self.first = Lesson(examples, digest), positions[examples[0]]
        self.digest_of_texts = fingerprint(texts)
        self._texts, self._lock = texts, threading.Lock()
        self._embedded: tuple[object, Vectors] | None = None

    def nearest(self, run: Run, text: str, k: int) -> list[int]:
        """The most similar one last, next to the question."""
        order = self._each_label_in_turn() if isinstance(text, Wordless) else self._by_likeness(run, text)
        return list(islice((int(place) for place in order if self._texts[place] != text), k))[::-1]

    def _each_label_in_turn(self) -> list[int]:
        ranks: dict[str, Iterator[int]] = defaultdict(count)
        rounds = [next(ranks[example.reply]) for example in self.lesson.examples]
        return sorted(range(len(rounds)), key=rounds.__getitem__)

    def _by_likeness(self, run: Run, text: str) -> Iterable[Any]:
        with self._lock:
            embedder = run.configured().embedder
            if self._embedded is None or self._embedded[0] != embedder:
                self._embedded = embedder, vectors(run, self._texts)
            known = self._embedded[1]
        return np.argsort(-(known @ vectors(run, [text])[0]), kind="stable")


def _words_of(examples: Iterable[Example]) -> Iterator[str]:
    for example in examples:
        yield from (part if isinstance(part, str) else part.name for part in example.parts)
        yield example.reply
        yield from (str(attachment_as_json(one)) for one in example.attachments)


def _text_of(values: Iterable[Any]) -> str:
    texts = [
        text for one in values for text in (texts_in(one) if holds_media(one, or_referables=True) else [render(one)])
    ]
    return (Wordless if texts and all(isinstance(text, Wordless) for text in texts) else str)("\n".join(texts))
