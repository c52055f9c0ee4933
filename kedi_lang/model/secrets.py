"""Keeps the values of keys out of everything that Kedi shows or stores."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# A shorter value is a placeholder such as "EMPTY" or "ollama", and hiding it would garble ordinary words.
_SHORTEST_SECRET = 8
# As in SORT_KEY=customer or DB_PASSWORD=postgres. Hiding such a word would corrupt every answer that has it.
_PLAIN_WORD = re.compile(r"[A-Za-z_-]{,15}")
_MASK = "[redacted]"

_known: tuple[str, ...] = ()


def remember_secret(value: str) -> None:
    """Hide `value` from now on. For keys that come from a file, a setting or a prompt."""
    global _known
    value = value.strip()
    if len(value) >= _SHORTEST_SECRET and value not in _known:
        # Longest first, so that a key that holds another is hidden whole.
        _known = tuple(sorted((*_known, value), key=len, reverse=True))


def remember_environment_secrets() -> None:
    """Hide the value of every variable that is named like a key. Called whenever a client is built."""
    for name, value in list(os.environ.items()):
        if _SECRET_NAME.search(name) and (name.upper().endswith("API_KEY") or not _PLAIN_WORD.fullmatch(value)):
            remember_secret(value)


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, _MASK)
    return text


def split_before_secret(text: str) -> tuple[str, str]:
    """For text that arrives in pieces: what is safe to show, and the end that may be the start of a key."""
    for start in range(max(len(text) - len(_known[0]), 0) if _known else len(text), len(text)):
        if any(secret.startswith(text[start:]) for secret in _known):
            return text[:start], text[start:]
    return text, ""


def remember_setting_secrets(settings: Mapping[str, Any]) -> None:
    """Hide the credentials that a call's settings carry."""
    if isinstance(key := settings.get("api_key"), str):
        remember_secret(key)
    for name, value in {**(settings.get("extra_headers") or {}), **(settings.get("env") or {})}.items():
        if is_credential_name(name):
            remember_secret(str(value).split(" ")[-1])


def is_credential_name(name: str) -> bool:
    """For an environment variable or an HTTP header."""
    return name.lower() in ("authorization", "cookie") or bool(_SECRET_NAME.search(name.replace("-", "_")))
