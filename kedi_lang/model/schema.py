"""The shape that a reply must have. Importing this module imports pydantic."""

from __future__ import annotations

import json
import re
import typing
from collections.abc import Collection, Mapping
from functools import cached_property
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, get_args, get_origin

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import TypedDict

from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.cited import QUOTE
from kedi_lang.model.decisions import Rubric
from kedi_lang.model.errors import wrong_type
from kedi_lang.model.labels import Choices, Meanings, choices_in, with_note
from kedi_lang.model.loose_json import brief_repr, parsed
from kedi_lang.model.typed_dicts import adapter_for

if TYPE_CHECKING:
    from kedi_lang.model.careful_reading import CarefulReader

WHOLE = "output"

_FENCED = re.compile(r"\s*```\w*\s*\n(.*)\n\s*```\s*", re.DOTALL)
_FAULTS_NAMED = 3
_MISREADABLE = ("date", "datetime", "decimal")


class OutputSchema:
    """An object with one required field for each capture."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = dict(fields)
        self._validate_as(TypedDict("Captures", {name: _described(kind) for name, kind in fields.items()}))  # type: ignore[operator]

    def _validate_as(self, shape: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = adapter_for(shape)
            self.json_schema: dict[str, Any] = self._adapter.json_schema(schema_generator=PlainSchema)
        except PydanticUserError as error:
            message = "a model cannot give a value of this type: " + error.message.partition(". ")[0]
            if error.code == "class-not-fully-defined":
                message = "an annotation inside this type names a type that is not defined"
            hint = "Use types that JSON can hold: built-in ones, ~Types, Pydantic models, dataclasses and enums."
            raise wrong_type(message, hint) from None
        self._misread = self._careful.misread_text() if _may_misread(self._adapter.core_schema) else None

    @cached_property
    def _careful(self) -> CarefulReader:
        from kedi_lang.model.careful_reading import CarefulReader

        return CarefulReader(self._adapter)

    @cached_property
    def cites(self) -> bool:
        """Some part of it is `Cited`."""
        return QUOTE in repr(self.json_schema)

    def choices(self, field: str) -> Choices | None:
        """The options of a field that is a choice, with their descriptions. `choices_in` reads deeper parts."""
        return choices_in(self.json_schema.get("properties", {}).get(field), self.json_schema)

    def decode(self, text: str) -> dict[str, Any]:
        """The validated fields. A slip is read if it has exactly one reading; anything else is a fault."""
        values: dict[str, Any] = self._read(text)[0]
        return values

    def _read(self, text: str) -> tuple[Any, str]:
        text = unfenced(text)
        if self._misread is None or not self._misread.search(text):
            try:
                if "NaN" in text or "Infinity" in text:
                    pydantic_core.from_json(text, allow_inf_nan=False)
                values = self._adapter.validate_json(text, strict=True)
                if text.count(":") > len(self.fields):
                    # Of a key that comes twice, pydantic would silently take the later value.
                    parsed(text)
                return values, text
            except Exception:
                # A validator of the user's may raise anything at a slip. If it was none, it does so again below.
                pass
        try:
            return self._careful.read(text)
        except ValidationError as error:
            raise InvalidReplyError("; ".join(map(_fault, error.errors()[:_FAULTS_NAMED]))) from None


class ArgumentSchema(OutputSchema):
    """The arguments of a tool. One that it does not have is a fault."""

    def __init__(self, fields: Mapping[str, Any], optional: Collection[str]) -> None:
        self.fields, self._optional = dict(fields), optional
        members = {
            name: NotRequired[_described(kind)] if name in optional else _described(kind)
            for name, kind in fields.items()
        }
        self._validate_as(with_config(ConfigDict(extra="forbid"))(TypedDict("Arguments", members)))  # type: ignore[operator]

    def as_read(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The validated arguments, and the same as plain JSON with each slip mended, which an approval must judge."""
        keywords, mended = self._read(text)
        return keywords, json.loads(mended)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArgumentSchema, (self.fields, self._optional)


class WholeSchema(OutputSchema):
    """One value, decoded as the field `WHOLE`. A Pydantic model is the reply's own object; other types are wrapped."""

    def __init__(self, annotation: Any) -> None:
        self._is_wrapped = not (isinstance(annotation, type) and issubclass(annotation, BaseModel))
        if self._is_wrapped:
            super().__init__({WHOLE: annotation})
        else:
            self.fields = {name: info.annotation for name, info in annotation.model_fields.items()}
            self._validate_as(annotation)
            if hasattr(annotation, "__kedi_fields__") and (reference := self.json_schema.pop("$ref", None)):
                # Providers take only an object at the root. A Python class keeps the schema that its answers have.
                self.json_schema |= self.json_schema["$defs"][reference.rpartition("/")[2]]

    def decode(self, text: str) -> dict[str, Any]:
        return super().decode(text) if self._is_wrapped else {WHOLE: super().decode(text)}


def unfenced(text: str) -> str:
    """`text` without the Markdown fence that models like to put around JSON."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] if fenced else text


class PlainSchema(GenerateJsonSchema):
    """Without titles, which only repeat the names and cost tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> JsonSchemaValue:
        generated = super().generate(schema, mode)
        for definition in (generated, *generated.get("$defs", {}).values()):
            definition.pop("title", None)
        return generated


def _may_misread(part: Any) -> bool:
    """Whether a part of a core schema holds a type that pydantic reads wrongly from some JSON."""
    if isinstance(part, dict):
        if (kind := part.get("type")) in _MISREADABLE:
            return True
        part = [part.get("schema")] if kind == "default" else [*part.values()]
    return isinstance(part, list | tuple) and any(map(_may_misread, part))


def _described(annotation: Any) -> Any:
    """`annotation` with each text in an `Annotated`, which pydantic ignores, as a description."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        meanings = next((item.text for item in arguments if isinstance(item, Meanings | Rubric)), "")
        metadata = (
            Field(description=with_note(item, meanings)) if isinstance(item, str) else item for item in arguments[1:]
        )
        return Annotated[_described(arguments[0]), *metadata]
    if origin is None or origin is Literal or "Annotated" not in repr(annotation):
        return annotation
    return (typing.Union if origin is UnionType else origin)[tuple(map(_described, arguments))]


def _fault(details: pydantic_core.ErrorDetails) -> str:
    where, given = ".".join(map(str, details["loc"])), brief_repr(details["input"])
    if details["type"] == "json_invalid":
        return f"it is not JSON: {given}"
    if details["type"] == "missing":
        return f"{where} is missing"
    return f"{where or 'it'} is {given} ({details['msg']})"
