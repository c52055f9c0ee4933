"""What hooks add to a kept answer."""

from __future__ import annotations

from typing import Any

from kedi_lang.model.identity import digest
from kedi_lang.model.question import Question

_NEEDED: dict[object, dict[str, type]] = {
    "user_prompt_submit": {"content": str},
    "pre_tool_use": {
        **dict.fromkeys(("tool_name", "native_tool_name", "description", "origin"), str),
        **dict.fromkeys(("arguments", "metadata"), dict),
    },
}
_OPTIONAL = {"event", "adapter_shortname", "agent_name", "profile_name", "through", "edit", "deny"}


def are_rulings(rulings: object) -> bool:
    return isinstance(rulings, list) and all(isinstance(one, dict) and _is_ruling(one) for one in rulings)


def _is_ruling(ruling: dict[str, Any]) -> bool:
    needed = _NEEDED.get(str(ruling.get("event")))
    if needed is None or ruling.keys() - needed.keys() - _OPTIONAL or not isinstance(ruling.get("through", ""), str):
        return False
    return all(isinstance(ruling.get(name), kind) for name, kind in (needed | {"adapter_shortname": str}).items())


def recipe_of(program: str, question: Question) -> str:
    """The prompt's hooks are part of the program, or `.estimate` would count the answers to other wordings."""
    if question.hooks is None or not (handlers := question.hooks.prompt_handlers):
        return program[:8]
    return digest(program + "".join(map(_text_of, handlers)), 8)


def _text_of(handler: Any) -> str:
    if (code := getattr(handler, "__code__", None)) is None:
        return str(getattr(handler, "__name__", type(handler).__name__))
    read = [handler.__globals__.get(name) for name in code.co_names]
    plain = [value for value in (*code.co_consts, *read) if type(value) in (str, int, float, bool)]
    return repr((code.co_code, code.co_names, plain))
