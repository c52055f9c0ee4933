"""Reads a JSON value as its schema means it, wherever a slip has exactly one reading.

What has none, or several, stays as it came, and the validator names the fault.
"""

from __future__ import annotations

import functools
import json
import operator
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, ValidationError, core_schema

from kedi_lang.model.loose_json import WrittenFloat, brief_repr, json_text, parsed

Schema = Mapping[str, Any]

# Keywords for what JSON Schema cannot say about a Python type.
KIND, CHOICES, HAS_VALIDATOR = "x-kedi-kind", "x-kedi-choices", "x-kedi-validator"

TIMESTAMP = r"[-+]?[\d.]++(?:[eE][-+]?\d+)?"
"""Text that pydantic may take for the seconds since 1970."""

_COMPACT_DAY = re.compile(r"(1[5-9]\d\d|2[01]\d\d)(\d\d)(\d\d)")
_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ]00:00(?::00(?:\.0+)?)?Z?)?")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.000")
# A larger float may have been rounded on its way.
_EXACT_FLOATS = 2**53
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_CALENDAR = {
    "date": SchemaValidator(core_schema.date_schema()),
    "datetime": SchemaValidator(core_schema.datetime_schema()),
}
_PLAIN_TYPES = {"null": type(None), "boolean": bool}


@dataclass(frozen=True, slots=True)
class Reading:
    text: str
    """As the model should have written it."""
    value: Any
    """The same as Python data, with the dates, decimals and keys that JSON has no form for."""
    fits: bool = True
    is_taken: bool = True
    """The validator takes the value as it came, rightly or not."""
    is_misread: bool = False
    """It would take a number for a time in 1970."""
    is_rounded: bool = False
    """It would make a `Decimal` from a float."""
    needs_python: bool = False
    """`text` does not say it all, so `value` is the one to validate."""
    fields: int = 0
    """How many fields of records it fills. Of a union's members, pydantic prefers the one with the most."""
    refusal: str = ""
    """A fault that the validator would not see."""


