"""What a cassette line holds. Changing what goes into an id makes every stored line a miss: that needs a migration."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from kedi_lang.calls.request import Message, Request, ToolCall
from kedi_lang.secrets import redact

VERSION_KEY, VERSION = "kedi_cassette", 1

Entry = dict[str, Any]

# Credentials, routes and plumbing: none of them changes what the model is asked.
_NOT_IDENTIFYING = frozenset(
    "api_key base_url extra_headers env timeout callbacks metadata tags max_retries num_retries cache streaming".split()  # noqa: SIM905
)
_LOCAL_PATH = re.compile(r"local:([/~.\\].*|\w:.*|.*\.gguf)")


def _plain(value: object) -> object:
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else type(value).__qualname__


_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_plain, check_circular=False).encode
_readable = json.JSONEncoder(ensure_ascii=False, default=_plain, check_circular=False).encode


def identity(request: Request, model: str) -> Entry:
    """Everything that makes two calls the same call. Empty members are left out."""
    settings, history, tools = request.settings, request.history, request.tools
    members = {
        "backend": request.backend.name,
        "model": portable_name(model),
        "effort": request.effort,
        "settings": settings and {name: value for name, value in settings.items() if name not in _NOT_IDENTIFYING},
        "instructions": request.instructions,
        "history": history and [_stored(message, with_ids=False) for message in history],
        "tools": tools and [{"name": t.name, "description": t.description, "schema": t.json_schema} for t in tools],
        "kind": str(request.kind),
        "prompt": request.text,
        "schema": request.output and request.output.json_schema,
    }
    return {name: value for name, value in members.items() if value}


def portable_name(model: str) -> str:
    """A model on disk counts by its name, so that a colleague may keep it in another folder."""
    if not _LOCAL_PATH.fullmatch(model):
        return model
    return "local:" + re.split(r"[/\\]", model.removeprefix("local:").rstrip("/\\"))[-1]


def request_id_of(asked: Entry) -> str:
    return _digest(_canonical(asked))


def call_id_of(request_id: str, row: str | None, sample: int) -> str:
    return _digest(f'["{request_id}",{_canonical(row)},{sample}]')


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def encode(entry: Entry) -> bytes:
    # A lone surrogate becomes its JSON escape.
    return redact(_readable({VERSION_KEY: VERSION, **entry})).encode(errors="backslashreplace") + b"\n"


def stored_turns(messages: Iterable[Message]) -> list[Entry]:
    return [_stored(message, with_ids=True) for message in messages]


def restored_turns(entry: Entry) -> tuple[Message, ...]:
    """The tool turns and the reply of a recorded call."""
    turns = [
        Message(
            turn["role"],
            turn["text"],
            tuple(ToolCall(**call) for call in turn.get("tool_calls", ())),
            ToolCall(**turn["answers"]) if "answers" in turn else None,
        )
        for turn in entry.get("tool_turns", ())
    ]
    return (*turns, Message("assistant", entry["reply"]))


def _stored(message: Message, *, with_ids: bool) -> Entry:
    def call_of(call: ToolCall) -> Entry:
        return {"name": call.name, "arguments": call.arguments} | ({"id": call.id} if with_ids else {})

    stored: Entry = {"role": message.role, "text": message.text}
    if message.tool_calls:
        stored["tool_calls"] = [call_of(call) for call in message.tool_calls]
    if message.answers:
        stored["answers"] = call_of(message.answers)
    return stored
