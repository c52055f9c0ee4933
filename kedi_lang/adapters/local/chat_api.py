"""Answers one request in the format of OpenAI's Chat Completions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from kedi_lang.adapters.local.answering import write_json, write_text
from kedi_lang.adapters.local.model import Model, Turn
from kedi_lang.adapters.local.tool_use import call_line, next_call, result_line, without_calls
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.adapters.local.writer import Listener, Writer
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.question import ToolCall

Json = dict[str, Any]


def chat(body: Mapping[str, Any], model: Model, waiter: Waiter, listen: Listener | None) -> tuple[Json, str, Json]:
    """The assistant's message, the reason it ended, and the usage."""
    max_tokens = body.get("max_completion_tokens") or body.get("max_tokens")
    writer = Writer(model, waiter, {**body, "max_tokens": max_tokens, "extra_body": body}, listen)
    reply = _reply(body, writer)
    usage = {
        "prompt_tokens": writer.usage.input_tokens,
        "completion_tokens": writer.usage.output_tokens,
        "total_tokens": writer.usage.input_tokens + writer.usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": writer.usage.cached_input_tokens},
    }
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}, "length" if writer.reached_max_tokens else "stop", usage
    call = {
        "index": 0,
        "id": reply.id,
        "type": "function",
        "function": {"name": reply.name, "arguments": reply.arguments},
    }
    return {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls", usage


def _reply(body: Mapping[str, Any], writer: Writer) -> ToolCall | str:
    turns = _turns(body["messages"])
    choice = body.get("tool_choice") or "auto"
    functions = [tool["function"] for tool in body.get("tools") or ()]
    if isinstance(choice, dict):
        functions = [function for function in functions if function["name"] == choice["function"]["name"]]
    if functions and choice != "none" and (call := next_call(turns, functions, choice != "auto", writer)):
        return call
    turns = without_calls(turns)
    wanted = body.get("response_format") or {"type": "text"}
    if wanted["type"] == "text":
        return write_text(turns, writer)
    text = write_json(turns, wanted.get("json_schema", {}).get("schema") or {"type": "object"}, writer)
    writer.listen(text)
    return text


def _turns(messages: Sequence[Mapping[str, Any]]) -> list[Turn]:
    """Tool calls and results become plain turns, and neighbours of one role are joined, as any template accepts."""
    turns: list[Turn] = []
    tool_names = {}
    for message in messages:
        role, text = message["role"], _text(message.get("content") or "")
        for call in message.get("tool_calls") or ():
            tool_names[call["id"]] = call["function"]["name"]
            text = f"{text}\n{call_line(call['function']['name'], call['function']['arguments'])}".lstrip()
        if role == "tool":
            role, text = "user", result_line(tool_names.get(message["tool_call_id"], "The tool"), text)
        elif role == "developer":
            role = "system"
        elif role not in ("system", "user", "assistant"):
            raise ModelCallError(f"a message has the unknown role {role!r}")
        if turns and turns[-1][0] == role:
            text = f"{turns.pop()[1]}\n{text}"
        turns.append((role, text))
    return turns


def _text(content: str | Sequence[Mapping[str, Any]]) -> str:
    if isinstance(content, str):
        return content
    if any(part["type"] != "text" for part in content):
        raise ModelCallError("the embedded model reads only text")
    return "".join(part["text"] for part in content)
