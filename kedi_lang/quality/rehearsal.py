"""Turns a labelled row into an example, by running the procedure on it with the label in place of a model."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from kedi_lang.model.call_errors import InvalidReplyError, SharedCallError
from kedi_lang.model.cited import Cited
from kedi_lang.model.question import Answer, Example, Message, Question
from kedi_lang.model.usage import NO_USAGE
from kedi_lang.quality.variants import call_with
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.wishes import Wishes
from kedi_lang.tables.records import as_data

_HINT = "Put the template in a procedure of its own that returns its captures, and teach that one."


def example_from(run: Run, function: Mappable, given: inspect.BoundArguments, wanted: Any) -> Example | None:
    """`None` if the procedure needs no model for this row."""
    examples: list[Example] = []

    def stand_in(question: Question) -> Answer:
        if examples:
            raise unfit(function, "makes more than one")
        if question.backend.is_harness:
            raise SharedCallError(f"the {question.backend.name} agent takes no examples", hint="Use a model instead.")
        for reply in _replies(question, wanted):
            with suppress(InvalidReplyError):
                answer = question.answered((Message("assistant", reply),), NO_USAGE)
                examples.append(Example(question.parts, reply, question.attachments))
                return answer
        raise unfit(function, f"has no captures that can hold {wanted!r:.80}")

    result = call_with(run, function, given, Wishes(stand_in=stand_in))
    if examples and as_data(result) != as_data(wanted):
        raise unfit(function, f"returns {result!r:.80} when it has captured {wanted!r:.80}")
    return examples[0] if examples else None


def unfit(function: Mappable, fault: str) -> SharedCallError:
    needs = "with_examples needs a procedure that makes one template call and returns what it captured"
    return SharedCallError(f"{needs}, and {function.__name__} {fault}", hint=_HINT)


def _replies(question: Question, wanted: Any) -> Iterator[str]:
    """The result is the only capture, or else holds the captures by name or in order."""
    if question.output is None:
        yield from [wanted] * isinstance(wanted, str)
        return
    names, data = list(question.output.fields), as_data(wanted)
    readings = [[wanted]] * (len(names) == 1)
    if isinstance(data, Mapping) and data.keys() >= set(names):
        readings.append([data[name] for name in names])
    if isinstance(data, tuple | list) and len(data) == len(names):
        readings.append(list(data))
    for values in readings:
        yield to_json(dict(zip(names, values, strict=True)), by_alias=True, fallback=_as_replied).decode()


def _as_replied(value: Any) -> Any:
    return {"quote": value.quote, "value": value.value} if isinstance(value, Cited) else str(value)