class Reader:
    """For one reply. With `spares_validated`, a value that the user's own validator sees first is left to it."""

    def __init__(self, root: Schema, *, spares_validated: bool = False) -> None:
        self._root, self._spares_validated = root, spares_validated
        self._is_validated = False
        # Without this, a union of records that hold that union takes exponential time. It keeps each id in use.
        self._known: dict[tuple[int, str, bool], tuple[object, Reading]] = {}

    def read(self, value: Any, schema: Any) -> Reading:
        if not isinstance(schema, dict):
            return _as_it_came(value, fits=schema is not False)
        if schema.get(HAS_VALIDATOR) and not self._is_validated:
            return _as_it_came(value) if self._spares_validated else self._validated(value, schema)
        if isinstance(schema.get("$ref"), str):
            return self._referred(value, schema["$ref"])
        if "enum" in schema or "const" in schema:
            return _choice(value, schema)
        if schema.get(KIND) == "decimal":
            return self._decimal(value)
        if schema.get(KIND) in _CALENDAR:
            return self._calendar(value, schema[KIND])
        kind = schema.get("type", "object" if "properties" in schema and isinstance(value, dict) else None)
        if isinstance(kind, list):
            return self._union(value, [{**schema, "type": one} for one in kind])
        if kind is not None:
            return self._typed(value, kind, schema)
        if members := schema.get("anyOf") or schema.get("oneOf"):
            return self._union(value, members)
        return self.read(value, schema["allOf"][0]) if len(schema.get("allOf", ())) == 1 else _as_it_came(value)

    def _validated(self, value: Any, schema: Schema) -> Reading:
        self._is_validated = True
        reading = self.read(value, schema)
        self._is_validated = False
        # What a validator passes on is Python data, in which strict validation takes no text for a date.
        return replace(reading, needs_python=True)

    def _referred(self, value: Any, reference: str) -> Reading:
        key = id(value), reference, self._is_validated
        if key not in self._known:
            target: Any = self._root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            self._known[key] = value, self.read(value, target if reference == "#" or "/" in reference else None)
        return self._known[key][1]

    def _typed(self, value: Any, kind: str, schema: Schema) -> Reading:
        if kind == "string":
            return _as_it_came(value, fits=isinstance(value, str) and _allows(schema, value))
        if isinstance(value, str):
            inner = value if _MAY_BE_THOUSANDS.fullmatch(value.strip()) else _unquoted(value)
            reading = None if isinstance(inner, str) else self._typed(inner, kind, schema)
            if reading is None or not (reading.fits or isinstance(inner, list | dict)):
                return _as_it_came(value, fits=False)
            return replace(reading, is_taken=False)
        if kind == "object" and isinstance(value, dict):
            return self._object(value, schema)
        if kind == "array" and isinstance(value, list):
            return self._array(value, schema)
        if kind in ("integer", "number") and _is_number(value):
            return _number(value, kind, schema)
        return _as_it_came(value, fits=type(value) is _PLAIN_TYPES.get(kind))

    def _array(self, items: list[Any], schema: Schema) -> Reading:
        first, rest = schema.get("prefixItems", ()), schema.get("items")
        parts = [self.read(item, first[index] if index < len(first) else rest) for index, item in enumerate(items)]
        fits = schema.get("minItems", 0) <= len(items) <= schema.get("maxItems", len(items))
        return _whole(f"[{','.join([part.text for part in parts])}]", [part.value for part in parts], parts, fits)

    def _object(self, given: dict[str, Any], schema: Schema) -> Reading:
        properties = schema.get("properties", {})
        others = None if "patternProperties" in schema else schema.get("additionalProperties")
        missing = [name for name in schema.get("required", ()) if name not in given]
        keys, items = [], []
        for name, item in given.items():
            if name in properties:
                key = Reading(json.dumps(name), name, fields=1)
            elif missing and (field := _choice(name, {"enum": [*properties]})).value in missing:
                key = replace(field, fields=1)
            else:
                key = self._key(name, schema.get("propertyNames"))
            keys.append(key)
            items.append(self.read(item, properties[key.value] if key.fields else others))
        values = {key.value: item.value for key, item in zip(keys, items, strict=True)}
        text = ",".join([f"{key.text}:{item.text}" for key, item in zip(keys, items, strict=True)])
        whole = _whole(f"{{{text}}}", values, keys + items, all(name in values for name in missing))
        if len(values) < len(given):
            return replace(whole, fits=False, refusal=f"some of the keys {brief_repr([*given])} mean the same")
        return whole

    def _key(self, name: str, schema: Any) -> Reading:
        reading = self.read(name, schema)
        if isinstance(reading.value, list | dict):
            return _as_it_came(name, fits=False)
        if reading.text.startswith('"'):
            return replace(reading, fields=0)
        # JSON has no other way to write this key, and pydantic reads it so unless it is a choice.
        is_taken = reading.fits and "type" in schema and not schema.keys() & {"enum", "const"}
        return replace(reading, text=json.dumps(reading.text), is_taken=is_taken, needs_python=not is_taken)

    def _union(self, value: Any, members: Sequence[Any]) -> Reading:
        readings = [self.read(value, member) for member in members]
        best = max((one for one in readings if one.is_taken), key=_preference, default=None)
        chosen = best if best is not None and not best.is_misread else _only(readings, best)
        if chosen is None:
            if best is not None:
                return replace(best, fits=False, refusal=best.refusal or f"{brief_repr(value)} has several readings")
            # With one member to speak of, the validator should name only the faults that remain.
            real = [one for one, member in zip(readings, members, strict=True) if member != {"type": "null"}]
            return real[0] if len(real) == 1 and not real[0].fits else _as_it_came(value, fits=False)
        # As text, a date or a decimal could go to another member, and digits could go to a date.
        has_rivals = sum(member != {"type": "null"} for member in members) > 1
        is_misread = best is not None and best.is_misread
        is_retyped = has_rivals and (is_misread or _holds_more_than_json(chosen, value))
        return replace(
            chosen, is_taken=best is not None, is_misread=is_misread, needs_python=chosen.needs_python or is_retyped
        )

    def _decimal(self, value: Any) -> Reading:
        if isinstance(value, WrittenFloat):
            return Reading(json.dumps(value.text), Decimal(value.text), is_rounded=True)
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            return Reading(json.dumps(value), value if self._is_validated else Decimal(value))
        return _as_it_came(value, fits=type(value) is int)

    def _calendar(self, value: Any, kind: str) -> Reading:
        if not (isinstance(value, str) or type(value) is int):
            return _as_it_came(value, fits=False)
        moment = _moment(kind, value)
        is_misread = moment is not None and re.fullmatch(TIMESTAMP, value) is not None  # type: ignore[arg-type]
        is_taken, text = moment is not None, value
        if is_misread or moment is None:
            compact, day = _COMPACT_DAY.fullmatch(str(value)), _DAY.fullmatch(str(value))
            text = "-".join(compact.groups()) if compact else day[1] if day else ""
            moment = _moment(kind, text := text if kind == "date" else f"{text}T00:00:00")
        if moment is None:
            refusal = f"{brief_repr(value)} is no {kind}; write it in ISO 8601, from the year on" if is_misread else ""
            return Reading(json_text(value), value, False, is_taken, is_misread, refusal=refusal)
        return Reading(json.dumps(text), text if self._is_validated else moment, True, is_taken, is_misread)


