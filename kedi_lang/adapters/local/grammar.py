"""JSON schemas as llguidance grammars.

A schema that llguidance cannot compile does not fail: it turns every constraint off. So only keywords that it knows
are passed on, and validation of the reply enforces the rest.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

Schema = Mapping[str, Any]

_PLAIN_KEYWORDS = frozenset(
    {"$ref", "type", "const", "enum", "required", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
)
# llguidance sets memory aside for each item, and aborts the process when it gets none.
_MOST_ITEMS = 10_000
_FORMATS = frozenset({"date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_CLOCK = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6})?)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?"
_URL_PART = r"[A-Za-z0-9._~:/?#@!$&()*+,;=%-]"
# llguidance's own times require a time zone, which the model would have to invent.
_FORMAT_PATTERNS = {
    "time": f"^{_CLOCK}$",
    "date-time": f"^[0-9]{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T{_CLOCK}$",
    "uri": f"^[a-z]+://{_URL_PART}+$",
}
_UNSUPPORTED_REGEX = re.compile(r"\(\?(<?[=!]|P=|[>(#])|\\[1-9bBAZz]")
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


def line_grammar(rule: str, *, is_number: bool) -> str:
    """What follows a lead-in: a space, the value and the end of the line.

    A model that may not write a full stop or a unit after a number writes more digits.
    """
    ending = r"/\.?\n|%| [A-Za-z]{1,12}/" if is_number else r'"\n"'
    return whole_grammar(f'" " value {ending}\nvalue: {rule}')


def whole_grammar(rule: str) -> str:
    return f"%llguidance {{}}\nstart: {rule}"


def json_rule(schema: Schema, root: Schema) -> str:
    """`root` is the schema whose `$defs` this one may refer to."""
    definitions = {name: _decodable(part) for name, part in root.get("$defs", {}).items()}
    return "%json " + json.dumps({**_decodable(schema), "$defs": definitions, "x-guidance": _LAYOUT})


def number_rule(schema: Schema, root: Schema) -> str:
    """Unless it has bounds, a number may be copied with its thousands separators."""
    if _decodable(schema).keys() != {"type"}:
        return json_rule(schema, root)
    fraction = r"(\.[0-9]{1,15})?" if schema["type"] == "number" else ""
    return f"/-?(0|[1-9][0-9]{{0,29}}|[1-9][0-9]{{0,2}}(,[0-9]{{3}}){{1,9}}){fraction}/"


def string_rule(schema: Schema, root: Schema) -> str:
    """Text that starts with a number needs no quotes: a model that is made to write them fills them with junk."""
    rule = json_rule(schema, root)
    return rule + r' | /[$€£+-]?[0-9][^\n"]*/' if _decodable(schema).keys() == {"type"} else rule


def words_rule(words: list[str]) -> str:
    return " | ".join(json.dumps(word, ensure_ascii=False) for word in words)


def keywords(schema: Schema | bool) -> Schema:
    """`true` and `false` are schemas too, and have none."""
    return {} if isinstance(schema, bool) else schema


def resolve(given: Schema | bool, root: Schema) -> Schema:
    schema = keywords(given)
    if target := keywords(root.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2], {})):
        return {**target, **{key: value for key, value in schema.items() if key != "$ref"}}
    return schema


def _decodable(schema: Schema | bool) -> Any:
    if isinstance(schema, bool):
        return schema
    kept = {key: value for key, value in schema.items() if key in _PLAIN_KEYWORDS}
    kept |= {key: schema[key] for key in ("minItems", "maxItems") if key in schema and schema[key] <= _MOST_ITEMS}
    for key in ("items", "additionalProperties"):
        if key in schema:
            kept[key] = _decodable(schema[key])
    for key, name in (("anyOf", "anyOf"), ("oneOf", "anyOf"), ("allOf", "allOf"), ("prefixItems", "prefixItems")):
        if key in schema:
            kept[name] = [_decodable(part) for part in schema[key]]
    if "properties" in schema:
        kept["properties"] = {name: _decodable(part) for name, part in schema["properties"].items()}
        kept.setdefault("additionalProperties", not schema["properties"])
    if keys := [key for key in keywords(schema.get("propertyNames", {})).get("enum", ()) if isinstance(key, str)]:
        kept["properties"] = dict.fromkeys(keys, kept.get("additionalProperties", True))
        kept["additionalProperties"] = False
    if schema.get("type") == "integer" and isinstance(schema.get("multipleOf"), int):
        kept["multipleOf"] = schema["multipleOf"]
    pattern = schema.get("pattern") or _FORMAT_PATTERNS.get(schema.get("format", ""))
    if pattern and not _UNSUPPORTED_REGEX.search(pattern):
        kept["pattern"] = pattern
    elif schema.get("format") in _FORMATS:
        kept["format"] = schema["format"]
    return kept
