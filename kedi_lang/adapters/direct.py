"""The `direct` adapter: Chat Completions on aiohttp with nothing in between, for bulk work."""

from __future__ import annotations

import copy
import functools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import aiohttp

from kedi_lang.adapters import http_errors, logprobs
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.clients import Clients, key_in
from kedi_lang.adapters.media_parts import chat_content
from kedi_lang.adapters.wire import network, replies, sending
from kedi_lang.adapters.wire.accepts import accepts_of
from kedi_lang.adapters.wire.address import Address
from kedi_lang.adapters.wire.detour import DETOUR, Reply, Request
from kedi_lang.adapters.wire.requests import Mender
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.hooks import HookHandler
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.size_limits import media_limit_of
from kedi_lang.model.usage import Usage

_OPENAI_URL = "https://api.openai.com/v1"
_KEY_VARIABLE, _AZURE_KEY_VARIABLE = "OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"
_PREFIX = re.compile("openai-chat:|openai[:/]")
_PASSED_AS_THEY_ARE = frozenset(
    {
        "max_tokens",
        "temperature",
        "top_p",
        "seed",
        "presence_penalty",
        "frequency_penalty",
        "logit_bias",
        "service_tier",
    }
)
_SECONDS_TO_ANSWER, _SECONDS_TO_CONNECT = 600, 5
_as_json = json.JSONEncoder(check_circular=False).encode


class DirectAdapter(BuiltInAdapter, shortname="direct"):
    """Calls a Chat Completions API over plain HTTP, with no SDK and no tools."""

    def __init__(
        self,
        model: str | None = None,
        *,
        request_retries: int | None = None,
        media_limit: int | str | None = None,
        hook_handler: HookHandler | None = None,
    ) -> None:
        self._take_hooks(hook_handler)
        self.media_limit = media_limit_of(media_limit)
        self.model, self.request_retries = model, request_retries
        self.start_afresh()

    def start_afresh(self) -> None:
        self._client: aiohttp.ClientSession | None = None
        self._routes: Clients[_Route] = Clients()

    async def generate(self, question: Question, channel: Channel) -> Answer:
        question = question if question.model else replace(question, model=self.model)
        model, settings = question.model or "", question.settings
        route = await self._routes.get(model, None, functools.partial(_Route, model))
        body = _body(question, route.name)
        await route.mender.mend(body)
        headers = route.headers | dict(settings.get("extra_headers") or {})
        if (detour := DETOUR.get()) is not None:
            return _read(detour(Request(route.url, headers, _as_json(body).encode())), None, body, route, question)
        if channel.streaming:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        try:
            async with self._connected().post(
                route.url,
                data=_as_json(body).encode(),
                headers=headers,
                timeout=_timeout(settings.get("timeout") or _SECONDS_TO_ANSWER),
                allow_redirects=False,
                proxy=route.proxy,
                ssl=route.trust,
            ) as response:
                if response.status == 200 and response.content_type == "text/event-stream":
                    return _reply(await _gathered(response, channel, model), question)
                return _read(Reply(response.status, await response.read()), response.headers, body, route, question)
        except sending.FAILURES as failure:
            raise sending.translated(failure, model, route.root) from None

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.close()

    def _connected(self) -> aiohttp.ClientSession:
        if self._client is None:
            self._client = sending.new_client()
        return self._client


class _Route:
    """All that the environment says about the way to one model."""

    def __init__(self, model: str) -> None:
        if (prefix := _PREFIX.match(model)) is None:
            hint = "Write openai-chat:NAME and point OPENAI_BASE_URL at the server, or use > adapter: pydantic."
            raise SharedCallError(f"the direct adapter cannot reach {model}", hint=hint)
        try:
            self.root, query, login = Address.of(os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)
        except ValueError:
            raise http_errors.no_url(model) from None
        self.name, self.url = model[prefix.end() :], f"{self.root}/chat/completions{'?' * bool(query)}{query}"
        self.headers = {"Content-Type": "application/json"}
        if (key := key_in(_KEY_VARIABLE)) or login:
            self.headers["Authorization"] = login or f"Bearer {key}"
        elif self.root == _OPENAI_URL:
            raise http_errors.missing_key(model, _KEY_VARIABLE)
        if not key and "api-version=" in query and (azure_key := key_in(_AZURE_KEY_VARIABLE)):
            self.headers["api-key"] = azure_key
        self.proxy, self.trust = network.proxy_for(self.url), network.trust_for(self.url)
        if self.proxy and not self.proxy.startswith("http"):
            hint = "Name an HTTP proxy in HTTPS_PROXY, list the server in NO_PROXY, or use > adapter: pydantic."
            raise SharedCallError("the direct adapter cannot use a SOCKS proxy", hint=hint)
        self.mender = Mender(accepts_of("openai", self.url, self.name))


