"""The `dspy` adapter: any model that `dspy.LM` reaches."""

from __future__ import annotations

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

import dspy
import httpx2
from dspy import lm15
from dspy.clients.backend_selection import select_backend
from dspy.clients.engines import AsyncLM15Engine
from dspy.utils import exceptions

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.clients import Clients, key_in
from kedi_lang.adapters.media_parts import with_tool_media_apart
from kedi_lang.adapters.output_tool import OUTPUT_DESCRIPTION, OUTPUT_TOOL, reply_from
from kedi_lang.adapters.wire.accepts import Accepts, accepts_of, with_schema_shown
from kedi_lang.adapters.wire.address import hide_credentials_in
from kedi_lang.adapters.wire.schemas import shape_of
from kedi_lang.adapters.wire.transport import TIMEOUT, Wire
from kedi_lang.model.call_errors import ModelCallError, SharedCallError, UnreadableMediaError
from kedi_lang.model.hooks import HookHandler
from kedi_lang.model.media import Media
from kedi_lang.model.question import Answer, Message, Question, ToolCall
from kedi_lang.model.usage import Usage

_REQUEST_SETTINGS = ("temperature", "max_tokens", "reasoning_effort")
_PARTS = {"image": lm15.ImagePart, "audio": lm15.AudioPart, "video": lm15.VideoPart, "document": lm15.DocumentPart}
_PROVIDERS = {"openai-chat": "openai", "openai-responses": "openai", "google": "gemini"}

# LiteLLM, which DSPy falls back to, would otherwise fetch its prices from the network.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")


class _Built(NamedTuple):
    model: dspy.LM
    accepts: Accepts
    wire: Wire | None = None
    """`None` for a model that the user built, or that only LiteLLM reaches."""


class DSPyAdapter(BuiltInAdapter, shortname="dspy"):
    """Calls models through DSPy. `model` is an id, or a `dspy.LM` that you built."""

    def __init__(
        self,
        model: str | dspy.LM | None = None,
        *,
        request_retries: int | None = None,
        hook_handler: HookHandler | None = None,
        tool_reason: bool = False,
    ) -> None:
        self._take_hooks(hook_handler, tool_reason)
        self.model, self.request_retries = model, request_retries
        self.start_afresh()

    def start_afresh(self) -> None:
        self._models: Clients[_Built] = Clients()
        hide_credentials_in(getattr(self.model, "kwargs", {}).get("api_base"))

    @property
    def retries_by_itself(self) -> bool:
        return bool(getattr(self.model, "num_retries", 0))

    async def generate(self, question: Question, channel: Channel) -> Answer:
        name = channel.call.model
        model, accepts, wire = await self._model_for(question, name)
        _check_media(question, model)
        # Anthropic's native output would leave every dict empty.
        as_tool = bool(question.tools) or (not accepts.open_objects and _has_open_object(question))
        shown = question if wire or as_tool else with_schema_shown(question, accepts)
        try:
            response = await model.acall(_typed(shown, model.model, as_tool))
        except exceptions.DSPyError as error:
            address = model.kwargs.get("api_base") or name
            raise http_errors.raised_within(error) or _translated(error, name, address) from None
        counts = response.usage
        usage = Usage(counts.input_tokens or 0, counts.output_tokens or 0, counts.cache_read_tokens or 0)
        written = _written_arguments(response.provider_data or {})
        calls = (
            ToolCall(one.id, one.name, written.get(one.id) or json.dumps(one.input)) for one in response.tool_calls
        )
        text = response.text or "".join(
            json.dumps(part.value) for part in response.message.parts if part.type == "data"
        )
        reply = reply_from(text, calls, usage, response.message, question)
        channel.stream(reply.text if channel.streaming else "")
        refusal = "".join(part.text for part in response.message.parts if part.type == "refusal")
        return http_errors.checked(reply, question, response.finish_reason, refusal)

    async def aclose(self) -> None:
        for model, _, wire in self._models.all():
            await (wire or model).aclose()

    async def _model_for(self, question: Question, name: str) -> _Built:
        if question.model is None and isinstance(self.model, dspy.LM):
            return _Built(self.model, _accepts(self.model))
        options = {key: value for key, value in question.settings.items() if key not in _REQUEST_SETTINGS}
        if (endpoint := question.endpoint) is not None:
            name, options = (
                f"openai-chat:{endpoint.model}",
                options | {"api_base": endpoint.base_url, "api_key": endpoint.api_key},
            )
        return await self._models.get(name, options, partial(_build, name, options, endpoint is not None))


