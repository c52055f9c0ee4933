"""Structured output as a tool that the model must call, which every provider with tools can do."""

from __future__ import annotations

from collections.abc import Iterable

from kedi_lang.model.question import Answer, Question, ToolCall
from kedi_lang.model.usage import Usage

OUTPUT_TOOL = "final_result"
OUTPUT_DESCRIPTION = "Give the answer."


def reply_from(text: str, calls: Iterable[ToolCall], usage: Usage, native: object, question: Question) -> Answer:
    """A call of the output tool becomes plain text, because sent back as it came it would need a result."""
    calls = tuple(calls)
    outputs = [call for call in calls if question.output is not None and call.name == OUTPUT_TOOL]
    wanted = tuple(call for call in calls if call not in outputs)
    return Answer(outputs[0].arguments if outputs and not wanted else text, usage, wanted, None if outputs else native)
