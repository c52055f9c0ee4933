"""What makes two questions the same. A change here makes every kept answer a miss, and so needs a migration."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

from kedi_lang.model.attachments import Attachment
from kedi_lang.model.question import Message, Question, ToolCall
from kedi_lang.model.size_limits import SIZE_SETTINGS

Json: TypeAlias = dict[str, Any]

# Credentials, routes and plumbing: none of them changes what the model is asked.
_NOT_IDENTIFYING = frozenset(
    "api_key base_url extra_headers env timeout callbacks metadata tags max_retries num_retries cache streaming".split()  # noqa: SIM905
).union(SIZE_SETTINGS)
_LOCAL_PATH = re.compile(r"local:([/~.\\].*|\w:.*|.*\.gguf)")
_SENDS_THE_SAME_AS = {"direct": "pydantic"}


def as_plain(value: object) -> object:
    """Stands in for a setting that JSON cannot hold."""
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else type(value).__qualname__


_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=as_plain, check_circular=False).encode


def digest(text: str, digits: int = 16) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:digits]


def described(question: Question) -> Json:
    """Everything that counts, as a cassette shows it. Empty members are left out."""
    settings, history, tools = question.settings, question.history, question.tools
    members = {
        "backend": question.backend.name,
        "model": portable_name(question.model_name),
        "effort": question.effort,
        "settings": settings and {name: value for name, value in settings.items() if name not in _NOT_IDENTIFYING},
        "instructions": question.instructions,
        "lesson": question.lesson and question.lesson.digest,
        "examples": question.examples and messages_as_json(question.example_turns),
        "history": history and messages_as_json(history, with_ids=False),
        "tools": tools and [{"name": t.name, "description": t.description, "schema": t.json_schema} for t in tools],
        "tool_modes": {mode.name: mode.identity() for mode in question.tool_modes},
        "kind": str(question.kind),
        "attachments": question.attachments and list(map(attachment_as_json, question.attachments)),
        "prompt": question.text,
        "received": list(question.received),
        "schema": question.output and question.output.json_schema,
    }
    return {name: value for name, value in members.items() if value}


def attachment_as_json(attachment: Attachment) -> Json:
    """Media by a digest of their content. Their bytes are kept nowhere."""
    head, content = {"id": attachment.id, "type": attachment.media_type}, attachment.content
    return head | (
        {"text": content} if isinstance(content, str) else {"digest": content.fingerprint, **content.options}
    )


def portable_name(model: str) -> str:
    """A model on disk counts by its name, so that a colleague may keep it in another folder."""
    if not _LOCAL_PATH.fullmatch(model):
        return model
    return "local:" + re.split(r"[/\\]", model.removeprefix("local:").rstrip("/\\"))[-1]


def call_id(description: Json, row: str, sample: int) -> str:
    """Names a cassette's line."""
    return digest(f'["{digest(_canonical(description), 32)}",{_canonical(row or None)},{sample}]', 32)


def question_id(question: Question) -> str:
    """`id_of_described(described(question))`, which for the rows of a table mostly need not be worked out."""
    if question.history or question.tools or question.settings or question.examples or question.lesson:
        return id_of_described(described(question))
    if question.attachments or question.tool_modes or question.received:
        return id_of_described(described(question))
    members = question.backend.name, question.model_name, question.effort, question.instructions
    known = _known_form(*members, question.kind, question.output)
    known[:] = known or [form_of(id_of_described(described(question)))]
    return known[0] + digest("[]" + question.text, 24)


@lru_cache(maxsize=64)
def _known_form(*members: object) -> list[str]:
    return []


def id_of_described(description: Json) -> str:
    """The same for `pydantic` and `direct`. It starts with the form, so that a job's answers lie side by side."""
    # Through JSON, which sorts the keys 2 and 10 otherwise once they are text.
    form = json.loads(_canonical(description))
    history, prompt, backend = form.pop("history", []), form.pop("prompt", ""), str(form.get("backend"))
    history = form.pop("examples", []) + history if "examples" in form else history
    history = [*history, form.pop("attachments")] if "attachments" in form else history
    history = [*history, form.pop("received")] if "received" in form else history
    form["backend"] = _SENDS_THE_SAME_AS.get(backend, backend)
    return digest(_canonical(form)) + digest(f"{_canonical(history)}{prompt}", 24)


def form_of(question_id: str) -> str:
    """Stands for all of a question but its prompt, attachments, examples and history."""
    return question_id[:16]


def messages_as_json(messages: Iterable[Message], *, with_ids: bool = True) -> list[Json]:
    def call_of(call: ToolCall) -> Json:
        return {"name": call.name, "arguments": call.arguments} | ({"id": call.id} if with_ids else {})

    return [
        {"role": message.role, "text": message.text}
        | ({"tool_calls": list(map(call_of, message.tool_calls))} if message.tool_calls else {})
        | ({"answers": call_of(message.answers)} if message.answers else {})
        | ({"media": media} if message.attachments and (media := _media_of(message)) else {})
        for message in messages
    ]


def _media_of(message: Message) -> list[Json]:
    return [attachment_as_json(one) for one in message.attachments if one.native]


def messages_from_json(turns: Iterable[Json]) -> tuple[Message, ...]:
    return tuple(
        Message(
            turn["role"],
            turn["text"],
            tuple(ToolCall(**call) for call in turn.get("tool_calls", ())),
            ToolCall(**turn["answers"]) if "answers" in turn else None,
        )
        for turn in turns
    )