def _build(name: str, options: dict[str, Any], is_in_process: bool) -> _Built:
    provider, colon, model = name.partition(":")
    path = f"{_PROVIDERS.get(provider, provider)}/{model}" if colon and "/" not in provider else name
    given = {"cache": False} | ({"model_type": "chat"} if provider == "openai-chat" else {}) | options
    if path.startswith("openai/") and "api_base" not in given:
        if base_url := os.environ.get("OPENAI_BASE_URL"):
            given |= {"api_base": base_url, "api_key": key_in("OPENAI_API_KEY") or "none"}
        elif not os.environ.get("OPENAI_API_KEY"):
            raise http_errors.missing_key(name, "OPENAI_API_KEY")
    try:
        model = dspy.LM(path, **given | {"num_retries": 0})
        selection = select_backend(model)
    except (exceptions.DSPyError, ValueError, TypeError) as error:
        raise SharedCallError(f"{name}: {error}", hint="Check the model's name and settings.") from None
    if not selection.native or selection.resolution.declared:
        return _Built(model, _accepts(model))
    # The engine that DSPy would choose, on Kedi's transport.
    provider, variable = selection.resolution.provider, http_errors.usual_key_variable(path)
    wire, clients = Wire(name, variable, is_in_process=is_in_process), selection.clients
    base_url, key = clients.get("api_base") or clients.get("base_url"), clients.get("api_key") or key_in(variable)
    config = lm15.RouterConfig(
        api_keys={provider: key} if key else None,
        base_urls={provider: wire.root_of(base_url)} if base_url else None,
        transport=_Transport(wire, name),
    )
    engine = AsyncLM15Engine(config, model_type=model.model_type)
    others = {option: value for option, value in given.items() if option not in clients} | {"num_retries": 0}
    return _Built(dspy.LM(path, engine=None, async_engine=engine, **others), _accepts(model), wire)


def _accepts(model: dspy.LM) -> Accepts:
    provider, _, name = model.model.partition("/")
    return accepts_of(provider, model.kwargs.get("api_base") or "", name)


def _check_media(question: Question, model: dspy.LM) -> None:
    if model.model_type == "chat" and model.model.startswith(("openai/", "azure/")):
        for one in question.every_attachment():
            if one.native and one.kind != "image":
                hint = "On Chat Completions, DSPy sends only pictures. Use > adapter: pydantic."
                raise UnreadableMediaError(question.model_name, one.id, one.media_type, hint=hint)


def _has_open_object(question: Question) -> bool:
    return question.output is not None and shape_of(question.output.json_schema).has_open_object


class _Reply(NamedTuple):
    status: int
    reason: str
    headers: list[tuple[str, str]]
    http_version: str
    content: bytes

    async def read(self) -> bytes:
        return self.content


