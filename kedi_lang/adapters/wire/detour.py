"""Lets a batch stand in for the network, so that it sends an adapter's very request and the adapter reads the reply."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias


class Request(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes


class Exchange(NamedTuple):
    """A request that has been sent, and its reply."""

    sent: bytes
    status: int
    headers: Mapping[str, str]
    body: bytes


Detour: TypeAlias = Callable[[Request], Reply]
DETOUR: ContextVar[Detour | None] = ContextVar("kedi_detour", default=None)


@contextmanager
def taking(detour: Detour) -> Iterator[None]:
    token = DETOUR.set(detour)
    try:
        yield
    finally:
        DETOUR.reset(token)


def by_way_of(detour: Detour, request: Request) -> Exchange:
    is_streamed = "anthropic-version" in request.headers and json.loads(request.body).get("stream")
    status, body = _as_if_streamed(detour, request) if is_streamed else detour(request)
    kind = "text/event-stream" if is_streamed else "application/json"
    return Exchange(request.body, status, {"content-type": kind}, body)


def _as_if_streamed(detour: Detour, request: Request) -> Reply:
    """Pydantic AI streams from Claude whenever the reply could be long, but a batch takes and gives whole messages."""
    whole = {name: value for name, value in json.loads(request.body).items() if name != "stream"}
    reply = detour(request._replace(body=json.dumps(whole, separators=(",", ":")).encode()))
    if reply.status != 200:
        return reply
    lines = (
        f"event: {kind}\ndata: {json.dumps({'type': kind, **event})}\n\n"
        for kind, event in _events(json.loads(reply.body))
    )
    return Reply(200, "".join(lines).encode())


def _events(message: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "message_start", {"message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        yield (
            "content_block_start",
            {"index": index, "content_block": block | ({"input": {}} if "input" in block else {})},
        )
        if "input" in block:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"], ensure_ascii=False)}
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    ending = {name: value for name, value in message.items() if name.startswith("stop_")}
    yield "message_delta", {"delta": ending, "usage": message["usage"]}
    yield "message_stop", {}
