"""Validates a reply that pydantic alone would refuse or misread."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.loose_json import SeveralReadings, brief_repr, value_in
from kedi_lang.model.slips import CHOICES, HAS_VALIDATOR, KIND, TIMESTAMP, Reader, Reading, Schema

_ANY = {"type": "any"}
# Many digits, a last zero or an exponent.
_LOST_IN_A_FLOAT = r"-?(?:[\d.]{16}|\d++\.\d++(?<=0)|[\d.]++[eE])"
_MISREAD = {"date": f'"{TIMESTAMP}"', "datetime": f'"{TIMESTAMP}"', "decimal": _LOST_IN_A_FLOAT}


class CarefulReader:
    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self._adapter = adapter
        self._guide = adapter.json_schema(schema_generator=_Guide)

    def misread_text(self) -> re.Pattern[str] | None:
        """Finds what pydantic would accept but get wrong: digits for a date, or a float for a `Decimal`."""
        patterns = {
            (f'"{name}"\\s*+:' if name and re.fullmatch(r"\w+", name, re.ASCII) else r"[:,\[{]") + rf"\s*+{misread}"
            for name, misread in _misread_places(self._guide, None)
        }
        return re.compile("|".join(patterns)) if patterns else None

    def read(self, text: str) -> tuple[Any, str]:
        """The validated value, and the JSON that it was read as. Raises what validation raises."""
        whole = reading_of(text, self._guide)
        # A validator of the user's may want a slip as it came. A float, though, has lost digits by then.
        spared = (
            whole if whole.fits and not whole.needs_python else reading_of(text, self._guide, spares_validated=True)
        )
        readings = [whole] if spared.needs_python or spared == whole else [spared, whole]
        if whole.is_rounded and whole.is_taken and not whole.is_misread:
            readings.reverse()
        failures: dict[bool, Exception] = {}
        for reading in readings:
            try:
                return self._validated(reading), reading.text
            except Exception as error:
                failures[reading is whole] = error
        raise failures[True]

    def _validated(self, reading: Reading) -> Any:
        if reading.refusal:
            raise InvalidReplyError(reading.refusal)
        if reading.needs_python:
            # Lax validation guesses, so its result counts only if each part was already of the right kind.
            value = self._adapter.validate_python(reading.value, strict=False)
            if reading.fits:
                return value
        return self._adapter.validate_json(reading.text, strict=True)


def reading_of(text: str, schema: Schema, *, spares_validated: bool = False) -> Reading:
    try:
        return Reader(schema, spares_validated=spares_validated).read(value_in(text), schema)
    except SeveralReadings as error:
        raise InvalidReplyError(str(error)) from None
    except RecursionError:
        raise InvalidReplyError("it cannot be checked as JSON: it or its schema is nested too deeply") from None
    except (ValueError, ArithmeticError):
        raise InvalidReplyError(f"it is not JSON: {brief_repr(text)}") from None


def _misread_places(schema: Any, field: str | None) -> Iterator[tuple[str | None, str]]:
    """Each with the name of the field whose own value it is, if any."""
    if not isinstance(schema, dict):
        return
    if schema.get(KIND) in _MISREAD:
        yield field, _MISREAD[schema[KIND]]
    for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from _misread_places(member, field)
    for name, member in schema.get("properties", {}).items():
        yield from _misread_places(member, name)
    unnamed = [schema.get(keyword) for keyword in ("items", "additionalProperties", "propertyNames")]
    for member in (*unnamed, *schema.get("prefixItems", ()), *schema.get("$defs", {}).values()):
        yield from _misread_places(member, None)


class _Guide(GenerateJsonSchema):
    """What the validator takes, whatever the type tells the model. It is never sent."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        return super().generate_inner({**schema, "metadata": {}})

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def _update_class_schema(self, json_schema: JsonSchemaValue, cls: type[Any], config: ConfigDict) -> None:
        # Without json_schema_extra, whose code expects the usual schema.
        super()._update_class_schema(json_schema, cls, ConfigDict(extra=config.get("extra")))

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        return {KIND: schema["type"]}

    datetime_schema = decimal_schema = date_schema

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        return {"allOf": [self.generate_inner(schema["schema"])], HAS_VALIDATOR: True}

    function_wrap_schema = function_before_schema

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().literal_schema(schema), CHOICES: tuple(schema["expected"])}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        keys, values = (self.generate_inner(schema.get(f"{part}_schema", _ANY)) for part in ("keys", "values"))
        return {"type": "object", "propertyNames": keys, "additionalProperties": values}
