"""The `direct` adapter: Chat Completions on aiohttp with nothing in between, for bulk work."""

from __future__ import annotations

import functools
import json
import os
import re
from dataclasses import replace
from typing import Any
from urllib.request import getproxies

import aiohttp

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.secrets import remember_secret
from kedi_lang.model.usage import Usage

_OPENAI_URL = "https://api.openai.com/v1"
_KEY_VARIABLE = "OPENAI_API_KEY"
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
    def __init__(self, model: str | None = None) -> None:
        self.model = model
        self.start_afresh()

    def start_afresh(self) -> None:
        self._client: aiohttp.ClientSession | None = None

    async def generate(self, question: Question, channel: Channel) -> Answer:
        question = question if question.model else replace(question, model=self.model)
        model, base_url = question.model or "", os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL
        headers = {"Content-Type": "application/json", **(question.settings.get("extra_headers") or {})}
        if key := os.environ.get(_KEY_VARIABLE, "").strip():
            remember_secret(key)
            headers.setdefault("Authorization", f"Bearer {key}")
        elif base_url == _OPENAI_URL:
            raise http_errors.missing_key(model, _KEY_VARIABLE)
        body = _body(question, is_openai=base_url == _OPENAI_URL)
        if channel.streaming:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        try:
            async with self._connected().post(
                base_url.rstrip("/") + "/chat/completions",
                data=_as_json(body).encode(),
                headers=headers,
                timeout=_timeout(question.settings.get("timeout") or _SECONDS_TO_ANSWER),
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    refusal = _parsed(await response.text(errors="replace"))
                    raise http_errors.refused(response.status, refusal, response.headers, model, _KEY_VARIABLE)
                if response.content_type == "text/event-stream":
                    return _reply(await _gathered(response, channel, model), question)
                return _reply(_parsed((await response.read()).decode(errors="replace")), question)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise http_errors.unreachable(base_url, error.strerror or "timed out") from None
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise SharedCallError(
                "OPENAI_BASE_URL is not a URL", hint="Give one such as http://localhost:8000/v1"
            ) from None
        except TimeoutError:
            raise http_errors.timed_out(model) from None
        except aiohttp.ClientError as error:
            raise http_errors.broken_off(model, error) from None

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.close()

    def _connected(self) -> aiohttp.ClientSession:
        if self._client is None:
            # The throttle bounds the connections. `trust_env` costs a thread hop a request, so only a proxy gets it.
            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=bool(getproxies()),
                read_bufsize=2**20,
            )
        return self._client


@functools.lru_cache(maxsize=8)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=_SECONDS_TO_CONNECT)


def _body(question: Question, *, is_openai: bool) -> dict[str, Any]:
    model, settings = question.model or "", question.settings
    if (prefix := _PREFIX.match(model)) is None:
        hint = "Write openai-chat:NAME and point OPENAI_BASE_URL at the server, or use > adapter: pydantic."
        raise SharedCallError(f"the direct adapter cannot reach {model}", hint=hint)
    messages = [{"role": "system", "content": question.instructions}] if question.instructions else []
    messages += [{"role": turn.role, "content": turn.text} for turn in question.messages]
    body: dict[str, Any] = {"model": model[prefix.end() :], "messages": messages}
    body |= {name: value for name, value in settings.items() if name in _PASSED_AS_THEY_ARE and value is not None}
    if is_openai and "max_tokens" in body:
        # OpenAI's reasoning models refuse the older name, and many other servers know no other.
        body["max_completion_tokens"] = body.pop("max_tokens")
    if settings.get("stop_sequences"):
        body["stop"] = settings["stop_sequences"]
    if isinstance(effort := question.effort or settings.get("thinking"), str):
        body["reasoning_effort"] = "xhigh" if effort == "max" else effort
    if question.output is not None:
        schema = {"name": "captures", "schema": question.output.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | dict(settings.get("extra_body") or {})


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


async def _gathered(response: aiohttp.ClientResponse, channel: Channel, model: str) -> dict[str, Any]:
    """A streamed reply, in the shape of one that came whole."""
    pieces: dict[str, list[str]] = {"content": [], "refusal": []}
    finish = usage = None
    is_done = False
    async for line in response.content:
        if not line.startswith(b"data:") or (is_done := line[5:].strip() == b"[DONE]"):
            continue
        chunk = _parsed(line[5:].decode(errors="replace"))
        if not isinstance(chunk, dict) or chunk.get("error"):
            raise http_errors.broken_off(model, chunk)
        usage = chunk.get("usage") or usage
        for choice in (chunk.get("choices") or [])[:1]:
            finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
            for name, texts in pieces.items():
                texts.append(delta.get(name) or "")
            channel.stream(pieces["content"][-1])
    if finish is None and not is_done:
        raise http_errors.broken_off(model, "the stream ended early")
    message = {name: "".join(texts) for name, texts in pieces.items()}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def _reply(completion: Any, question: Question) -> Answer:
    try:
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
    return http_errors.checked(Answer(text, usage), question, choice.get("finish_reason"), refusal)
