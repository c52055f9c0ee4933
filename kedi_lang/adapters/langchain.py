"""The `langchain` adapter: any chat model that `init_chat_model` knows."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import httpx2
from langchain.chat_models import init_chat_model
from langchain_core import exceptions
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.clients import Clients, key_in
from kedi_lang.adapters.media_parts import PDF_NAME, with_tool_media_apart
from kedi_lang.adapters.output_tool import OUTPUT_DESCRIPTION, OUTPUT_TOOL, arguments_text, reply_from
from kedi_lang.adapters.wire.address import hide_credentials_in
from kedi_lang.adapters.wire.transport import TIMEOUT, Wire
from kedi_lang.model.call_errors import ModelCallError, SharedCallError, UnreadableMediaError
from kedi_lang.model.hooks import HookHandler
from kedi_lang.model.media import Media
from kedi_lang.model.question import Answer, Message, Question, ToolCall
from kedi_lang.model.secrets import for_another_provider
from kedi_lang.model.shortening import of_adapter
from kedi_lang.model.size_limits import media_limit_of
from kedi_lang.model.usage import Usage

_TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
_ADDRESS_VARIABLES = ("OPENAI_API_BASE", "OPENAI_BASE_URL")
_FINISH_REASONS = {"max_tokens": "length", "refusal": "content_filter"}
_SAY_WHY_A_STREAM_ENDED = ("openai", "anthropic", "google_genai")


class _WiredClient(httpx2.AsyncClient):
    """Told apart from a client of the user's own."""


class LangChainAdapter(BuiltInAdapter, shortname="langchain"):
    """Calls models through LangChain. `model` is an id, or a chat model that you built."""

    def __init__(
        self,
        model: str | BaseChatModel | None = None,
        model_settings: Mapping[str, Any] | None = None,
        tool_retries: int = 3,
        *,
        request_retries: int | None = None,
        media_limit: int | str | None = None,
        codemode: object = False,
        history_processor: Callable[[Any], Any] | None = None,
        history_processor_condition: Callable[[Any], bool] | None = None,
        hook_handler: HookHandler | None = None,
        tool_reason: bool = False,
    ) -> None:
        self.shortening = of_adapter(history_processor, history_processor_condition)
        self._take_hooks(hook_handler, tool_reason)
        self.request_retries, self.media_limit = request_retries, media_limit_of(media_limit)
        self.codemode = codemode
        self.model, self.model_settings, self.tool_corrections = model, dict(model_settings or {}), tool_retries
        self.start_afresh()

    def start_afresh(self) -> None:
        self._chats: Clients[BaseChatModel] = Clients()
        hide_credentials_in(getattr(self.model, "openai_api_base", ""))

    @property
    def retries_by_itself(self) -> bool:
        # An unset max_retries leaves the SDK's default, which retries.
        return isinstance(self.model, BaseChatModel) and getattr(self.model, "max_retries", 0) != 0

    async def generate(self, question: Question, channel: Channel) -> Answer:
        own = for_another_provider(self.model_settings) if question.recovery.has_left_provider else self.model_settings
        name, settings = channel.call.model, {**own, **question.settings}
        chat = await self._chat_for(question, name, settings)
        _check_profile(question, chat)
        turns: list[BaseMessage] = [SystemMessage(question.instructions)] if question.instructions else []
        turns += map(turn_of, with_tool_media_apart(question.messages))
        try:
            said = await _ask(_with_tools(chat, question, settings), turns, channel)
        except Exception as error:
            raise http_errors.raised_within(error) or _translated(error, name) from None
        counts: Any = said.usage_metadata or {}
        cached = counts.get("input_token_details", {}).get("cache_read") or 0
        usage = Usage(counts.get("input_tokens", 0), counts.get("output_tokens", 0), cached)
        calls = [
            ToolCall(call["id"] or "", call["name"], arguments_text(call["args"], call["name"], question))
            for call in said.tool_calls
        ]
        calls += [
            ToolCall(call["id"] or "", call["name"] or "", call["args"] or "") for call in said.invalid_tool_calls
        ]
        finish = said.response_metadata.get("finish_reason") or said.response_metadata.get("stop_reason")
        if finish == "error":
            raise http_errors.failed_midway(None, name)
        if channel.streaming and not finish and _would_say_why_it_ended(chat, said):
            raise http_errors.broken_off(name, "the stream ended early")
        reply = reply_from(str(said.text), calls, usage, said, question)
        return http_errors.checked(
            reply, question, _FINISH_REASONS.get(str(finish), finish), said.additional_kwargs.get("refusal")
        )

    async def aclose(self) -> None:
        for chat in self._chats.all():
            if client := getattr(chat, "root_async_client", None):
                await client.close()

    async def _chat_for(self, question: Question, name: str, settings: dict[str, Any]) -> Any:
        options = {key: value for key, value in settings.items() if key not in _TOOL_SETTINGS}
        if question.effort:
            is_routed = name.startswith("openrouter:")
            options |= (
                {"reasoning": {"effort": question.effort}} if is_routed else {"reasoning_effort": question.effort}
            )
        if question.model is None and isinstance(self.model, BaseChatModel):
            return self.model.model_copy(update=options) if options else self.model
        if (endpoint := question.endpoint) is not None:
            name, options = (
                f"openai-chat:{endpoint.model}",
                options | {"base_url": endpoint.base_url, "api_key": endpoint.api_key},
            )
        return await self._chats.get(name, options, partial(_build, name, options, endpoint is not None))


