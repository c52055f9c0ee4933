"""The clients that one adapter has built."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from typing import Generic, TypeVar

from kedi_lang.adapters.http_errors import OTHER_PREFIXES, variable_prefixes
from kedi_lang.adapters.wire.address import hide_credentials_in
from kedi_lang.model.secrets import remember_environment_secrets

Client = TypeVar("Client")

# Azure may also take its key from OpenAI's variables.
_OTHER_PREFIXES = OTHER_PREFIXES | {"AZURE": "OPENAI"}
_FOR_ANY_MODEL = re.compile(r".*_API_KEY|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE", re.IGNORECASE)


class Clients(Generic[Client]):
    def __init__(self) -> None:
        self._built: list[tuple[object, Client]] = []
        self._building = asyncio.Lock()
        self._environment: object = None
        self._variables: dict[str, dict[str, str]] = {}

    def all(self) -> list[Client]:
        return [client for _, client in self._built]

    async def get(self, model: str, options: object, build: Callable[[], Client]) -> Client:
        """`build` runs on a thread, since it may import an SDK. A changed key, address or proxy gets a new client."""
        key = model, options, self._variables_for(model)
        if (client := self._find(key)) is None:
            async with self._building:
                if (client := self._find(key)) is None:
                    self._built.append((key, client := await asyncio.to_thread(build)))
        return client

    def _find(self, key: object) -> Client | None:
        for known, client in self._built:
            if known == key:
                return client
        return None

    def _variables_for(self, model: str) -> dict[str, str]:
        # `os.environ` decodes what it is asked for, which for every call would cost more than all the mending.
        if (environment := os.environ._data) != self._environment:  # type: ignore[attr-defined]
            self._environment, self._variables = dict(environment), {}
        if model not in self._variables:
            self._variables[model] = _read_variables(model)
        return self._variables[model]


def _read_variables(model: str) -> dict[str, str]:
    prefixes, every = variable_prefixes(model, _OTHER_PREFIXES), os.environ.copy()
    found = {name: every[name] for name in every if name.startswith(prefixes) or _FOR_ANY_MODEL.fullmatch(name)}
    remember_environment_secrets()
    for value in found.values():
        if "://" in value:
            hide_credentials_in(value)
    return found


def key_in(variable: str) -> str:
    """A key that was read from a file often ends in a line end, which no header can hold."""
    return os.environ.get(variable, "").strip()
