"""Scripts for `FakeProvider` that have the habits of real servers, and the routes by which Kedi reaches them."""

import json
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web

import kedi
from tests.support import fake_provider
from tests.support.programs import Watcher


class Route(NamedTuple):
    adapter: str
    provider: str
    is_streamed: bool = False

    def __str__(self):
        return f"{self.adapter}-{self.provider}{'-streamed' * self.is_streamed}"

    @contextmanager
    def to(self, model):
        kedi.configure(adapter=self.adapter, model=f"{self.provider}:{model}")
        with Watcher(streaming=self.is_streamed):
            yield


WHOLE_CHAT = [Route(adapter, "openai-chat") for adapter in ("direct", "pydantic", "langchain", "dspy")]
# DSPy is never asked for a stream.
STREAMED_CHAT = [route._replace(is_streamed=True) for route in WHOLE_CHAT[:3]]
CHAT = WHOLE_CHAT + STREAMED_CHAT
RESPONSES = [Route("pydantic", "openai"), Route("pydantic", "openai", True), Route("dspy", "openai")]


def error(status, message="no", /, **members):
    return web.json_response({"error": {"message": message, **members}}, status=status)


def google_error(status, kind, **members):
    return error(status, code=status, details=[{"@type": f"type.googleapis.com/google.rpc.{kind}", **members}])


def event_stream(events):
    def written(event):
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    return web.Response(text="".join(map(written, events)), content_type="text/event-stream")


def pieces_of(answer, request):
    """What the plain fake would send: the events of a stream, or the one whole reply."""
    said = fake_provider._as_said(answer, request)
    if request.body.get("stream"):
        events = fake_provider._response_events if request.is_responses else fake_provider._completion_events
        return list(events(said, request))
    return [(fake_provider._response if request.is_responses else fake_provider._completion)(said, request)]


def sent_as(pieces, request):
    return event_stream(pieces) if request.body.get("stream") else web.json_response(pieces[0])


def edited(answer, edit):
    """A script that gives `answer`, after `edit` has changed the completion or each of its chunks."""

    def script(request):
        pieces = pieces_of(answer, request)
        for piece in pieces:
            if isinstance(piece, dict):
                edit(piece)
        return sent_as(pieces, request)

    return script


def then(*scripts):
    """Each script once, and the last for good."""
    remaining = list(scripts)
    return lambda request: (remaining.pop(0) if remaining[1:] else remaining[0])(request)


def message_of(piece):
    return piece["choices"][0].get("message") or piece["choices"][0]["delta"]


def seen_by_model(request):
    """All that a server which only masks tokens puts into the prompt."""
    return json.dumps([request.messages, request.body.get("tools")])


def schema_holder(request):
    body = request.body
    native = (body.get("response_format") or {}).get("json_schema") or (body.get("text") or {}).get("format")
    return request.output_tool or native or {}


def effort_of(request):
    return request.body.get("reasoning_effort") or (request.body.get("reasoning") or {}).get("effort")


def without_json_schema(answer):
    """DeepSeek."""

    def script(request):
        kind = request.body.get("response_format", {}).get("type")
        if kind == "json_schema":
            return error(400, "This response_format type is unavailable now", type="invalid_request_error")
        if kind == "json_object" and "json" not in seen_by_model(request).lower():
            return error(400, "Prompt must contain the word 'json'", type="invalid_request_error")
        return answer

    return script


def reasoning_model(answer, efforts=("minimal", "low", "medium", "high")):
    """OpenAI's, under any name."""

    def script(request):
        for name, code in [("max_tokens", "unsupported_parameter"), ("temperature", "unsupported_value")]:
            if name in request.body:
                return error(400, f"'{name}' is not supported with this model.", param=name, code=code)
        if (effort := effort_of(request)) not in (None, *efforts):
            message = f"This model does not support '{effort}'. Supported values are: {efforts}."
            return error(400, message, param="reasoning_effort", code="unsupported_value")
        return answer

    return script
