"""A loopback stand-in for the APIs of Anthropic, Gemini and Bedrock. A script gives an aiohttp response."""

import json
from typing import NamedTuple

from aiohttp import web

from tests.support.fake_provider import KEY, FakeProvider
from tests.support.server_kinds import event_stream


class Posted(NamedTuple):
    path: str
    headers: dict
    body: dict


class NativeApis(FakeProvider):
    @property
    def env(self):
        keys = ("ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        addresses = ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE", "AWS_ENDPOINT_URL")
        return {
            **dict.fromkeys(keys, KEY),
            **dict.fromkeys(addresses, self.url.removesuffix("/v1")),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    async def _handle(self, http):
        self.requests.append(posted := Posted(http.path, http.headers, await http.json()))
        return self.script(posted)


def answering(text, *, is_cut=False):
    """A script that says `text` in the API that was called. A cut stream lacks its closing events."""

    def script(posted):
        if posted.path.endswith("/messages"):
            return _from_claude(posted, text, is_cut)
        if posted.path.endswith("/converse"):
            message = {"role": "assistant", "content": [{"text": text}]}
            usage = {"inputTokens": 3, "outputTokens": 2, "totalTokens": 5}
            return web.json_response({"output": {"message": message}, "stopReason": "end_turn", "usage": usage})
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}}
        whole = {"candidates": [candidate if is_cut else {**candidate, "finishReason": "STOP"}]}
        return event_stream([whole]) if "stream" in posted.path else web.json_response(whole)

    return script


def _from_claude(posted, text, is_cut):
    block, delta = {"type": "text", "text": text}, {"type": "text_delta", "text": text}
    opened, stop = {**block, "text": ""}, "end_turn"
    if posted.body.get("tools"):
        opened, stop = {"type": "tool_use", "id": "use_1", "name": "final_result", "input": {}}, "tool_use"
        block, delta = {**opened, "input": json.loads(text)}, {"type": "input_json_delta", "partial_json": text}
    usage = {"input_tokens": 3, "output_tokens": 2}
    message = {"id": "m", "type": "message", "role": "assistant", "model": posted.body["model"], "usage": usage}
    if not posted.body.get("stream"):
        return web.json_response({**message, "content": [block], "stop_reason": stop})
    begun = [
        {"type": "message_start", "message": {**message, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": opened},
        {"type": "content_block_delta", "index": 0, "delta": delta},
    ]
    ended = [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return event_stream(begun if is_cut else begun + ended)


def claude_events(message):
    """`message` as Anthropic streams it, with each block's text in two pieces."""
    counts = message["usage"]
    opening = {**message, "content": [], "stop_reason": None, "usage": {**counts, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        member, kind, name = _STREAMED[block["type"]]
        text = json.dumps(block[member]) if member == "input" else block[member]
        opened = {**block, member: type(block[member])()}
        events.append({"type": "content_block_start", "index": index, "content_block": opened})
        for piece in (text[:5], text[5:]):
            events.append({"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}})
        events.append({"type": "content_block_stop", "index": index})
    ending = {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": counts["output_tokens"]}}
    return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]


_STREAMED = {
    "text": ("text", "text_delta", "text"),
    "thinking": ("thinking", "thinking_delta", "thinking"),
    "tool_use": ("input", "input_json_delta", "partial_json"),
}
