"""Keeps the values of keys out of everything that Kedi shows or stores."""

from __future__ import annotations

import os
import re

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# A shorter value is a placeholder such as "EMPTY" or "ollama", and hiding it would garble ordinary words.
_SHORTEST_SECRET = 8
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
        if _SECRET_NAME.search(name):
            remember_secret(value)


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, _MASK)
    return text
