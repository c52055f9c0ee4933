"""Reads the replies that hold one finished answer and nothing else, in each of three APIs.

A reader gives `None`, or raises one of `ODDITIES`, for any other reply.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import from_json
from typing_extensions import TypedDict

from kedi_lang.adapters.output_tool import OUTPUT_TOOL, arguments_text
from kedi_lang.model.question import Question
from kedi_lang.model.usage import Usage

ODDITIES = (LookupError, TypeError, AttributeError, ValueError)

_EVENT = re.compile(rb"event: (\w+)\ndata: (.*)\n\n")
_THOUGHTS = ("thinking", "redacted_thinking")
_CLAUDES_ENDINGS = {"text": "end_turn", "tool_use": "tool_use"}
_DELTAS = {
    ("text", "text_delta"): "text",
    ("tool_use", "input_json_delta"): "partial_json",
    ("thinking", "thinking_delta"): "thinking",
    ("thinking", "signature_delta"): "signature",
}


class _Rival(TypedDict):
    token: str
    logprob: float
    bytes: list[int] | None


class _Token(_Rival):
    top_logprobs: list[_Rival]


_TOKENS = TypeAdapter(list[_Token])


class Plain(NamedTuple):
    text: str
    usage: Usage
    tokens: list[Any] | None
    """Their log-probabilities."""
    shape: tuple[object, ...]
    """Equal for replies that differ only in what they say and count."""


def completion(body: bytes, question: Question) -> Plain | None:
    reply = from_json(body)
    (choice,), counts = reply["choices"], reply["usage"]
    message = choice["message"]
    if choice["finish_reason"] != "stop" or message.get("refusal") or message.get("tool_calls"):
        return None
    if counts["total_tokens"] != counts["prompt_tokens"] + counts["completion_tokens"]:
        return None
    cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    usage = Usage(counts["prompt_tokens"], counts["completion_tokens"], cached)
    rated = choice.get("logprobs") or {}
    tokens, shape = _checked(rated.get("content")), _shape(counts, reply, choice, message, rated)
    return Plain(message["content"], usage, tokens, (message["role"], choice.get("type"), reply.get("status"), *shape))


def response(body: bytes, question: Question) -> Plain | None:
    reply = from_json(body)
    (*thoughts, message), counts = reply["output"], reply["usage"]
    (content,) = message["content"]
    if (reply["status"], message["type"], content["type"]) != ("completed", "message", "output_text"):
        return None
    if reply.get("incomplete_details") or any(one["type"] != "reasoning" for one in thoughts):
        return None
    cached = (counts.get("input_tokens_details") or {}).get("cached_tokens") or 0
    usage, tokens = Usage(counts["input_tokens"], counts["output_tokens"], cached), _checked(content.get("logprobs"))
    shape = _shape(counts, reply, message, content, *thoughts)
    return Plain(content["text"], usage, tokens, (message.get("phase"), *shape))


def message(body: bytes, question: Question) -> Plain | None:
    """Pydantic AI has Claude stream whenever the reply could be long."""
    is_whole = body.startswith(b"{")
    reply = from_json(body) if is_whole else _gathered(body)
    (*thoughts, block), counts = reply["content"], reply["usage"]
    if reply["stop_reason"] != _CLAUDES_ENDINGS[block["type"]] or any(one["type"] not in _THOUGHTS for one in thoughts):
        return None
    if counts.get("iterations"):
        return None
    if block["type"] == "text":
        text = block["text"]
    elif block["name"] == OUTPUT_TOOL and question.output is not None:
        text = arguments_text(block["input"], OUTPUT_TOOL, question) if is_whole else block["partial_json"]
    else:
        return None
    cached = counts.get("cache_read_input_tokens") or 0
    read = counts["input_tokens"] + cached + (counts.get("cache_creation_input_tokens") or 0)
    shape = _shape(counts, reply, block, *thoughts)
    return Plain(text, Usage(read, counts["output_tokens"], cached), None, (is_whole, reply["type"], *shape))


def _gathered(stream: bytes) -> dict[str, Any]:
    """A whole stream of the usual events as one message, with the text of a tool's input in `partial_json`."""
    *between, rest = parts = _EVENT.split(stream)
    if rest or any(between[::3]) or parts[1] != b"message_start" or parts[-3] != b"message_stop":
        raise ValueError("not a whole stream")
    first, *events, _ = from_json(b"[%b]" % b",".join(parts[2::3]))
    reply: dict[str, Any] = first["message"]
    blocks, pieces, index = reply["content"], list[dict[str, str]](), 0
    opened: dict[str, Any] = {}
    for event in events:
        match event:
            case {"type": "content_block_delta", "index": int(at)} if at == index - 1:
                pieces.append(event["delta"])
            case {"type": "content_block_start", "index": int(at)} if at == index == len(blocks) and not pieces:
                opened, index = event["content_block"], index + 1
            case {"type": "content_block_stop", "index": int(at)} if at == index - 1 == len(blocks):
                blocks.append(_block(opened, pieces))
                pieces = []
            case {"type": "message_delta"} if index == len(blocks) and not pieces:
                reply |= event["delta"]
                reply["usage"] |= {name: count for name, count in event["usage"].items() if count is not None}
            case {"type": "ping"}:
                pass
            case _:
                raise ValueError("an unusual event")
    return reply


def _block(opened: dict[str, Any], deltas: list[dict[str, str]]) -> dict[str, Any]:
    texts: dict[str, list[str]] = {}
    for delta in deltas:
        name = _DELTAS[opened["type"], delta["type"]]
        texts.setdefault(name, [opened.get(name, "")]).append(delta[name])
    return opened | {name: "".join(pieces) for name, pieces in texts.items()}


def _checked(tokens: object) -> list[Any] | None:
    return None if tokens is None else _TOKENS.validate_python(tokens, strict=True)


def _shape(counts: dict[str, Any], *objects: dict[str, Any]) -> list[object]:
    """The name and the type of each member, and whether it is empty."""
    shape: list[object] = []
    for one in (counts, *[inner for inner in counts.values() if type(inner) is dict], *objects):
        values = one.values()
        shape += *one, *map(type, values), *map(bool, values)
    return shape