def _build(name: str, options: dict[str, Any], is_in_process: bool) -> BaseChatModel:
    provider, colon, model = name.partition(":" if ":" in name else "/")
    options, variable = options | {"max_retries": 0}, http_errors.usual_key_variable(name)
    hide_credentials_in(options.get("base_url"))
    if isinstance(key := options.get("api_key") or os.environ.get(variable), str) and key != key.strip():
        options["api_key"] = key.strip()
    if provider in ("openai", "openai-chat"):
        wire = Wire(name, variable, is_in_process=is_in_process)
        client = _WiredClient(transport=wire, timeout=TIMEOUT, follow_redirects=True)
        usual = {"stream_usage": True, "store": False, "http_async_client": client}
        options = usual | ({"use_responses_api": False} if provider == "openai-chat" else {}) | options
        provider = "openai"
        if base_url := options.get("base_url") or next(filter(None, map(os.environ.get, _ADDRESS_VARIABLES)), None):
            options["base_url"] = wire.root_of(base_url)
        if not (options.get("api_key") or key_in(variable)):
            if not base_url:
                raise http_errors.missing_key(name, variable)
            # A server of one's own often wants no key, but the SDK insists on one.
            options["api_key"] = "none"
        if os.environ.get("OPENAI_PROXY"):
            # LangChain's own variable, which it refuses beside a client that it did not build.
            del options["http_async_client"]
    try:
        chat: BaseChatModel = init_chat_model(f"{provider}:{model}" if colon else name, **options)
    except ImportError as error:
        raise SharedCallError(f"{name} needs a LangChain package that is not installed", hint=str(error)) from None
    except Exception as error:
        raise SharedCallError(
            f"{name}: {http_errors.detail_of(error)}", hint="Check the model's name, key and settings."
        ) from None
    return chat


def _with_tools(chat: BaseChatModel, question: Question, settings: dict[str, Any]) -> Any:
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": dict(tool.json_schema)}
        for tool in question.tools
    ]
    options = {key: settings[key] for key in _TOOL_SETTINGS if key in settings}
    if question.output is not None:
        tools.append(
            {"name": OUTPUT_TOOL, "description": OUTPUT_DESCRIPTION, "parameters": question.output.json_schema}
        )
        options["tool_choice"] = "any"
    return chat.bind_tools([{"type": "function", "function": tool} for tool in tools], **options) if tools else chat


async def _ask(chat: Any, turns: list[BaseMessage], channel: Channel) -> AIMessage:
    if not channel.streaming:
        whole: AIMessage = await chat.ainvoke(turns)
        return whole
    gathered: Any = None
    async for chunk in chat.astream(turns):
        gathered = chunk if gathered is None else gathered + chunk
        channel.stream(str(chunk.text) + "".join(call["args"] or "" for call in getattr(chunk, "tool_call_chunks", ())))
    if pieces := getattr(gathered, "tool_call_chunks", None):
        # LangChain completes JSON that was cut off; the text as it came is what must be validated.
        gathered.tool_calls, gathered.invalid_tool_calls = [], pieces
    return gathered  # type: ignore[no-any-return]


def _would_say_why_it_ended(chat: BaseChatModel, said: AIMessage) -> bool:
    """For the streams that Kedi's transport does not see."""
    is_seen = isinstance(getattr(chat, "http_async_client", None), _WiredClient)
    details = said.response_metadata
    has_ended = details.get("status") in ("completed", "incomplete")
    return details.get("model_provider") in _SAY_WHY_A_STREAM_ENDED and not (is_seen or has_ended)


def turn_of(message: Message) -> BaseMessage:
    if message.answers is not None:
        return ToolMessage(message.text, tool_call_id=message.answers.id)
    if message.role == "user":
        return HumanMessage(list(map(_block, message.content)) if message.has_media else message.text)
    if type(message.native) is AIMessage:
        return message.native
    calls = [{"id": call.id, "name": call.name, "args": _arguments(call)} for call in message.tool_calls]
    return AIMessage(getattr(message.native, "content", message.text), tool_calls=calls)


def _block(piece: str | Media) -> Any:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    where = {"url": piece.url} if piece.url else {"base64": piece.base64}
    if piece.kind == "document":
        return {"type": "file", "mime_type": piece.media_type, "extras": {"filename": PDF_NAME}, **where}
    # LangChain makes OpenAI's name for the format of this one.
    media_type = "audio/mp3" if piece.media_type == "audio/mpeg" else piece.media_type
    return {"type": piece.kind, "mime_type": media_type, **where}


def _check_profile(question: Question, chat: BaseChatModel) -> None:
    for one in question.every_attachment():
        flag = "pdf_inputs" if one.kind == "document" else f"{one.kind}_inputs"
        if one.native and (chat.profile or {}).get(flag) is False:
            hint = f"Its LangChain profile has {flag} off. Use another model."
            raise UnreadableMediaError(question.model_name, one.id, one.media_type, hint=hint)


def _arguments(call: ToolCall) -> Any:
    try:
        return dict(json.loads(call.arguments))
    except (ValueError, TypeError):
        return {}


def _translated(error: Exception, name: str) -> ModelCallError:
    if isinstance(status := getattr(error, "status_code", None), int):
        headers = getattr(getattr(error, "response", None), "headers", None)
        return http_errors.refused(
            status, getattr(error, "body", error), headers, name, http_errors.usual_key_variable(name)
        )
    if isinstance(error, exceptions.ModelTimeoutError):
        return http_errors.timed_out(name)
    if isinstance(error, exceptions.ModelConnectionError | exceptions.IncompleteStreamError | exceptions.ModelAPIError):
        url = getattr(getattr(error, "request", None), "url", None)
        return http_errors.lost_connection(error, name, str(url or name))
    if isinstance(error, exceptions.ModelRefusalError):
        return http_errors.declined(error, Usage())
    if isinstance(error, NotImplementedError):
        return SharedCallError(f"{name} cannot call tools, which captures need here", hint="Choose another chat model.")
    return http_errors.malformed(name, error)
