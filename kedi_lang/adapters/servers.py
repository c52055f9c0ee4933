"""Tells the servers behind one model's name apart, without importing an SDK."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from kedi_lang.adapters.http_errors import variable_prefixes
from kedi_lang.model.identity import digest
from kedi_lang.model.question import Question, Server
from kedi_lang.model.secrets import is_credential_name, is_credential_parameter, remember_environment_secrets

_ADDRESS_VARIABLE = re.compile(r".*_(URL|BASE|ENDPOINT|HOST)(_BEDROCK_RUNTIME)?")
_ADDRESS_SETTINGS = ("base_url", "api_base", "openai_api_base", "azure_endpoint", "anthropic_api_url", "endpoint")
_OTHER_SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "reasoning_effort", "extra_body", "command")
_USUAL_ADDRESSES = ("https://api.openai.com/v1", "https://api.anthropic.com")
_MOST_REMEMBERED = 64


class Servers:
    """For one job, which reads the environment once for each way of asking."""

    def __init__(self) -> None:
        self._known: list[tuple[object, Server]] = []

    def of(self, question: Question) -> Server:
        way = question.backend, question.model, question.settings, question.mcp_servers
        for known, server in self._known:
            if known == way:
                return server
        weights = _weights_of(question)
        server = _server_of(question, weights)
        # A model that is still to be downloaded has no weights yet.
        if weights != "":
            self._known[:] = [(way, server), *self._known[:_MOST_REMEMBERED]]
        return server


def _weights_of(question: Question) -> str | None:
    if question.backend.is_harness or not question.model_name.startswith("local:"):
        return None
    from kedi_lang.adapters.local.prompting import PROMPTING_VERSION
    from kedi_lang.adapters.local.weights import stamp_of

    return (stamp := stamp_of(question.model_name)) and f"{stamp} {PROMPTING_VERSION}"


def _server_of(question: Question, weights: str | None) -> Server:
    remember_environment_secrets()
    backend, adapter = question.backend, question.backend.instance
    is_custom = adapter is not None and not type(adapter).__module__.startswith(f"{__package__}.")
    model = None if question.model else getattr(adapter, "model", None)
    is_object = not isinstance(model, str | None)
    hidden = {**backend.connection, **getattr(adapter, "model_settings", {}), **_settings_of(model)}
    settings = {**hidden, **question.settings}
    addresses = [settings[name] for name in _ADDRESS_SETTINGS if settings.get(name)]
    facts = [
        weights or sorted({*map(_without_credentials, addresses or _addresses_for(question.model_name))} - {""}),
        [(name, hidden[name]) for name in _OTHER_SETTINGS if hidden.get(name) is not None],
        [(server.command, server.args, _without_credentials(server.url or "")) for server in question.mcp_servers],
        [type(one).__qualname__ for one in [adapter] * is_custom + [model] * is_object],
    ]
    # A model object with no address is the user's own code.
    may_change = is_custom or (is_object and not addresses) or backend.is_harness or bool(question.mcp_servers)
    temperature = (settings.get("extra_body") or {}).get("temperature", settings.get("temperature"))
    return Server(digest(repr(facts)), not (may_change or (isinstance(temperature, int | float) and temperature > 0)))


def _settings_of(model: Any) -> dict[str, Any]:
    """Pydantic AI, LangChain and DSPy each keep those of a model object somewhere else."""
    found = {name: value for name in _ADDRESS_SETTINGS + _OTHER_SETTINGS if (value := getattr(model, name, None))}
    for holder in (getattr(model, "settings", None), getattr(model, "kwargs", None)):
        found |= holder if isinstance(holder, Mapping) else {}
    return found


def _addresses_for(model: str) -> list[str]:
    prefixes = variable_prefixes(model)
    return [
        value for name, value in os.environ.items() if name.startswith(prefixes) and _ADDRESS_VARIABLE.fullmatch(name)
    ]


def _without_credentials(address: object) -> str:
    """A new key or password does not make another server. Empty for the address that a provider has anyway."""
    text = str(address).strip()
    try:
        parts = urlsplit(text)
    except ValueError:
        return text
    query = [(name, value) for name, value in parse_qsl(parts.query) if not is_credential_parameter(name)]
    keys = {value.strip() for name, value in os.environ.items() if is_credential_name(name) and len(value) >= 8}
    path = "/".join("[redacted]" if part in keys else part for part in parts.path.split("/"))
    place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{path.rstrip('/')}"
    return "" if place in _USUAL_ADDRESSES else f"{place} {sorted(query)}"
