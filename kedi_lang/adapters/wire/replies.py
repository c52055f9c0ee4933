"""Finds the failures that come with a status of 200, and puts the odd replies of compatible servers in order."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import from_json

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.reasoning import CLOSING, OPENING
from kedi_lang.model.identity import Json

_LAST_EVENTS = ("response.completed", "response.incomplete", "message_stop")
_SIGNS_OF_FAILURE = frozenset({"error", "response", "status", "type"})
_ENVELOPE = {"id": str, "model": str, "created": int}


def parsed(data: bytes) -> Any:
    """JSON, or else the text."""
    try:
        return from_json(data)
    except ValueError:
        text = data.decode(errors="replace")
    try:
        # This one takes half a character too.
        return json.loads(text)
    except ValueError:
        return text


def is_plain(completion: Any) -> bool:
    """Whether its text and usage can be read as they are. Most can, and this costs less than `check` and `mend`."""
    try:
        choice, usage = completion["choices"][0], completion["usage"]
        return bool(
            choice["finish_reason"] == "stop"
            and usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
            and not choice["message"]["content"].lstrip().startswith(OPENING)
            and _SIGNS_OF_FAILURE.isdisjoint(completion)
            and _SIGNS_OF_FAILURE.isdisjoint(choice)
        )
    except (LookupError, TypeError, AttributeError):
        return False


def check(reply: Any, model: str) -> None:
    """Raises the failure that a whole reply or one event of a stream reports."""
    if not isinstance(reply, dict):
        return
    for holder in (reply, reply.get("response"), *_choices(reply)):
        if not isinstance(holder, dict):
            continue
        if error := holder.get("error"):
            raise http_errors.failed_midway(error, model)
        if "error" in (holder.get("finish_reason"), holder.get("type")) or holder.get("status") == "failed":
            raise http_errors.failed_midway(holder if "message" in holder and "code" in holder else None, model)


def mend(completion: Any) -> bool:
    """Changes a completion of Chat Completions, or a chunk of one, in place. Says whether it had to."""
    if not isinstance(completion, dict) or "choices" not in completion:
        return False
    has_changed = _count_thinking(completion.get("usage"))
    for name, kind in _ENVELOPE.items():
        if type(completion.get(name)) is not kind:
            completion[name], has_changed = kind(), True
    for choice in _choices(completion):
        message = choice.get("message") or choice.get("delta")
        if not isinstance(message, dict):
            continue
        if isinstance(parts := message.get("content"), list):
            message["content"], has_changed = "".join(map(_text_of, parts)), True
        if "message" in choice:
            has_changed |= _mend_whole(completion, message)
        for index, call in enumerate(message.get("tool_calls") or ()):
            # In a stream, only the first piece of a call has its name and its id.
            if not isinstance(call.get("id"), str) and (call.get("function") or {}).get("name"):
                call["id"], has_changed = str(call.get("id") or f"call_{call.get('index', index)}"), True
    return has_changed


def _mend_whole(completion: Json, message: Json) -> bool:
    has_changed, completion["object"] = completion.get("object") != "chat.completion", "chat.completion"
    text = message.get("content")
    if isinstance(text, str) and text.lstrip().startswith(OPENING) and CLOSING not in text:
        # Pydantic AI would drop the tag and pass the reasoning off as the answer.
        message["content"], has_changed = text + CLOSING, True
    return has_changed


class Events:
    """Follows one stream of server-sent events."""

    def __init__(self, model: str) -> None:
        self._model, self._is_whole = model, False

    def read(self, line: bytes) -> Any:
        """The checked data of a line, if it has any."""
        if not line.startswith(b"data:"):
            return None
        event = parsed(line[5:].strip())
        check(event, self._model)
        self._is_whole = self._is_whole or _is_last(event)
        return event

    def end(self) -> None:
        if not self._is_whole:
            raise http_errors.broken_off(self._model, "the stream ended early")


def _is_last(event: Any) -> bool:
    if not isinstance(event, dict):
        return bool(event == "[DONE]")
    return (
        event.get("type") in _LAST_EVENTS
        or any(choice.get("finish_reason") for choice in _choices(event))
        or any(candidate.get("finishReason") for candidate in event.get("candidates") or ())
        or "blockReason" in (event.get("promptFeedback") or ())
    )


def _choices(reply: Json) -> list[Json]:
    choices = reply.get("choices")
    return choices[:1] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else []


def _text_of(part: Any) -> str:
    if isinstance(part, dict):
        part = part.get("text") if part.get("type", "text") in ("text", "output_text") else None
    return part if isinstance(part, str) else ""


def _count_thinking(usage: Any) -> bool:
    """Gemini's compatible endpoint has it in the total alone, and bills it as output."""
    try:
        output = usage["total_tokens"] - usage["prompt_tokens"]
        if output <= (usage.get("completion_tokens") or 0):
            return False
    except (KeyError, TypeError):
        return False
    usage["completion_tokens"] = output
    return True
