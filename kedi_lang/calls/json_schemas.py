"""An output schema given as JSON Schema, by a delegating model or a remote caller."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.schema import WHOLE, OutputSchema, unfenced

MOST_SCHEMA_BYTES = 32_768
_DEEPEST = 32
_WHOLE_FLOAT = re.compile(r"\.0++\s*+[,\]}]")


class GivenSchema(OutputSchema):
    """Decodes to the one field `WHOLE`. A schema that cannot be used raises `ValueError`."""

    def __init__(self, schema: object) -> None:
        if not isinstance(schema, dict):
            raise ValueError("the schema must be a JSON object")
        for key, value in _members(schema, 1):
            if key in ("$ref", "$dynamicRef", "$id") and isinstance(value, str) and not value.startswith("#"):
                raise ValueError(f"the schema has a remote {key}")
        if len(json.dumps(schema, separators=(",", ":"), allow_nan=False)) > MOST_SCHEMA_BYTES:
            raise ValueError(f"the schema is larger than {MOST_SCHEMA_BYTES:,} bytes")
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"the schema is not valid: {error.message}") from None
        # Providers take only an object at the root.
        self._is_wrapped = schema.get("type") != "object"
        definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
        wrapped = {"type": "object", "properties": {WHOLE: schema}, "required": [WHOLE], **definitions}
        self.json_schema = wrapped if self._is_wrapped else schema
        self.fields = dict.fromkeys(self.json_schema.get("properties", ()), Any)
        # An empty registry, so that nothing is ever fetched.
        self._validator = Draft202012Validator(self.json_schema, registry=Registry())

    def decode(self, text: str) -> dict[str, Any]:
        try:
            # JSON Schema calls 7.0 an integer, but whoever asked for one expects an int.
            value = self._valid(self._mended(text) if _WHOLE_FLOAT.search(text) else unfenced(text))
        except InvalidReplyError:
            value = self._valid(self._mended(text))
        return {WHOLE: value[WHOLE] if self._is_wrapped else value}

    def _mended(self, text: str) -> str:
        from kedi_lang.model.careful_reading import reading_of

        if (reading := reading_of(text, self.json_schema)).refusal:
            raise InvalidReplyError(reading.refusal)
        return reading.text

    def _valid(self, text: str) -> Any:
        try:
            value = json.loads(text)
            json.dumps(value, allow_nan=False)
            fault = best_match(self._validator.iter_errors(value))
        except (ValueError, RecursionError, Unresolvable) as error:
            raise InvalidReplyError(f"it cannot be checked as JSON: {error}") from None
        if fault is not None:
            raise InvalidReplyError(f"at {fault.json_path}: {fault.message[:300]}")
        return value


def _members(value: object, depth: int) -> Iterator[tuple[object, object]]:
    if depth > _DEEPEST:
        raise ValueError(f"the schema is nested deeper than {_DEEPEST} levels")
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield key, inner
        yield from _members(inner, depth + 1)
