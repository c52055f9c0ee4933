from __future__ import annotations

from functools import partial

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.adapters.clients import Clients
from kedi_lang.adapters.pydantic import messages
from kedi_lang.adapters.pydantic.models import build_model, client_retries, endpoint_model, key_variables, model_id
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.question import EMBEDDED_MODEL, Answer, Question
from kedi_lang.model.secrets import remember_environment_secrets
from kedi_lang.model.usage import Usage


class PydanticAdapter(BuiltInAdapter, shortname="pydantic"):
    def __init__(self, model: str | Model | None = None, retries: int = 3, defer_model_check: bool = False) -> None:
        """`retries` counts the corrections of a tool call. A model's name is checked now, unless that is deferred."""
        self.model, self.tool_corrections = model, retries
        if isinstance(model, str) and not model.startswith("local:") and not defer_model_check:
            remember_environment_secrets()
            build_model(model_id(model))
        self.start_afresh()

    def start_afresh(self) -> None:
        self._models: Clients[Model] = Clients()

    @property
    def retries_by_itself(self) -> bool:
        return isinstance(self.model, Model) and client_retries(self.model) > 0

    async def generate(self, question: Question, channel: Channel) -> Answer:
        model = await self._model_for(question)
        try:
            response = await _ask(model, question, channel)
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise _translated(error, model, channel.call.model) from None
        except ValueError as error:
            raise http_errors.malformed(channel.call.model, error) from None
        return messages.reply(response, question)

    async def aclose(self) -> None:
        for model in self._models.all():
            # Leaving a model's context closes the HTTP client that its provider made.
            async with model:
                pass

    async def _model_for(self, question: Question) -> Model:
        if (endpoint := question.endpoint) is not None:
            return await self._models.get(endpoint.model, endpoint, partial(endpoint_model, endpoint))
        chosen: str | Model = question.model or self.model or EMBEDDED_MODEL
        if not isinstance(chosen, str):
            return chosen
        return await self._models.get(chosen, None, partial(build_model, model_id(chosen)))


async def _ask(model: Model, question: Question, channel: Channel) -> ModelResponse:
    turns, settings = messages.conversation(question), messages.settings(question, model)
    parameters = messages.parameters(question, model)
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


def _translated(error: Exception, model: Model, name: str) -> ModelCallError:
    if isinstance(error, exceptions.ModelHTTPError):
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
    if isinstance(error, exceptions.ModelRequestRejectedError):
        return ModelCallError(f"{name}: {http_errors.detail_of(error)}", hint="Check what this model takes.")
    if isinstance(error, exceptions.ModelAPIError):
        return http_errors.lost_connection(error, name, model.base_url or name)
    return SharedCallError(f"{name}: {http_errors.detail_of(error)}", hint="Check the model's name and settings.")
