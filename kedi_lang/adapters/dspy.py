"""The `dspy` adapter: any model that `dspy.LM` reaches."""

from __future__ import annotations

import json
import os
from functools import partial
from typing import Any

import dspy
from dspy import lm15
from dspy.utils import exceptions

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.clients import Clients
from kedi_lang.adapters.output_tool import OUTPUT_DESCRIPTION, OUTPUT_TOOL, reply_from
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.question import Answer, Message, Question, ToolCall
from kedi_lang.model.usage import Usage

_REQUEST_SETTINGS = ("temperature", "max_tokens", "reasoning_effort")
_PROVIDERS = {"openai-chat": "openai", "openai-responses": "openai", "google": "gemini"}

# LiteLLM, which DSPy falls back to, would otherwise fetch its prices from the network.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")


class DSPyAdapter(BuiltInAdapter, shortname="dspy"):
    def __init__(self, model: str | dspy.LM | None = None) -> None:
        self.model = model
        self.start_afresh()

    def start_afresh(self) -> None:
        self._models: Clients[dspy.LM] = Clients()

    @property
    def retries_by_itself(self) -> bool:
        return bool(getattr(self.model, "num_retries", 0))

    async def generate(self, question: Question, channel: Channel) -> Answer:
        name = channel.call.model
        model = await self._model_for(question, name)
        try:
            response = await model.acall(_typed(question, model.model))
        except exceptions.DSPyError as error:
            raise _translated(error, name, model.kwargs.get("api_base") or name) from None
        counts = response.usage
        usage = Usage(counts.input_tokens or 0, counts.output_tokens or 0, counts.cache_read_tokens or 0)
        calls = (ToolCall(call.id, call.name, json.dumps(call.input)) for call in response.tool_calls)
        text = response.text or "".join(
            json.dumps(part.value) for part in response.message.parts if part.type == "data"
        )
        reply = reply_from(text, calls, usage, response.message, question)
        channel.stream(reply.text if channel.streaming else "")
        refusal = "".join(part.text for part in response.message.parts if part.type == "refusal")
        return http_errors.checked(reply, question, response.finish_reason, refusal)

    async def aclose(self) -> None:
        for model in self._models.all():
            await model.aclose()

    async def _model_for(self, question: Question, name: str) -> dspy.LM:
        if question.model is None and isinstance(self.model, dspy.LM):
            return self.model
        options = {key: value for key, value in question.settings.items() if key not in _REQUEST_SETTINGS}
        if (endpoint := question.endpoint) is not None:
            name, options = (
                f"openai-chat:{endpoint.model}",
                options | {"api_base": endpoint.base_url, "api_key": endpoint.api_key},
            )
        return await self._models.get(name, options, partial(_build, name, options))


def _build(name: str, options: dict[str, Any]) -> dspy.LM:
    provider, colon, model = name.partition(":")
    path = f"{_PROVIDERS.get(provider, provider)}/{model}" if colon and "/" not in provider else name
    given = {"cache": False} | ({"model_type": "chat"} if provider == "openai-chat" else {}) | options
    if path.startswith("openai/") and "api_base" not in given:
        if base_url := os.environ.get("OPENAI_BASE_URL"):
            given |= {"api_base": base_url, "api_key": os.environ.get("OPENAI_API_KEY") or "none"}
        elif not os.environ.get("OPENAI_API_KEY"):
            raise http_errors.missing_key(name, "OPENAI_API_KEY")
    try:
        return dspy.LM(path, **given | {"num_retries": 0})
    except (exceptions.DSPyError, ValueError, TypeError) as error:
        raise SharedCallError(f"{name}: {error}", hint="Check the model's name and settings.") from None


def _typed(question: Question, model: str) -> Any:
    tools = [lm15.FunctionTool(tool.name, tool.description, dict(tool.json_schema)) for tool in question.tools]
    config = {key: question.settings.get(key) for key in ("temperature", "max_tokens")}
    if effort := question.effort or question.settings.get("reasoning_effort"):
        config["reasoning"] = lm15.Reasoning(effort=effort)
    if question.output is not None and tools:
        tools.append(lm15.FunctionTool(OUTPUT_TOOL, OUTPUT_DESCRIPTION, question.output.json_schema))
        config["tool_choice"] = lm15.ToolChoice(mode="required")
    elif question.output is not None:
        config["response_format"] = {"type": "json_schema", "name": "captures", "schema": question.output.json_schema}
    turns = tuple(map(_turn, question.messages))
    return lm15.Request(
        model=model, messages=turns, system=question.instructions, tools=tuple(tools), config=lm15.Config(**config)
    )


def _turn(message: Message) -> Any:
    if message.answers is not None:
        return lm15.Message.tool(message.answers.id, message.text)
    if message.role == "user":
        return lm15.Message.user(message.text)
    if isinstance(message.native, lm15.Message):
        return message.native
    calls = [lm15.ToolCallPart(call.id, call.name, json.loads(call.arguments)) for call in message.tool_calls]
    return lm15.Message.assistant(calls or message.text)


def _translated(error: Any, name: str, url: str) -> ModelCallError:
    if error.status and error.status >= 300:
        headers = {"retry-after": str(error.retry_after)} if error.retry_after else None
        return http_errors.refused(error.status, error.message, headers, name, http_errors.usual_key_variable(name))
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
