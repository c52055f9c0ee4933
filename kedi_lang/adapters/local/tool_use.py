"""Tool calls for any chat model, including those whose template, like SmolLM2's, would drop the tools unsaid."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from kedi_lang.adapters.local.answering import write_json
from kedi_lang.adapters.local.grammar import json_rule, whole_grammar, words_rule
from kedi_lang.adapters.local.model import Turn
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.model.question import ToolCall

Function = Mapping[str, Any]
"""A tool as Chat Completions describes it: `name`, `description` and `parameters`."""

# Answering is offered as one more tool, under the name of Pydantic AI's tool for a structured answer.
_FINISH = "final_result"
# Before any call it goes by another name, or a small model would pick it out of habit.
_NONE = "none"
_LEAD = "Next tool:"
_EXAMPLES: tuple[Turn, ...] = (
    ("system", f"Pick the tool that fits the request. Once a tool has returned what you need, pick {_FINISH}."),
    ("user", "Tools:\n- send(to, text): Send a message.\n\nWhat colour is grass?"),
    ("assistant", f"{_LEAD} {_NONE} {{}}"),
    ("user", "Tools:\n- halve(n): Halve a number.\n- tide(port): Find high tide.\n\nWhen is high tide in Brest?"),
    ("assistant", f'{_LEAD} tide {{"port": "Brest"}}'),
    ("user", "tide returned: 16:05"),
    ("assistant", f"{_LEAD} {_FINISH} {{}}"),
    ("user", "Tools:\n- seats_left(show): Count the unsold seats.\n\nHow many seats are left for Tosca?"),
    ("assistant", f'{_LEAD} seats_left {{"show": "Tosca"}}'),
    ("user", "seats_left returned: 43"),
    ("assistant", f"{_LEAD} {_FINISH} {{}}"),
)


def call_line(name: str, arguments: str) -> str:
    return f"{_LEAD} {name} {arguments}"


def result_line(name: str, result: str) -> str:
    return f"{name} returned: {result}"


def next_call(turns: Sequence[Turn], functions: Sequence[Function], must_call: bool, writer: Writer) -> ToolCall | None:
    """The call that the model wants to make, or `None` when it is ready to answer."""
    prompt = writer.model.encode(_with_menu(turns, functions))
    source = "\n".join(text for _, text in turns)
    made = {line for role, text in turns if role == "assistant" for line in text.splitlines()}
    choices: dict[str, Function | None] = {function["name"]: function for function in functions}
    if _FINISH in choices or not must_call:
        has_result = len(turns) > 1 and turns[-2][1].startswith(_LEAD)
        choices[_FINISH if has_result or _NONE in choices else _NONE] = choices.pop(_FINISH, None)
    while True:
        name = next(iter(choices))
        if len(choices) > 1:
            grammar = whole_grammar(f'" " ({words_rule(list(choices))}) (" {{" | " {{\\"" | " {{}}")')
            name = writer.constrained(prompt + writer.model.tokenize(_LEAD), grammar, None).rstrip(' {"}')
        function = choices.pop(name)
        if function is None:
            return None
        name = function["name"]
        schema = {"type": "object", **(function.get("parameters") or {})}
        if name == _FINISH:
            return _tool_call(name, write_json(without_calls(turns), schema, writer))
        grammar = whole_grammar(f'" " value\nvalue: {json_rule(schema, schema)}')
        arguments = writer.constrained(prompt + writer.model.tokenize(f"{_LEAD} {name}"), grammar, source)
        # A small model would make the same call for ever, so it chooses again without that tool.
        if not choices or call_line(name, arguments) not in made:
            return _tool_call(name, arguments)


def without_calls(turns: Sequence[Turn]) -> list[Turn]:
    """The conversation for the answer: each request is preceded by what its tools returned, as facts to read."""
    kept: list[Turn] = []
    call = ""
    for role, text in turns:
        if role == "assistant" and text.startswith(_LEAD):
            call = text.replace(_LEAD, "I looked up")
        elif call and kept:
            kept[-1] = (kept[-1][0], f"{call}. {text}.\nAccording to that: {kept[-1][1]}")
            call = ""
        else:
            kept.append((role, text))
    return kept


def _tool_call(name: str, arguments: str) -> ToolCall:
    return ToolCall(f"call_{uuid.uuid4().hex[:24]}", name, arguments)


def _with_menu(turns: Sequence[Turn], functions: Sequence[Function]) -> list[Turn]:
    """The instructions and the tools open the first message, as they do in the examples."""
    lines = [*(text for role, text in turns if role == "system"), "Tools:"]
    for function in functions:
        if function["name"] != _FINISH:
            parameters = ", ".join((function.get("parameters") or {}).get("properties", {}))
            lines.append(f"- {function['name']}({parameters}): {function.get('description') or ''}")
    (role, first), *later = (turn for turn in turns if turn[0] != "system")
    return [*_EXAMPLES, (role, "\n".join([*lines, "", first])), *later]