@functools.lru_cache(maxsize=8)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=_SECONDS_TO_CONNECT)


def _body(question: Question, name: str) -> dict[str, Any]:
    settings = question.settings
    messages: list[Any] = [{"role": "system", "content": question.instructions}] if question.instructions else []
    messages += [{"role": turn.role, "content": chat_content(turn)} for turn in question.messages]
    body: dict[str, Any] = {"model": name, "messages": messages}
    body |= {key: value for key, value in settings.items() if key in _PASSED_AS_THEY_ARE and value is not None}
    if settings.get("stop_sequences"):
        body["stop"] = settings["stop_sequences"]
    if isinstance(effort := question.effort or settings.get("thinking"), str):
        body["reasoning_effort"] = "xhigh" if effort == "max" else effort
    if question.output is not None:
        schema = {"name": "captures", "schema": question.output.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if question.wants_confidence:
        body |= {"logprobs": True, "top_logprobs": logprobs.RIVALS_ASKED_FOR}
    return body | copy.deepcopy(dict(settings["extra_body"])) if settings.get("extra_body") else body


def _read(
    reply: Reply, headers: Mapping[str, str] | None, sent: dict[str, Any], route: _Route, question: Question
) -> Answer:
    said, model = replies.parsed(reply.body), question.model or ""
    if reply.status != 200:
        if route.mender.learn(sent, reply.status, said):
            raise http_errors.mended_now(said, model)
        raise http_errors.refused(reply.status, said, headers, model, _KEY_VARIABLE)
    if replies.is_plain(said):
        return _reply(said, question, is_plain=True)
    replies.check(said, model)
    return _reply(said, question)


async def _gathered(response: aiohttp.ClientResponse, channel: Channel, model: str) -> dict[str, Any]:
    """A streamed reply, in the shape of one that came whole."""
    pieces: dict[str, list[str]] = {"content": [], "refusal": []}
    finish = usage = None
    events = replies.Events(model)
    async for line in response.content:
        if (chunk := events.read(line)) in (None, "", "[DONE]"):
            continue
        if not isinstance(chunk, dict):
            raise http_errors.broken_off(model, chunk)
        replies.mend(chunk)
        usage = chunk.get("usage") or usage
        for choice in (chunk.get("choices") or [])[:1]:
            finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
            for name, texts in pieces.items():
                texts.append(delta.get(name) or "")
            channel.stream(pieces["content"][-1])
    events.end()
    message = {name: "".join(texts) for name, texts in pieces.items()}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def _reply(completion: Any, question: Question, *, is_plain: bool = False) -> Answer:
    try:
        if not is_plain:
            replies.mend(completion)
        choice, counts = completion["choices"][0], completion.get("usage") or {}
        text, refusal = choice["message"].get("content") or "", choice["message"].get("refusal")
        cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens")
        usage = Usage(
            int(counts.get("prompt_tokens") or 0), int(counts.get("completion_tokens") or 0), int(cached or 0)
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        raise http_errors.malformed(question.model or "", completion) from None
    if not isinstance(text, str):
        raise http_errors.malformed(question.model or "", text)
    answer = http_errors.checked(Answer(text, usage), question, choice.get("finish_reason"), refusal)
    tokens = choice.get("logprobs")
    return logprobs.rated(answer, question, tokens.get("content")) if isinstance(tokens, dict) else answer