class _Transport:
    """The wire, as DSPy's engine calls a transport."""

    def __init__(self, wire: Wire, model: str) -> None:
        self._wire, self._model = wire, model

    @asynccontextmanager
    async def stream(self, request: Any) -> AsyncIterator[_Reply]:
        limits = {"timeout": TIMEOUT.as_dict()}
        try:
            sent = httpx2.Request(
                request.method, request.url, headers=request.headers, content=request.body, extensions=limits
            )
            reply = await self._wire.handle_async_request(sent)
            content = await reply.aread()
        except httpx2.InvalidURL:
            raise http_errors.no_url(self._model) from None
        except (httpx2.ReadTimeout, httpx2.WriteTimeout):
            raise http_errors.timed_out(self._model) from None
        except httpx2.RequestError as error:
            raise http_errors.lost_connection(error, self._model, request.url) from None
        if reply.is_redirect:
            raise http_errors.refused(reply.status_code, "", None, self._model, None)
        yield _Reply(reply.status_code, reply.reason_phrase, reply.headers.multi_items(), reply.http_version, content)


def _written_arguments(reply: Any) -> dict[str, str]:
    """By the id of the call. DSPy makes up an end for JSON that has none; what came is what must be validated."""
    messages = [choice.get("message") or {} for choice in reply.get("choices") or ()]
    calls = [{**call, **call.get("function", {})} for message in messages for call in message.get("tool_calls") or ()]
    return {
        str(call.get("call_id") or call.get("id")): call["arguments"]
        for call in [*calls, *(reply.get("output") or ())]
        if isinstance(call.get("arguments"), str)
    }


def _typed(question: Question, model: str, as_tool: bool) -> Any:
    tools = [lm15.FunctionTool(tool.name, tool.description, dict(tool.json_schema)) for tool in question.tools]
    config = {key: question.settings.get(key) for key in ("temperature", "max_tokens")}
    if effort := question.effort or question.settings.get("reasoning_effort"):
        config["reasoning"] = lm15.Reasoning(effort=effort)
    if question.output is not None and as_tool:
        tools.append(lm15.FunctionTool(OUTPUT_TOOL, OUTPUT_DESCRIPTION, question.output.json_schema))
        # A Claude that thinks refuses to be made to call a tool.
        config["tool_choice"] = lm15.ToolChoice(
            mode="auto" if effort and model.startswith("anthropic/") else "required"
        )
    elif question.output is not None:
        config["response_format"] = {"type": "json_schema", "name": "captures", "schema": question.output.json_schema}
    turns = tuple(map(_turn, with_tool_media_apart(question.messages)))
    return lm15.Request(
        model=model, messages=turns, system=question.instructions, tools=tuple(tools), config=lm15.Config(**config)
    )


def _turn(message: Message) -> Any:
    if message.answers is not None:
        return lm15.Message.tool(message.answers.id, message.text)
    if message.role == "user":
        return lm15.Message.user(list(map(_part, message.content)) if message.has_media else message.text)
    if isinstance(message.native, lm15.Message):
        return message.native
    calls = [lm15.ToolCallPart(call.id, call.name, json.loads(call.arguments)) for call in message.tool_calls]
    return lm15.Message.assistant(calls or message.text)


def _part(piece: str | Media) -> Any:
    if isinstance(piece, str):
        return lm15.TextPart(piece)
    return _PARTS[piece.kind](piece.media_type, data=None if piece.url else piece.base64, url=piece.url)


def _translated(error: Any, name: str, url: str) -> ModelCallError:
    if error.status and error.status >= 300:
        headers = {"retry-after": str(error.retry_after)} if error.retry_after else None
        body = {"message": error.message, "code": error.provider_code}
        return http_errors.refused(error.status, body, headers, name, http_errors.usual_key_variable(name))
    if isinstance(error, exceptions.LMTimeoutError):
        return http_errors.timed_out(name)
    if isinstance(error, exceptions.LMTransportError):
        return http_errors.lost_connection(error, name, url)
    if isinstance(
        error, exceptions.LMConfigurationError | exceptions.LMUnsupportedFeatureError | exceptions.LMAuthError
    ):
        return SharedCallError(
            f"{name}: {http_errors.detail_of(error.message)}", hint="Check the model's name, key and settings."
        )
    return http_errors.malformed(name, error.message)
