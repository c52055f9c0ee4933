"""The strict subset of JSON Schema that Codex has its answers decoded under."""

from __future__ import annotations

from typing import Any

from kedi_lang.model.call_errors import ModelCallError

_FORMATS = ("date", "date-time", "duration", "email", "time")
# The reply is still validated against the whole type.
_DROPPED = ("default", "uniqueItems", "discriminator")


def strict(schema: Any, field: str = "the answer") -> Any:
    """`schema` with every object closed and every property required. Raises for what the subset cannot say."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("format", _FORMATS[0]) not in _FORMATS:
        message = f"codex cannot give {field} in the string format {schema['format']}"
        raise ModelCallError(message, hint=f"Capture a str and check it afterwards. It knows {', '.join(_FORMATS)}.")
    result = {key: value for key, value in schema.items() if key not in _DROPPED}
    if schema.get("type") == "object":
        if "properties" not in schema:
            # Closing it would make every answer an empty dict.
            message = f"codex cannot give {field} as a dict with keys of its own choice"
            raise ModelCallError(message, hint="Capture a list of a ~Type with a field for the key.")
        result |= {"additionalProperties": False, "required": list(schema["properties"])}
    for key in schema.keys() & {"properties", "$defs"}:
        result[key] = {name: strict(inner, name) for name, inner in schema[key].items()}
    for key in schema.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
        result[key] = [strict(inner, field) for inner in schema[key]]
    if "items" in schema:
        result["items"] = strict(schema["items"], field)
    return result
