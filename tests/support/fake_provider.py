"""A scripted stand-in for a hosted provider: OpenAI's Chat Completions and Responses APIs on loopback.

A script takes a `Received` and gives text, a dict (a structured answer), a bool (for every field), a `UseTools`, a
`Said` or an aiohttp response; or it raises `HttpError` or `Drop`. It may be async. Without a script, each prompt gets a
valid answer that depends on the prompt alone. `python -m tests.support.fake_provider LATENCY` prints a URL and serves
until its input closes.
"""

import asyncio
import hashlib
import inspect
import json
import math
import sys
import threading
from dataclasses import dataclass, field

from aiohttp import web

KEY = "sk-dummy-0123456789abcdef"
INPUT_TOKENS, OUTPUT_TOKENS = 20, 5


class HttpError(Exception):
    def __init__(self, status, message="refused", headers=None):
        self.status, self.message, self.headers = status, message, headers


class Drop(Exception):
    """Close the connection without a reply."""


class UseTools:
    """Ask for tools: `UseTools(("add", {"a": 1}), ...)`. Arguments given as text are sent as they are."""

    def __init__(self, *calls):
        self.calls = calls


@dataclass
class Said:
    """Text with its details. A stream sends `pieces` one by one, `pause` seconds apart."""

    text: str = ""
    finish: str = "stop"
    refusal: str | None = None
    pieces: list[str] | None = None
    pause: float = 0.0
    tool_calls: list = field(default_factory=list)
    tokens: list | None = None
    """Their log-probabilities are sent to a request that asks for them."""


def in_tokens(*tokens):
    """A reply of these tokens. Each is text or bytes that were certain, or `{token: chance}` with the chosen first."""
    chances = [token if isinstance(token, dict) else {token: 1.0} for token in tokens]
    entries = [[_logprob(*pair) for pair in token.items()] for token in chances]
    text = b"".join(bytes(rivals[0]["bytes"]) for rivals in entries).decode()
    return Said(text, tokens=[{**rivals[0], "top_logprobs": rivals} for rivals in entries])


def sure(chance, **captures):
    """A reply with one capture, whose value had that chance."""
    ((name, value),) = captures.items()
    return in_tokens(f'{{"{name}":', {json.dumps(value): chance}, "}")


def _logprob(token, chance):
    raw = token if isinstance(token, bytes) else token.encode()
    logprob = math.log(chance) if chance else -9999.0
    return {"token": raw.decode(errors="backslashreplace"), "logprob": logprob, "bytes": list(raw)}


class Received:
    """One request. `messages` are in the Chat Completions form for both APIs, with `content` as text."""

    def __init__(self, path, headers, body, query=""):
        self.path, self.headers, self.body, self.query = path, headers, body, query
        self.is_responses = path.endswith("/responses")
        instructions = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        given = body.get("input" if self.is_responses else "messages", [])
        self.messages = instructions + [_as_chat(item) for item in given]
        declared = {tool.get("function", tool)["name"]: tool.get("function", tool) for tool in body.get("tools") or []}
        self.output_tool = declared.pop("final_result", None)
        self.tools = declared
        shape = (body.get("response_format") or {}).get("json_schema") or (body.get("text") or {}).get("format") or {}
        tool = self.output_tool or {}
        self.schema = tool.get("parameters") or tool.get("input_schema") or shape.get("schema")
        self.prompts = self._texts("user")
        self.prompt = self.prompts[-1] if self.prompts else ""
        self.system = "\n".join(self._texts("system", "developer")) or None
        self.tool_results = self._texts("tool")

    def _texts(self, *roles):
        return [message["content"] for message in self.messages if message["role"] in roles]


def _as_chat(item):
    if item.get("type") == "function_call_output":
        return {"role": "tool", "content": item["output"], "tool_call_id": item["call_id"]}
    content = item.get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    return {"role": "assistant", **item, "content": text}


def made_up(request):
    """A valid answer that is the same for the same prompt."""
    seed = hashlib.sha256(request.prompts[0].encode(errors="replace")).hexdigest()[:8]
    return sample_of(request.schema, seed, request.schema.get("$defs", {})) if request.schema else f"reply-{seed}"


