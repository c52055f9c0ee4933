"""What each kind of server or model accepts in OpenAI's two APIs."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from kedi_lang.adapters.wire.schemas import shape_of
from kedi_lang.model.backends import EFFORT_LEVELS
from kedi_lang.model.question import Question

OLD_LIMIT, NEW_LIMIT = "max_tokens", "max_completion_tokens"
SAMPLING = frozenset({"temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias"})


@dataclass(frozen=True, slots=True)
class Accepts:
    token_limit: str | None = None
    """Its name in Chat Completions. `None` keeps the framework's choice."""
    shows_schema: bool = False
    """Whether the model is shown `response_format`. Elsewhere that only masks tokens."""
    json_schema: bool = True
    strict: bool | None = None
    """Whether to ask for it. `None` keeps the framework's choice."""
    open_objects: bool = True
    """Whether a `dict` can have members in native output."""
    has_profile: bool = False
    """Pydantic AI knows the model's efforts, and when it refuses the settings of `SAMPLING`."""
    efforts: Collection[str] = ()
    refused: frozenset[str] = frozenset()


_ANY = ".*"
_REASONING, _OLDER = r"(ft:)?(o\d|gpt-[5-9])", r"(ft:)?(gpt-[34]|chatgpt-)"
_OPENAI = r"api\.openai\.com"
_PLAIN_PROVIDER = r"openai(-chat|-responses)?$"

# Patterns for the provider, the host with the query, and the model's name. The first row that fits decides.
KINDS = (
    (_ANY, _ANY, "kedi-local$", Accepts(shows_schema=True)),
    (_ANY, _ANY, _REASONING, Accepts(NEW_LIMIT, shows_schema=True, strict=True, has_profile=True)),
    (_ANY, _OPENAI, _ANY, Accepts(NEW_LIMIT, shows_schema=True, strict=True)),
    (_ANY, _ANY, _OLDER, Accepts(shows_schema=True, strict=True)),
    (_ANY, _ANY, f"openai/({_REASONING}|{_OLDER})", Accepts(OLD_LIMIT, shows_schema=True, strict=True)),
    ("azure", _ANY, _ANY, Accepts(strict=True)),
    (_ANY, r".*(\.azure\.com|api-version=)", _ANY, Accepts(strict=True)),
    (_ANY, r"api\.deepseek\.com", _ANY, Accepts(OLD_LIMIT, json_schema=False)),
    (_PLAIN_PROVIDER, _ANY, r"deepseek-(chat|reasoner|flash|v\d)[^:]*$", Accepts(OLD_LIMIT, json_schema=False)),
    ("deepseek", _ANY, _ANY, Accepts(OLD_LIMIT, json_schema=False)),
    (_ANY, _ANY, ".*claude", Accepts(OLD_LIMIT, open_objects=False)),
    # vLLM, llama.cpp, Ollama, OpenRouter and whatever else is behind OPENAI_BASE_URL.
    (_PLAIN_PROVIDER, _ANY, _ANY, Accepts(OLD_LIMIT)),
    (_ANY, _ANY, _ANY, Accepts()),
)


def accepts_of(provider: str, url: str, name: str) -> Accepts:
    parts = urlsplit(url)
    facts = provider, f"{parts.hostname}?{parts.query}", name
    return next(row[3] for row in KINDS if all(map(re.match, row[:3], facts)))


def profile_of(name: str) -> dict[str, Any]:
    """Imports Pydantic AI, so it belongs on a worker thread."""
    from pydantic_ai.profiles.openai import openai_model_profile

    return dict(openai_model_profile(name.removeprefix("ft:")))


def nearest_effort(effort: str, efforts: Collection[str]) -> str:
    """The highest of `efforts` that is not above `effort`, or else the lowest."""
    levels = [level for level in EFFORT_LEVELS if level in efforts]
    if effort not in EFFORT_LEVELS or not levels:
        return effort
    return next((level for level in EFFORT_LEVELS[EFFORT_LEVELS.index(effort) :: -1] if level in levels), levels[0])


def with_schema_shown(question: Question, accepts: Accepts) -> Question:
    """For a client that the user built, whose requests Kedi does not see."""
    if question.output is None or accepts.shows_schema:
        return question
    shape = shape_of(question.output.json_schema)
    if not shape.says_more_than_the_prompt:
        return question
    return replace(question, instructions="\n\n".join(filter(None, (question.instructions, shape.note))))
