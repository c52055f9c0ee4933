"""Turns a request into the parameters of a Codex thread and its turn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from kedi_lang.adapters.codex.schemas import strict
from kedi_lang.adapters.harness import settings
from kedi_lang.model.question import Question

Json = dict[str, Any]

_APPROVAL_POLICIES = ("untrusted", "on-request", "never")


def thread_params(question: Question, model: str | None) -> Json:
    given = question.settings
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description, "inputSchema": dict(tool.json_schema)}
        for tool in question.tools
    ]
    return _present(
        model=model and model.removeprefix("openai:").removeprefix("openai/"),
        modelProvider=given.get("model_provider"),
        developerInstructions=question.instructions,
        cwd=settings.folder(given),
        sandbox=settings.sandbox(given),
        # Under the other policies Codex changes its workspace without asking.
        approvalPolicy=settings.choice(given, "approval_policy", _APPROVAL_POLICIES, "untrusted"),
        approvalsReviewer="user",
        config=settings.mapping(given, "config"),
        personality=given.get("personality"),
        serviceTier=given.get("service_tier"),
        dynamicTools=tools,
        ephemeral=True,
        experimentalRawEvents=question.history is not None,
    )


def turn_params(question: Question) -> Json:
    return _present(
        effort=question.effort,
        summary=question.settings.get("summary"),
        outputSchema=question.output and strict(question.output.json_schema),
    )


def turn_input(question: Question) -> list[Json]:
    return [
        {"type": "text", "text": piece} if isinstance(piece, str) else {"type": "image", "url": piece.uri}
        for piece in question.asked.content
    ]


def earlier_items(question: Question) -> Iterator[Json]:
    """The history as items of the Responses API. A reply's `native` holds its turn's own, tool calls included."""
    for message in question.history or ():
        if isinstance(message.native, list) and message.native:
            yield from message.native
        else:
            kind = "input_text" if message.role == "user" else "output_text"
            content = [
                {"type": kind, "text": one} if isinstance(one, str) else {"type": "input_image", "image_url": one.uri}
                for one in message.content
            ]
            yield {"type": "message", "role": message.role, "content": content}


def _present(**params: Any) -> Json:
    return {name: value for name, value in params.items() if value is not None}
