"""The attributes that the `capture_` options add, in the forms of OpenTelemetry's conventions for generative AI."""

from __future__ import annotations

import json
import re
import traceback
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from kedi_lang.model.errors import KediError, KediExecutionError
from kedi_lang.model.identity import Json, as_plain
from kedi_lang.model.question import Answer, Message, Question
from kedi_lang.model.secrets import is_credential_name, redact, redact_abridged, redact_within
from kedi_lang.model.trace import KediTraceFrame
from kedi_lang.observing.options import TelemetryOptions

# Spans leave the machine, so what only looks like a provider's key is hidden too.
_LIKE_A_KEY = re.compile(r"\b(?:sk-|gsk_|hf_|xai-|AIza|AKIA)[\w-]{16,}")
_QUOTED = re.compile(r"""(["']).*?(?:(?<!\\)\1|$)""")
_STANDARD_SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "presence_penalty", "frequency_penalty")
_ROUTES = ("extra_headers", "env", "base_url", "callbacks")


def harmless(text: str) -> str:
    return _LIKE_A_KEY.sub("[redacted]", redact_abridged(text))


def as_json(value: object) -> str:
    """What JSON cannot hold is only named: reading it could use it up, or give away its bytes."""
    try:
        plain = json.loads(json.dumps(value, default=as_plain, skipkeys=True))
    except (ValueError, RecursionError):
        plain = as_plain(value)
    return json.dumps(redact_within(plain), ensure_ascii=False)


def without_login(url: str) -> str:
    """Nor with a query, which may be signed."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Capturing:
    def __init__(self, options: TelemetryOptions) -> None:
        self._options = options

    def file_name(self, name: str) -> str:
        # Windows paths know both separators.
        return name if self._options.capture_source_paths else PureWindowsPath(name).name

    def place(self, frame: KediTraceFrame, *, is_python: bool = False) -> Json:
        found: Json = {"code.line.number": frame.span.line, "code.function.name": frame.procedure_name}
        if self._options.capture_source_paths:
            found["code.file.path"] = frame.source_name
        if self._options.capture_source_snippets:
            # A string in code may be a key that no call has used yet, and so is not known to be one.
            line = frame.source_snippet.strip()
            found["kedi.source.snippet"] = _QUOTED.sub(r"\1...\1", line) if is_python else line
        return found

    def request(self, question: Question, reply: Answer | None) -> Json:
        found = self.exchange(question, question.messages, reply)
        if self._options.capture_model_request_parameters:
            settings = _without_credentials({k: v for k, v in question.settings.items() if k not in _ROUTES})
            numbers = (name for name in _STANDARD_SETTINGS if isinstance(settings.get(name), int | float))
            found |= {f"gen_ai.request.{name}": settings[name] for name in numbers}
            schema = question.output and question.output.json_schema
            asked = {"settings": settings, "effort": question.effort, "output_schema": schema}
            found["kedi.request.parameters"] = as_json(asked)
        if self._options.capture_tool_definitions and question.tools:
            tools = [
                {
                    "type": "function",
                    "name": one.name,
                    "description": one.description,
                    "parameters": {**one.json_schema},
                }
                for one in question.tools
            ]
            found["gen_ai.tool.definitions"] = as_json(tools)
        return found

    def exchange(self, question: Question, asked: Iterable[Message], reply: Answer | None) -> Json:
        if not self._options.capture_content:
            return {}
        found = {"gen_ai.input.messages": as_json([self._message(message) for message in asked])}
        if question.instructions:
            found["gen_ai.system_instructions"] = as_json([{"type": "text", "content": question.instructions}])
        if reply is not None:
            said = self._message(Message("assistant", reply.text, reply.tool_calls))
            found["gen_ai.output.messages"] = as_json([said | {"finish_reason": finish_reason(reply)}])
        return found

    def tool_call(self, arguments: object, result: object) -> Json:
        if not self._options.capture_content:
            return {}
        given = None if result is None else as_json(result)
        return {"gen_ai.tool.call.arguments": as_json(arguments), "gen_ai.tool.call.result": given}

    def exception(self, error: BaseException) -> Json:
        found = {}
        if self._options.capture_exception_messages:
            found["exception.message"] = error.message if isinstance(error, KediError) else str(error)
        if self._options.capture_exception_stacktraces:
            lines = (f'File "{self.file_name(file)}", line {line}, in {name}' for file, line, name in _stack(error))
            found["exception.stacktrace"] = "\n".join(lines)
        return found

    def _message(self, message: Message) -> Json:
        if message.answers is not None:
            parts = [{"type": "tool_call_response", "id": message.answers.id, "response": message.text}]
            parts += [self._media(one.native) for one in message.attachments if one.native]
        else:
            parts = [
                {"type": "text", "content": piece} if isinstance(piece, str) else self._media(piece)
                for piece in message.content
                if not isinstance(piece, str) or piece
            ]
        parts += [
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.tool_calls
        ]
        return {"role": message.role, "parts": parts}

    def _media(self, media: Any) -> Json:
        about = {"modality": media.kind, "mime_type": media.media_type}
        if media.url:
            return {"type": "uri", **about, "uri": without_login(media.url)}
        # Loading a page or a picture that a kept answer never needed would block the loop.
        is_shown = self._options.capture_binary_content and not media.is_deferred
        if is_shown and redact(text := media.data.decode("latin-1")) == text:
            about["content"] = media.base64
        return {"type": "blob", **about}


def finish_reason(reply: Answer) -> str:
    return "tool_call" if reply.tool_calls else "stop"


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_credentials(one) for name, one in value.items() if not is_credential_name(str(name))}
    return list(map(_without_credentials, value)) if isinstance(value, list | tuple) else value


def _stack(error: BaseException) -> Iterator[tuple[str, int | None, str]]:
    """Without the lines themselves, which may be prompts or hold keys."""
    if isinstance(error, KediExecutionError) and error.frames:
        return ((frame.source_name, frame.span.line, frame.label) for frame in error.frames)
    frames = traceback.walk_tb(error.__traceback__)
    return ((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames)
