"""Types that tell a model how to decide."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any

from kedi_lang.model.errors import wrong_type
from kedi_lang.model.labels import Meanings, choices_in, with_note


@dataclass(frozen=True, repr=False)
class UnitInterval:
    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), "ge": 0, "le": 1, "allow_inf_nan": False}

    def __repr__(self) -> str:
        return "from 0 to 1"


Probability = Annotated[float, UnitInterval()]
"""A finite number from 0 to 1. As a capture it is the model's own estimate, which it writes like any other number."""


class BooleanCriteria(Meanings):
    """Describes the outcomes of a `bool` or a `Probability`, as in `Annotated[bool, BooleanCriteria(true="...")]`."""

    def __init__(self, *, true: str | None = None, false: str | None = None) -> None:
        described = {outcome: text for outcome, text in ((True, true), (False, false)) if text is not None}
        super().__init__(_described(described, "BooleanCriteria", 'BooleanCriteria(true="...", false="...")'))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        inner = handler(schema)
        kinds = {member.get("type") for member in inner.get("anyOf", [inner])} - {"null"}
        if kinds not in ({"boolean"}, {"number"}):
            raise wrong_type("BooleanCriteria describes a bool or a Probability", "For a Literal, use ChoiceCriteria.")
        lead = "The probability of true, from 0 to 1." if kinds == {"number"} else ""
        return _with_text(inner, with_note(lead, self.text) if lead else self.text)


class ChoiceCriteria(Meanings):
    """Describes the options of a `Literal` or an enum: `Annotated[Team, ChoiceCriteria({"billing": "Refunds"})]`."""

    def __init__(self, options: Mapping[Any, str]) -> None:
        super().__init__(_described(options, "ChoiceCriteria", 'ChoiceCriteria({"option": "what it means"})'))

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        inner = handler(schema)
        members = [handler.resolve_ref_schema(one) for one in inner.get("anyOf", [inner])]
        if (choices := choices_in({"anyOf": members}, {})) is None:
            raise wrong_type("ChoiceCriteria describes a Literal or an enum", "Put it in Annotated[Literal[...], ...].")
        for option, _ in self.pairs:
            if (option.value if isinstance(option, Enum) else option) not in choices.options:
                hint = f"The options are {', '.join(map(repr, choices.options))}."
                raise wrong_type(f"ChoiceCriteria describes {option!r}, which is not an option", hint)
        return _with_text(inner, self.text)


@dataclass(frozen=True)
class Rubric:
    """Ordered levels, lowest first, that bound a score to 0..N-1: `Annotated[int, Rubric(["calm", "angry"])]`.

    A `float` score keeps fractions, and an `int` one is rounded half up.
    """

    levels: Sequence[str]

    def __post_init__(self) -> None:
        levels = self.levels
        if not (isinstance(levels, list | tuple) and len(levels) > 1 and all(map(_is_text, levels))):
            raise wrong_type("a Rubric needs a list of two or more texts", 'Write Rubric(["calm", "angry"]).')
        object.__setattr__(self, "levels", tuple(levels))

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        if (inner := handler(source))["type"] not in ("int", "float"):
            raise wrong_type("a Rubric describes an int or a float", "Write Annotated[int, Rubric([...])].")
        bounded = {**inner, "ge": 0, "le": len(self.levels) - 1}
        return core_schema.no_info_before_validator_function(self._rounded, bounded) if source is int else bounded

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return _with_text(handler(schema), self.text)

    @property
    def text(self) -> str:
        """What the model is told."""
        return Meanings(tuple(enumerate(self.levels))).text

    def _rounded(self, score: object) -> object:
        return math.floor(score + 0.5) if isinstance(score, float) and 0 <= score <= len(self.levels) - 1 else score


def _described(options: object, name: str, example: str) -> tuple[tuple[Any, str], ...]:
    if not (isinstance(options, Mapping) and options and all(map(_is_text, options.values()))):
        raise wrong_type(f"{name} needs a text for each outcome that it names", f"Write {example}.")
    return tuple(options.items())


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _with_text(schema: dict[str, Any], text: str) -> dict[str, Any]:
    note = schema.get("description")
    return {**schema, "description": with_note(note, text) if note else text}
