"""Tool calls for any chat model, including those whose template, like SmolLM2's, would drop the tools unsaid."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from kedi_lang.adapters.local.grammar import json_rule, whole_grammar, words_rule
from kedi_lang.adapters.local.model import Turn
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.calls.request import ToolCall

Function = Mapping[str, Any]
"""A tool as Chat Completions describes it: `name`, `description` and `parameters`."""

_CALL, _ANSWER = "Call", "Answer"


def call_line(name: str, arguments: str) -> str:
    return f"{_CALL} {name} {arguments}"


def result_line(name: str, result: str) -> str:
    return f"{name} returned: {result}"


def next_call(turns: Sequence[Turn], functions: Sequence[Function], must_call: bool, writer: Writer) -> ToolCall | None:
    """The call that the model wants to make, or `None` when it is ready to answer."""
    prompt = writer.model.encode(_with_menu(turns, functions, must_call))
    source = "\n".join(text for _, text in turns)
    made = {line for role, text in turns if role == "assistant" for line in text.splitlines()}
    choices: dict[str, Function | None] = {f"{_CALL} {function['name']}": function for function in functions}
    if not must_call:
        choices[_ANSWER] = None
    while True:
        choice = next(iter(choices))
        if len(choices) > 1:
            grammar = whole_grammar(f'({words_rule(list(choices))}) (" {{" | " {{\\"" | ":")')
            choice = writer.constrained(prompt, grammar, None).rstrip(' {":')
        function = choices.pop(choice)
        if function is None:
            return None
        schema = {"type": "object", **(function.get("parameters") or {})}
        grammar = whole_grammar(f'" " value\nvalue: {json_rule(schema, schema)}')
        arguments = writer.constrained(prompt + writer.model.tokenize(choice), grammar, source)
        # A small model would make the same call for ever, so it chooses again without that tool.
        if not choices or call_line(function["name"], arguments) not in made:
            return ToolCall(f"call_{uuid.uuid4().hex[:24]}", function["name"], arguments)


def _with_menu(turns: Sequence[Turn], functions: Sequence[Function], must_call: bool) -> list[Turn]:
    lines = [text for role, text in turns if role == "system"]
    lines.append("You have these tools:")
    for function in functions:
        parameters = ", ".join((function.get("parameters") or {}).get("properties", {}))
        lines.append(f"- {function['name']}({parameters}): {function.get('description') or ''}")
    lines.append(f"To use one, write: {call_line('NAME', json.dumps({'parameter': 'value'}))}")
    if not must_call:
        lines.append(f"When no tool is needed, write: {_ANSWER}: your answer")
    return [("system", "\n".join(lines)), *(turn for turn in turns if turn[0] != "system")]
