"""`Cited[T]`: a value with the words that it rests on."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

if TYPE_CHECKING:
    from kedi_lang.model.quotes import Sources

T = TypeVar("T")

QUOTE = "The words of the text that show the value, copied exactly."
"""Describes the field `quote` to a model, and marks a citation in a JSON Schema."""
SOURCES: ContextVar[Sources | None] = ContextVar("sources", default=None)
"""Set while a reply is read. Not pydantic's context, which the user's own validators would lose."""

_CHARACTERS_AROUND = 200
_MARKED = "background:rgba(255,200,0,0.35);color:inherit"


# No dataclass: for a generic one, pydantic would skip the hooks below.
class Cited(Generic[T]):
    """A `value` with the `quote` that it rests on. Write `Cited[T]` as the type of a capture or a field.

    `quote` is `text[start:end]`, in the substituted text that holds it. As text, a citation is its value.
    """

    __match_args__ = ("value", "quote", "start", "end")

    def __init__(self, value: T, quote: str, start: int, end: int, text: str | None = None) -> None:
        self.value, self.quote, self.start, self.end = value, quote, start, end
        self.text = text
        """It is no field, so tables and JSON leave it out."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cited) and _as_dict(self) == _as_dict(other)

    def __hash__(self) -> int:
        return hash((self.quote, self.start))

    def __repr__(self) -> str:
        return f"Cited(value={self.value!r}, quote={self.quote!r}, start={self.start}, end={self.end})"

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def _repr_html_(self) -> str:
        from kedi_lang.reports.text import CODE, QUIET, ROOM, block, escaped, safe, shortened

        # Keys are hidden before the cuts, which could leave half of one.
        before, after = safe((self.text or "")[: self.start]), safe((self.text or "")[self.end :])
        before = before if len(before) <= _CHARACTERS_AROUND else f"…{before[-_CHARACTERS_AROUND:]}"
        after = after if len(after) <= _CHARACTERS_AROUND else f"{after[:_CHARACTERS_AROUND]}…"
        value, quote = (escaped(shortened(safe(one), ROOM // 20)) for one in (repr(self.value), self.quote))
        return block(
            f'<div style="{CODE}">{value} <span style="{QUIET}">characters {self.start} to {self.end}</span></div>'
            f'<blockquote style="{CODE};margin:0.3em 0">'
            f'{escaped(before)}<mark style="{_MARKED}">{quote}</mark>{escaped(after)}</blockquote>'
        )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema as core

        value = handler.generate_schema(next(iter(get_args(source)), str))
        position = core.typed_dict_field(core.any_schema(), required=False)
        # The quote comes first, so that a model finds its evidence before it decides.
        fields = {"quote": core.typed_dict_field(core.str_schema()), "value": core.typed_dict_field(value)}
        members = core.typed_dict_schema(fields | {"start": position, "end": position})
        located = core.no_info_after_validator_function(_located, members)
        return core.json_or_python_schema(
            json_schema=located,
            python_schema=core.no_info_wrap_validator_function(_checked, located),
            serialization=core.plain_serializer_function_ser_schema(_as_dict),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        """A model is not asked for positions, which it cannot count."""
        value = handler(schema)["properties"]["value"]
        properties = {"quote": {"type": "string", "description": QUOTE}, "value": value}
        return {"type": "object", "properties": properties, "required": ["quote", "value"]}


def _as_dict(cited: Any) -> Any:
    return {name: getattr(cited, name) for name in Cited.__match_args__} if isinstance(cited, Cited) else cited


def _located(members: dict[str, Any]) -> Cited[Any]:
    if (sources := SOURCES.get()) is None:
        if type(members.get("start")) is not int or type(members.get("end")) is not int:
            raise ValueError("outside a model's reply, a citation needs its start and end")
        return Cited(**members)
    if (place := sources.find(members["quote"])) is None:
        raise ValueError(f"the text does not hold the quote {members['quote']!r:.200}; copy its words exactly")
    return Cited(members["value"], place.text[place.start : place.end], place.start, place.end, place.text)


def _checked(given: Any, validate: Any) -> Any:
    """One that exists already keeps its place."""
    if not isinstance(given, Cited):
        return validate(given)
    token = SOURCES.set(None)
    try:
        checked = validate(_as_dict(given))
    finally:
        SOURCES.reset(token)
    checked.text = given.text
    return checked