def _as_it_came(value: Any, *, fits: bool = True) -> Reading:
    return Reading(json_text(value), _plain(value), fits, fits)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return float(value) if isinstance(value, WrittenFloat) else value


def _whole(text: str, value: Any, parts: list[Reading], fits: bool) -> Reading:
    return Reading(
        text,
        value,
        fits and all(part.fits for part in parts),
        fits and all(part.is_taken for part in parts),
        any(part.is_misread for part in parts),
        any(part.is_rounded for part in parts),
        any(part.needs_python for part in parts),
        sum(part.fields for part in parts),
        next((part.refusal for part in parts if part.refusal), ""),
    )


def _preference(reading: Reading) -> tuple[int, bool]:
    return reading.fields, not reading.is_rounded


def _only(readings: list[Reading], misread: Reading | None) -> Reading | None:
    """The one reading of a value that no member of a union takes rightly as it came."""
    fitting = [one for one in readings if one.fits]
    most = max((one.fields for one in (*fitting, misread) if one is not None), default=0)
    fullest = [one for one in fitting if one.fields == most]
    if not fullest or any(one.value != fullest[0].value for one in fullest):
        return None
    # "7.0" is the float rather than the int.
    return max(fullest, key=lambda one: len(one.text))


def _holds_more_than_json(reading: Reading, given: Any) -> bool:
    try:
        json.dumps(reading.value, skipkeys=True)
    except TypeError:
        return reading.text != json_text(given)
    return False


def _choice(value: Any, schema: Schema) -> Reading:
    choices = schema["enum"] if "enum" in schema else [schema["const"]]
    matches = [index for index, choice in enumerate(choices) if _is_same(choice, value)][:1]
    is_taken = bool(matches)
    if not matches and type(value) in (str, int):
        label, inner = str(value), _unquoted(value)
        matches = [
            index
            for index, choice in enumerate(choices)
            if (_differ_in_case_alone(choice, label) if isinstance(choice, str) else _is_same(choice, inner))
        ]
    if len(matches) != 1:
        return _as_it_came(value, fits=False)
    choice, member = choices[matches[0]], schema.get(CHOICES, choices)[matches[0]]
    return Reading(json_text(choice), member, is_taken=is_taken, needs_python=type(member) is not type(choice))


def _is_same(choice: object, value: object) -> bool:
    return choice == value and isinstance(choice, bool) == isinstance(value, bool)


def _differ_in_case_alone(one: str, other: str) -> bool:
    # A capital I may stand for Turkish's dotted or its dotless i, but the two small letters differ.
    is_ambiguous = "I" in one or "I" in other
    return _folded(one, is_ambiguous) == _folded(other, is_ambiguous)


@functools.lru_cache(maxsize=4096)
def _folded(label: str, through_capitals: bool) -> str:
    label = label.strip().upper() if through_capitals else label.strip()
    return unicodedata.normalize("NFD", label.casefold()).replace("i\u0307", "i")


def _unquoted(value: Any) -> Any:
    """The JSON that a string holds, or else `value` itself."""
    if isinstance(value, str) and value.strip() != "None":
        with suppress(ValueError):
            return parsed(value.lower() if value.strip().isalpha() else value)
    return value


def _is_number(value: object) -> bool:
    return type(value) is int or isinstance(value, WrittenFloat)


def _number(value: Any, kind: str, schema: Schema) -> Reading:
    if not all(holds(value, schema[bound]) for bound, holds in _BOUNDS.items() if bound in schema):
        return _as_it_came(value, fits=False)
    if kind == "number" or type(value) is int:
        return _as_it_came(value)
    if abs(value) < _EXACT_FLOATS and Decimal(value.text) == int(value) and not _MAY_BE_THOUSANDS.fullmatch(value.text):
        return Reading(str(int(value)), int(value), is_taken=False)
    return _as_it_came(value, fits=False)


def _allows(schema: Schema, text: str) -> bool:
    if not schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", len(text)):
        return False
    if schema.get("format") not in (None, "binary", "regex", "password", "path") and re.fullmatch(TIMESTAMP, text):
        return False
    return "pattern" not in schema or _matcher(schema["pattern"]).isinstance_python(text)


@functools.lru_cache(maxsize=64)
def _matcher(pattern: str) -> SchemaValidator:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        # It needs Python's engine, which can take very long. The validator still applies it.
        return SchemaValidator(core_schema.str_schema())


def _moment(kind: str, value: object) -> Any:
    try:
        return _CALENDAR[kind].validate_json(json.dumps(value), strict=True)
    except ValidationError:
        return None
