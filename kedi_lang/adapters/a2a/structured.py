"""The structured output extension, for both its sides. JSON travels as text, since protobuf's numbers are doubles."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from a2a.helpers import new_data_part
from a2a.types import AgentCard, AgentExtension, Artifact, Part
from google.protobuf.json_format import MessageToDict

URI = "https://docs.kedi-lang.org/a2a/extensions/structured-output/v1/"
METADATA_KEY = "kediStructuredOutput"
ARTIFACT_NAME = "kedi-structured-output"
MEDIA_TYPE = "application/json"
AS_TEXT, AS_VALUE = "json-utf8", "protobuf-value"

_MOST_SCHEMA_BYTES = 32_768
_EXACT_DOUBLES = 2**53
# Each level of JSON is up to three of protobuf, whose parsers stop at 100.
_DEEPEST_VALUE = 28


class Asked(NamedTuple):
    schema: object
    encoding: str
    """That of the result."""


def declaration() -> AgentExtension:
    params = {
        "version": 1,
        "mode": "request-schema",
        "schemaDialect": "https://json-schema.org/draft/2020-12/schema",
        "maxSchemaBytes": _MOST_SCHEMA_BYTES,
        "resultArtifactName": ARTIFACT_NAME,
        "schemaEncodings": [AS_TEXT, AS_VALUE],
        "resultEncodings": [AS_TEXT, AS_VALUE],
    }
    return AgentExtension(uri=URI, description="Answers in the caller's JSON Schema.", params=params)


def offer_of(card: AgentCard) -> dict[str, Any] | None:
    """The extension's parameters, if the agent has a version that Kedi speaks."""
    offers = (MessageToDict(one.params) for one in card.capabilities.extensions if one.uri == URI)
    return next((o for o in offers if o.get("version") == 1 and o.get("mode") in ("request-schema", "fixed")), None)


def ask_for(schema: Mapping[str, Any], offer: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata of a request. Raises `ValueError` for a schema that this agent cannot be given."""
    text = _compact(schema)
    if len(text.encode()) > (most := int(offer.get("maxSchemaBytes") or _MOST_SCHEMA_BYTES)):
        raise ValueError(f"its schema is larger than the agent's limit of {most:,} bytes")
    asked: dict[str, Any] = {"version": 1, "schemaJson": text}
    if AS_TEXT in (offer.get("resultEncodings") or ()):
        asked["resultEncoding"] = AS_TEXT
    if _fits_protobuf(plain := json.loads(text)):
        asked["schema"] = plain
    elif AS_TEXT not in (offer.get("schemaEncodings") or ()):
        raise ValueError("its schema would change on its way to an agent that takes no JSON text")
    return {METADATA_KEY: asked}


def asked_for(asked: object) -> Asked:
    """From a request's metadata. Raises `ValueError`."""
    if not isinstance(asked, dict) or asked.get("version") != 1:
        raise ValueError(f"{METADATA_KEY} must be an object with version 1")
    if (encoding := asked.get("resultEncoding", AS_VALUE)) not in (AS_TEXT, AS_VALUE):
        raise ValueError(f"resultEncoding must be {AS_TEXT} or {AS_VALUE}")
    if "schemaJson" not in asked:
        return Asked(_with_integers(asked.get("schema")), encoding)
    if not isinstance(text := asked["schemaJson"], str) or len(text.encode()) > _MOST_SCHEMA_BYTES:
        raise ValueError(f"schemaJson must be text of at most {_MOST_SCHEMA_BYTES:,} bytes")
    return Asked(_parsed(text, "schemaJson"), encoding)


def result_part(value: object, encoding: str) -> Part:
    if encoding == AS_TEXT:
        return Part(raw=_compact(value).encode(), media_type=MEDIA_TYPE)
    if not _fits_protobuf(value):
        raise ValueError(f"the result would change as a data part; ask for resultEncoding {AS_TEXT}")
    return new_data_part(value, MEDIA_TYPE)


def result_text(artifacts: Sequence[Artifact]) -> str:
    """The JSON of a finished task. Raises `ValueError`."""
    results = [one for one in artifacts if one.name == ARTIFACT_NAME]
    if len(results) != 1:
        raise ValueError(f"it has {len(results)} artifacts named {ARTIFACT_NAME}")
    parts = [part for part in results[0].parts if part.HasField("raw")] or list(results[0].parts)
    if len(parts) != 1 or parts[0].WhichOneof("content") not in ("raw", "data"):
        raise ValueError("its artifact does not have one raw or data part")
    if parts[0].HasField("data"):
        return data_text(parts[0])
    _parsed(text := parts[0].raw.decode(), "it")
    return text


def data_text(part: Part) -> str:
    return _compact(_with_integers(MessageToDict(part.data)))


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _parsed(text: str, subject: str) -> object:
    try:
        json.dumps(value := json.loads(text), ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{subject} is not JSON with finite numbers and whole characters: {error}") from None
    return value


def _fits_protobuf(value: object, depth: int = 0) -> bool:
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return depth < _DEEPEST_VALUE and all(_fits_protobuf(member, depth + 1) for member in members)
    if isinstance(value, int):
        return abs(value) < _EXACT_DOUBLES
    return not isinstance(value, float) or math.isfinite(value)


def _with_integers(value: Any) -> Any:
    """Whole doubles as integers. One that may have been rounded stays a float, which no `int` capture takes."""
    if isinstance(value, dict):
        return {key: _with_integers(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_integers(member) for member in value]
    if type(value) in (int, float):
        return int(value) if abs(value) < _EXACT_DOUBLES and value == int(value) else float(value)
    return value