def sample_of(schema, seed, definitions):
    number = int(seed, 16)
    if "$ref" in schema:
        return sample_of(definitions[schema["$ref"].rpartition("/")[2]], seed, definitions)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return choices[number % len(choices)]
    if "anyOf" in schema:
        return sample_of(schema["anyOf"][0], seed, definitions)
    match schema.get("type"):
        case "object":
            return {name: sample_of(inner, seed, definitions) for name, inner in schema.get("properties", {}).items()}
        case "array":
            return [sample_of(schema.get("items", {}), seed, definitions)]
        case "integer" | "number":
            return schema.get("minimum", number % 100 if "maximum" not in schema else schema["maximum"])
        case "boolean":
            return number % 2 == 0
        case "null":
            return None
    return {"date": "2030-01-02", "date-time": "2030-01-02T03:04:05"}.get(schema.get("format"), f"text-{seed}")


class FakeProvider:
    def __init__(self, script=None, latency=0.0, *, keep_requests=True):
        self.script, self.latency, self._keeps = script or made_up, latency, keep_requests
        self.requests = []
        self.in_flight = self.peak = 0

    @property
    def env(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY, "KEDI_ADAPTER_MODEL": "openai-chat:fake"}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="fake-provider", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def application(self):
        return web.Application(client_max_size=2**26)

    async def _start(self):
        application = self.application()
        application.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, http):
        request = Received(http.path, http.headers, await http.json(), http.query_string)
        if self._keeps:
            self.requests.append(request)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(self.latency)
            answer = self.script(request)
            answer = await answer if inspect.isawaitable(answer) else answer
        except HttpError as error:
            return web.json_response({"error": {"message": error.message}}, status=error.status, headers=error.headers)
        except Drop:
            http.transport.abort()
            return web.Response()
        finally:
            self.in_flight -= 1
        if isinstance(answer, web.StreamResponse):
            return answer
        said = _as_said(answer, request)
        whole, events = (_response, _response_events) if request.is_responses else (_completion, _completion_events)
        if not request.body.get("stream"):
            return web.json_response(whole(said, request))
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(http)
        for event in events(said, request):
            await stream.write(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
            await asyncio.sleep(said.pause)
        return stream


def _as_said(answer, request):
    if isinstance(answer, bool):
        answer = dict.fromkeys(request.schema["properties"], answer)
    if isinstance(answer, dict):
        answer = UseTools(("final_result", answer)) if request.output_tool else json.dumps(answer)
    if isinstance(answer, UseTools):
        calls = [
            (f"call_{len(request.messages)}_{index}", name, given if isinstance(given, str) else json.dumps(given))
            for index, (name, given) in enumerate(answer.calls)
        ]
        return Said(finish="tool_calls", tool_calls=calls)
    return Said(answer) if isinstance(answer, str) else answer


def _pieces(said):
    return said.pieces or [said.text[start : start + 7] for start in range(0, len(said.text), 7)]


def _completion(said, request):
    message = {"role": "assistant", "content": "".join(_pieces(said)) or None, "refusal": said.refusal}
    if said.tool_calls:
        message["tool_calls"] = [
            {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for index, (call_id, name, arguments) in enumerate(said.tool_calls)
        ]
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    logprobs = {"content": said.tokens, "refusal": None} if said.tokens and request.body.get("logprobs") else None
    return {
        "id": "completion",
        "object": "chat.completion",
        "created": 1,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": said.finish, "logprobs": logprobs}],
        "usage": {**usage, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS},
    }


def _completion_events(said, request):
    whole = {**_completion(said, request), "object": "chat.completion.chunk"}
    opening = {**whole["choices"][0]["message"], "content": None}
    for delta in [opening, *({"content": piece} for piece in _pieces(said))]:
        yield {**whole, "usage": None, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**whole, "choices": [{"index": 0, "delta": {}, "finish_reason": said.finish}]}
    yield "[DONE]"


def _response(said, request):
    output = [
        {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name, "arguments": arguments}
        for call_id, name, arguments in said.tool_calls
    ]
    if not output:
        text = {"type": "output_text", "text": "".join(_pieces(said)), "annotations": []}
        if said.tokens and "message.output_text.logprobs" in (request.body.get("include") or ()):
            text["logprobs"] = said.tokens
        content = {"type": "refusal", "refusal": said.refusal} if said.refusal else text
        output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [content]}]
    is_cut = said.finish == "length"
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": request.body["model"],
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "output": output,
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _response_events(said, request):
    whole = _response(said, request)
    yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        opened = {**item, "content": []} if item["type"] == "message" else item
        yield {"type": "response.output_item.added", "output_index": index, "item": opened}
        for piece in _pieces(said):
            yield {"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


if __name__ == "__main__":
    with FakeProvider(latency=float(sys.argv[1]), keep_requests=False) as provider:
        print(provider.url, flush=True)
        sys.stdin.read()
