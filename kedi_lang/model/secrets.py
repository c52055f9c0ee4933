"""Keeps the values of keys out of everything that Kedi shows or stores."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# As in PARTITION_KEY and EOS_TOKEN, which open nothing.
_NAME_OF_DATA = re.compile(
    r"(^|_)((PARTITION|SORT|ROW|RANGE|SHARD|GROUP|JOIN|FOREIGN|INDEX|CACHE|OBJECT|ROUTING|IDEMPOTENCY|PUBLIC)_KEY"
    r"|(BOS|EOS|PAD|UNK|SEP|STOP|PAGE|MAX)_TOKEN)$",
    re.IGNORECASE,
)
# KEY alone says little, so for it the value decides, unless the rest of the name does.
_NAME_OF_SECRET = re.compile(
    r"(?<!KEY)$|API|ACCESS|SECRET|PRIVATE|AUTH|CRYPT|SIGN|MASTER|LICEN[CS]E|SUBSCRIPTION|OPENAI|ANTHROPIC|AZURE",
    re.IGNORECASE,
)
_DATA_PART = r"(?:[A-Z]?[a-z]{1,15}\d{0,2}|[A-Z]{1,15}\d{0,2}|\d{1,8}(?:T\d{2,6})?Z?)"
# Words and short numbers, as in a date, a path or a column's name.
_DATA = re.compile(rf"(?!sk[-_])[/.~]*{_DATA_PART}(?:[-_/\\.:=#+, ]+{_DATA_PART})*/?")
# A shorter value is a placeholder such as "EMPTY" or "ollama", and hiding it would garble ordinary words.
_SHORTEST_SECRET = 8
# As in DB_PASSWORD=postgres. Hiding such a word would garble every answer that has it.
_PLAIN_WORD = re.compile(r"[A-Za-z_-]{,15}")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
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
    """Hide the value of every variable that holds a key. Called whenever a client is built."""
    for name, value in list(os.environ.items()):
        if _SECRET_NAME.search(name) and is_key(name, value):
            remember_secret(value)


def is_key(name: str, value: str) -> bool:
    """Whether a variable or header with this name and value holds one."""
    return _is_credential(name, value) and (name.upper().endswith("API_KEY") or not _PLAIN_WORD.fullmatch(value))


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, _MASK)
    return text


def redact_escaped(text: str) -> str:
    """For text that may be JSON, in whose strings a key can stand with escapes."""

    def hidden(string: re.Match[str]) -> str:
        with suppress(ValueError):
            if (harmless := redact(meant := json.loads(string[0], strict=False))) != meant:
                return json.dumps(harmless)
        return string[0]

    return redact(_JSON_STRING.sub(hidden, text) if _known and "\\" in text else text)


def redact_within(value: Any) -> Any:
    """For what JSON can hold."""
    if isinstance(value, dict):
        return {redact_within(name): redact_within(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [redact_within(member) for member in value]
    return redact_escaped(value) if isinstance(value, str) else value


def redact_abridged(text: str) -> str:
    """For text in which others have cut long values short, as pandas does: the start of a key is hidden too."""
    text = redact(text)
    for secret in _known:
        if (start := secret[:_SHORTEST_SECRET]) in text:
            for found in re.finditer(rf"({re.escape(start)}\S{{,{len(secret)}}}?)(\.\.\.|…)", text):
                text = text.replace(found[0], _MASK + found[2]) if secret.startswith(found[1]) else text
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
        if _is_credential(name, str(value)):
            remember_secret(str(value).split(" ")[-1])


def is_credential_name(name: str) -> bool:
    """For an environment variable or an HTTP header."""
    name = name.replace("-", "_")
    return name.lower() in ("authorization", "cookie") or bool(
        _SECRET_NAME.search(name) and not _NAME_OF_DATA.search(name)
    )


def is_credential_parameter(name: str) -> bool:
    """For a name in a URL's query."""
    return is_credential_name(name) or name.lower() in ("sig", "signature", "code", "auth")


def _is_credential(name: str, value: str) -> bool:
    return is_credential_name(name) and bool(_NAME_OF_SECRET.search(name) or not _DATA.fullmatch(value))


def without_credentials(settings: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in settings.items() if name != "api_key"}
    for setting in kept.keys() & {"extra_headers", "env"}:
        kept[setting] = harmless(kept[setting])
    return kept


def for_another_provider(settings: Mapping[str, Any]) -> dict[str, Any]:
    """One provider is never sent another's key, or asked at another's address."""
    return {name: value for name, value in without_credentials(settings).items() if name != "base_url"}


def harmless(named: Mapping[str, str] | None) -> dict[str, str] | None:
    """Of headers or environment variables, those that are not named like a credential."""
    return None if named is None else {name: value for name, value in named.items() if not is_credential_name(name)}
