"""Structured output as a tool that the model must call, which every provider with tools can do."""

from __future__ import annotations

import json
from collections.abc import Iterable

from kedi_lang.model.json_parts import parts_of
from kedi_lang.model.question import Answer, Question, ToolCall
from kedi_lang.model.shortening import Whole
from kedi_lang.model.usage import Usage

OUTPUT_TOOL = "final_result"
OUTPUT_DESCRIPTION = "Give the answer."


def reply_from(text: str, calls: Iterable[ToolCall], usage: Usage, native: object, question: Question) -> Answer:
    """A call of the output tool becomes plain text, because sent back as it came it would need a result."""
    calls = tuple(calls)
    outputs = [call for call in calls if question.output is not None and call.name == OUTPUT_TOOL]
    wanted = tuple(call for call in calls if call not in outputs)
    if outputs:
        native = Whole(native) if any(name.endswith("context_management") for name in question.settings) else None
    return Answer(outputs[0].arguments if outputs and not wanted else text, usage, wanted, native)


def arguments_text(arguments: object, tool: str, question: Question) -> str:
    """For an SDK that has parsed them. Where a `Decimal` may have been rounded on the way, the model is asked again."""
    schemas = [one.json_schema for one in question.tools if one.name == tool]
    if not schemas and question.output is not None:
        schemas = [question.output.json_schema]
    if any(map(_may_be_rounded, parts_of(arguments))) and any(map(_is_decimal, parts_of(schemas))):
        return "A long number lost digits. Write every number as a string."
    return json.dumps(arguments)


def _may_be_rounded(value: object) -> bool:
    return isinstance(value, float) and (abs(value) >= 1e15 or float(f"{value:.15g}") != value)


def _is_decimal(schema: object) -> bool:
    members = schema.get("anyOf") if isinstance(schema, dict) else None
    return isinstance(members, list) and {"number", "string"} <= {one.get("type") for one in members}
