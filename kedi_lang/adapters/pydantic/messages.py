"""Requests and replies in Pydantic AI's terms."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import messages as parts
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from kedi_lang.adapters import http_errors, logprobs
from kedi_lang.adapters.output_tool import OUTPUT_DESCRIPTION, OUTPUT_TOOL, arguments_text, reply_from
from kedi_lang.adapters.pydantic.media import content_of
from kedi_lang.adapters.reasoning import CLOSING, OPENING
from kedi_lang.adapters.wire.accepts import nearest_effort
from kedi_lang.adapters.wire.schemas import shape_of
from kedi_lang.model.question import Answer, Message, Question, ToolCall
from kedi_lang.model.usage import Usage


def conversation(question: Question) -> list[parts.ModelMessage]:
    return turns_of(question.messages, question.instructions)


def turns_of(messages: Iterable[Message], instructions: str | None) -> list[parts.ModelMessage]:
    turns: list[parts.ModelMessage] = []
    for message in messages:
        if message.role == "assistant":
            turns.append(_response(message))
        elif turns and isinstance(last := turns[-1], parts.ModelRequest):
            last.parts = [*last.parts, _request_part(message)]
        else:
            turns.append(parts.ModelRequest([_request_part(message)], instructions=instructions))
    return turns


def asks_natively(question: Question, model: Model) -> bool:
    """OpenAI's reasoning models refuse a forced tool. Elsewhere Pydantic AI's choice stands."""
    return not question.tools and _is_openai_style(model) and model.profile.get("supports_json_schema_output", False)


def parameters(question: Question, model: Model, settings: ModelSettings) -> ModelRequestParameters:
    tools = [
        ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=copy.deepcopy(dict(tool.json_schema))
        )
        for tool in question.tools
    ]
    if question.output is None:
        return ModelRequestParameters(function_tools=tools)
    schema = question.output.json_schema
    # The arguments of a tool call have no log-probabilities.
    is_rated = question.wants_confidence and _is_gemini(model) and not question.tools
    is_native = is_rated or asks_natively(question, model)
    output_tool = ToolDefinition(
        name=OUTPUT_TOOL, description=OUTPUT_DESCRIPTION, parameters_json_schema=schema, kind="output"
    )
    asked = ModelRequestParameters(
        function_tools=tools,
        output_mode="native" if is_native else "auto",
        output_object=OutputObjectDefinition(schema, name="captures"),
        output_tools=[output_tool],
        allow_text_output=is_native,
    )
    is_at_risk = not is_native and "claude" in model.model_name and shape_of(schema).has_open_object
    if is_at_risk and _mode_for(asked, model, settings) == "native":
        # A Claude that thinks cannot be made to call a tool, and its native output would leave every dict empty.
        return replace(asked, output_mode="prompted", allow_text_output=True)
    return asked


def _mode_for(asked: ModelRequestParameters, model: Model, settings: ModelSettings) -> str:
    """Pydantic AI's choice. It is asked without the schema, about whose dicts it would warn."""
    empty = {"type": "object", "properties": {}}
    tools = [replace(tool, parameters_json_schema=empty) for tool in asked.output_tools]
    trial = replace(asked, output_object=OutputObjectDefinition(empty), output_tools=tools)
    return model.prepare_request(settings, trial)[1].output_mode


def settings(question: Question, model: Model) -> ModelSettings:
    chosen: dict[str, Any] = {name: value for name, value in question.settings.items() if value is not None}
    if question.effort:
        efforts: Any = model.profile.get("openai_reasoning_efforts")
        effort = nearest_effort(question.effort, efforts) if efforts else question.effort.replace("max", "xhigh")
        # `thinking` is dropped for a model name that Pydantic AI does not know, as behind most compatible servers.
        chosen["openai_reasoning_effort" if _is_openai_style(model) else "thinking"] = effort
    if _is_one_of(model, "OpenAIResponsesModel") and "openai_store" not in (model.settings or {}):
        chosen["openai_store"] = False
    if question.wants_confidence:
        maker = "google" if _is_gemini(model) else "openai"
        chosen |= {f"{maker}_logprobs": True, f"{maker}_top_logprobs": logprobs.RIVALS_ASKED_FOR}
    return cast(ModelSettings, chosen)


def reply(response: parts.ModelResponse, question: Question) -> Answer:
    usage = Usage(response.usage.input_tokens, response.usage.output_tokens, response.usage.cache_read_tokens)
    calls = (ToolCall(call.tool_call_id, call.tool_name, _json(call, question)) for call in response.tool_calls)
    made = reply_from(_text(response), calls, usage, response, question)
    refusal = (response.provider_details or {}).get("refusal")
    answer = http_errors.checked(made, question, response.finish_reason, refusal)
    return logprobs.rated(answer, question, _tokens(response)) if question.wants_confidence else answer


def streamed_text(event: object) -> str:
    match event:
        case parts.PartStartEvent(part=parts.TextPart(content=text)):
            return text
        case parts.PartDeltaEvent(delta=parts.TextPartDelta(content_delta=text)):
            return text
        case parts.PartDeltaEvent(delta=parts.ToolCallPartDelta(args_delta=str(text))):
            return text
    return ""


def _is_openai_style(model: Model) -> bool:
    return _is_one_of(model, "OpenAIChatModel", "OpenAIResponsesModel")


def _is_one_of(model: Model, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(model).__mro__)


def _is_gemini(model: Model) -> bool:
    return _is_one_of(model, "GoogleModel")


def _tokens(response: parts.ModelResponse) -> list[Any]:
    """Chat Completions and Gemini have them on the response, and Responses on each text."""
    of_texts = (part.provider_details for part in response.parts if isinstance(part, parts.TextPart))
    found = [(details or {}).get("logprobs") or () for details in (response.provider_details, *of_texts)]
    return [token for one in found for token in (logprobs.from_gemini(one) if isinstance(one, dict) else one)]


def _text(response: parts.ModelResponse) -> str:
    """As the model wrote it. Pydantic AI takes think tags out wherever they stand, even inside a JSON string."""
    if not any(isinstance(part, parts.ThinkingPart) and part.id == "content" for part in response.parts):
        return response.text or ""
    return "".join(
        part.content if isinstance(part, parts.TextPart) else f"{OPENING}{part.content}{CLOSING}"
        for part in response.parts
        if isinstance(part, parts.TextPart) or (isinstance(part, parts.ThinkingPart) and part.id == "content")
    )


def _json(call: parts.ToolCallPart, question: Question) -> str:
    return call.args if isinstance(call.args, str) else arguments_text(call.args or {}, call.tool_name, question)


def _response(message: Message) -> parts.ModelResponse:
    if isinstance(message.native, parts.ModelResponse) and message.native.parts:
        return message.native
    calls = [parts.ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
    return parts.ModelResponse([*[parts.TextPart(message.text)] * bool(message.text or not calls), *calls])


def _request_part(message: Message) -> parts.ModelRequestPart:
    if message.answers is not None:
        return parts.ToolReturnPart(message.answers.name, content_of(message), message.answers.id)
    return parts.UserPromptPart(content_of(message))
