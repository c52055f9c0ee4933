"""What Claude Code and Codex need of their makers' APIs, on loopback: Messages and Responses, streamed.

A script takes a `Heard` and gives text, a dict (a structured answer) or one of `Run`, `Write` and `Use`; or it raises
`HttpError`. It may be async.
"""

import inspect
import itertools
import json
from dataclasses import dataclass

from aiohttp import web

from tests.support.fake_provider import INPUT_TOKENS, OUTPUT_TOKENS, FakeProvider, HttpError

_numbers = itertools.count(1)


@dataclass
class Run:
    """Ask for the agent's own shell tool."""

    command: str


@dataclass
class Write:
    """Ask for the agent's own way to make a file."""

    path: object
    line: str


@dataclass
class Use:
    """Ask for the tool whose name ends with `name`."""

    name: str
    arguments: dict


class Heard:
    def __init__(self, body):
        self.body, self.is_claude = body, "messages" in body
        self.tools = {tool["name"]: tool for tool in body.get("tools", []) if "name" in tool}
        self.text = json.dumps(body)
        if self.is_claude:
            blocks = [
                block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]
            ]
            results = [block.get("content") for block in blocks if block["type"] == "tool_result"]
        else:
            results = [item["output"] for item in body["input"] if item.get("type", "").endswith("_call_output")]
        self.tool_results = [
            text if isinstance(text, str) else "".join(p.get("text", "") for p in text) for text in results
        ]


class FakeAgentApis(FakeProvider):
    def __init__(self):
        super().__init__(lambda heard: "Done.")

    async def _handle(self, http):
        if not http.path.endswith(("/messages", "/responses")):
            return web.json_response({"error": {"message": "not served"}}, status=404)
        self.requests.append(heard := Heard(await http.json()))
        self.in_flight += 1
        try:
            answer = self.script(heard)
            answer = await answer if inspect.isawaitable(answer) else answer
        except HttpError as error:
            body = {"type": "error", "error": {"type": "api_error", "message": error.message}}
            return web.json_response(body, status=error.status)
        finally:
            self.in_flight -= 1
        events = (_message_events if heard.is_claude else _response_events)(answer, heard, next(_numbers))
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return web.Response(text=text, content_type="text/event-stream")


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _message_events(answer, heard, number):
    match answer:
        case dict():
            answer = Use("StructuredOutput", answer)
        case Run(command):
            answer = Use("Bash", {"command": command})
        case Write(path, line):
            answer = Use("Write", {"file_path": str(path), "content": f"{line}\n"})
    if isinstance(answer, Use):
        name = next((name for name in heard.tools if name.rpartition("__")[2] == answer.name), answer.name)
        block, reason = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(json.dumps(answer.arguments))]
    else:
        block, reason = {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": half} for half in _halves(answer)]
    opening = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": heard.body["model"],
        "content": [],
    }
    yield {"type": "message_start", "message": {**opening, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0}}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield from ({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _response_events(answer, heard, number):
    match answer:
        case dict():
            answer = json.dumps(answer)
        case Run(command):
            answer = Use("exec_command", {"cmd": command, "login": False})
        case Write(path, line):
            patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
            answer = Use("exec_command", {"cmd": f"apply_patch <<'END'\n{patch}\nEND", "login": False})
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    if isinstance(answer, Use):
        call = {"call_id": f"call_{number}", "name": answer.name, "arguments": json.dumps(answer.arguments)}
        item = {"type": "function_call", **call}
    else:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "item": item}
        yield from ({"type": "response.output_text.delta", "delta": half} for half in _halves(answer))
        item = {**item, "content": [{"type": "output_text", "text": answer}]}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}
