from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.clients import Clients
from kedi_lang.adapters.pydantic import media, messages
from kedi_lang.adapters.pydantic.models import (
    Built,
    build_model,
    client_retries,
    endpoint_model,
    key_variables,
    model_id,
)
from kedi_lang.adapters.wire.accepts import accepts_of, with_schema_shown
from kedi_lang.adapters.wire.address import hide_credentials_in
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.hooks import HookHandler
from kedi_lang.model.question import EMBEDDED_MODEL, Answer, Question
from kedi_lang.model.secrets import remember_environment_secrets
from kedi_lang.model.shortening import of_adapter
from kedi_lang.model.size_limits import media_limit_of
from kedi_lang.model.usage import Usage


class PydanticAdapter(BuiltInAdapter, shortname="pydantic"):
    """Calls models through Pydantic AI. `model` is an id, or a Pydantic AI model that you built."""

    def __init__(
        self,
        model: str | Model | None = None,
        retries: int = 3,
        defer_model_check: bool = False,
        *,
        request_retries: int | None = None,
        media_limit: int | str | None = None,
        codemode: object = False,
        history_processor: Callable[[Any], Any] | None = None,
        history_processor_condition: Callable[[Any], bool] | None = None,
        hook_handler: HookHandler | None = None,
        tool_reason: bool = False,
    ) -> None:
        """`retries` counts the corrections of a tool call. A model's name is checked now, unless that is deferred."""
        self.model, self.tool_corrections, self.request_retries = model, retries, request_retries
        self._take_hooks(hook_handler, tool_reason)
        self.media_limit = media_limit_of(media_limit)
        self.codemode = codemode
        self.shortening = of_adapter(history_processor, history_processor_condition)
        if isinstance(model, str) and not model.startswith("local:") and not defer_model_check:
            remember_environment_secrets()
            build_model(model_id(model))
        self.start_afresh()

    def start_afresh(self) -> None:
        self._models: Clients[Built] = Clients()
        hide_credentials_in(getattr(self.model, "base_url", ""))

    @property
    def retries_by_itself(self) -> bool:
        return isinstance(self.model, Model) and client_retries(self.model) > 0

    async def generate(self, question: Question, channel: Channel) -> Answer:
        built = await self._model_for(question)
        if built.lean is None or channel.streaming:
            return await self._as_usual(built, channel, question)
        return await built.lean.generate(question, partial(self._as_usual, built, channel))

    async def _as_usual(self, built: Built, channel: Channel, question: Question) -> Answer:
        model, wire, name = built.model, built.wire, channel.call.model
        media.check_profile(question, model)
        shown = question
        if wire is None and messages.asks_natively(question, model):
            shown = with_schema_shown(question, accepts_of(model.system, model.base_url or "", model.model_name))
        try:
            response = await _ask(model, shown, channel)
        except Exception as error:
            raise http_errors.raised_within(error) or _translated(error, model, name) from None
        if wire is None and channel.streaming and _was_cut(response, model):
            raise http_errors.broken_off(name, "the stream ended early")
        return messages.reply(response, question)

    async def aclose(self) -> None:
        for model, wire, lean in self._models.all():
            if lean is not None:
                await lean.aclose()
            # Leaving a model's context closes the HTTP client that its provider made.
            async with model:
                if wire is not None:
                    await wire.aclose()

    async def _model_for(self, question: Question) -> Built:
        if (endpoint := question.endpoint) is not None:
            return await self._models.get(endpoint.model, endpoint, partial(endpoint_model, endpoint))
        chosen: str | Model = question.model or self.model or EMBEDDED_MODEL
        if not isinstance(chosen, str):
            return Built(chosen, None)
        return await self._models.get(chosen, None, partial(build_model, model_id(chosen)))


async def _ask(model: Model, question: Question, channel: Channel) -> ModelResponse:
    turns, settings = messages.conversation(question), messages.settings(question, model)
    parameters = messages.parameters(question, model, settings)
    if not (channel.streaming and _can_stream(model)):
        return await model_request(model, turns, model_settings=settings, model_request_parameters=parameters)
    async with model_request_stream(
        model, turns, model_settings=settings, model_request_parameters=parameters
    ) as stream:
        async for event in stream:
            channel.stream(messages.streamed_text(event))
    return stream.get()


def _can_stream(model: Model) -> bool:
    return (
        type(model).request_stream is not Model.request_stream and getattr(model, "stream_function", True) is not None
    )


def _was_cut(response: ModelResponse, model: Model) -> bool:
    """A provider says why a whole stream ended. Pydantic AI makes up a "stop", but not among the details."""
    said_why = "finish_reason" in (response.provider_details or {}) or response.finish_reason not in (None, "stop")
    return model.base_url is not None and _can_stream(model) and not said_why


def _translated(error: Exception, model: Model, name: str) -> Exception:
    if not isinstance(error, exceptions.AgentRunError | exceptions.UserError):
        return http_errors.malformed(name, error) if isinstance(error, ValueError) else error
    if isinstance(error, exceptions.ModelHTTPError) and error.status_code >= 300:
        variable = next(iter(key_variables(model_id(name))), None)
        refusal = http_errors.refused(error.status_code, error.body, error.headers, name, variable)
        if error.status_code == 404 and type(model).__name__ == "OpenAIResponsesModel":
            refusal.hint = f"{refusal.hint} A server with Chat Completions only takes openai-chat:{model.model_name}"
        return refusal
    if isinstance(error, exceptions.ModelConnectionError) and error.phase == "connect":
        return http_errors.lost_connection(error, name, model.base_url or name)
    if isinstance(error, exceptions.ModelTimeoutError | exceptions.ModelRequestTimeout):
        return http_errors.timed_out(name)
    if isinstance(error, exceptions.ContentFilterError):
        return http_errors.declined(error.message, Usage())
    if isinstance(error, exceptions.UnexpectedModelBehavior):
        return http_errors.malformed(name, error.message)
    if isinstance(error, exceptions.ModelAPIError) and error.in_stream and isinstance(error.body, dict):
        return http_errors.failed_midway(error.body, name)
    if isinstance(error, exceptions.ModelRequestRejectedError):
        return ModelCallError(f"{name}: {http_errors.detail_of(error)}", hint="Check what this model takes.")
    if isinstance(error, exceptions.ModelAPIError):
        return http_errors.lost_connection(error, name, model.base_url or name)
    return SharedCallError(f"{name}: {http_errors.detail_of(error)}", hint="Check the model's name and settings.")
