"""A base URL as users write it, with a login, a query or a key in it."""

from __future__ import annotations

import re
from base64 import b64encode
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_plus, urlsplit

from kedi_lang.model.secrets import is_credential_parameter, remember_secret

_SHORTEST_KEY = 16
# Names of models and deployments are long too, but they are made of short words and numbers.
_KEY_LIKE = re.compile(
    r"(?=[A-Za-z]*\d)[A-Za-z\d]{9}|[A-Za-z]{20}|^sk-|(?i:key|token|secret)[-_]"
    r"|(?i:(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{4,}[-_]){3}"
)
_BEFORE_A_NAME = ("deployments", "models", "projects", "serving-endpoints")


class Address(NamedTuple):
    root: str
    """Without the login and the query, so that a route can follow it."""
    query: str = ""
    login: str | None = None
    """The `Authorization` header for `user:password@`."""

    @classmethod
    def of(cls, url: object) -> Address:
        """Also hides the credentials in `url` from now on. Raises `ValueError` for what is no URL."""
        parts, login = urlsplit(str(url).strip()), None
        user, _, host = parts.netloc.rpartition("@")
        secrets = [
            segment
            for before, segment in pairwise(parts.path.split("/"))
            if _is_key(segment) and before not in _BEFORE_A_NAME
        ]
        for name, _, value in (pair.partition("=") for pair in parts.query.split("&")):
            if is_credential_parameter(name) or _is_key(value or name):
                secrets.append(value or name)
        if user:
            token = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
            login, secrets = f"Basic {token}", [*secrets, token, parts.password or user]
        for secret in secrets:
            # A server may echo it decoded, or encoded again.
            for form in (secret, unquote(secret), unquote_plus(secret), quote(unquote(secret), safe="")):
                remember_secret(form)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("not an HTTP address")
        return cls(f"{parts.scheme}://{host}{parts.path.rstrip('/')}", parts.query, login)


def hide_credentials_in(url: object) -> None:
    with suppress(ValueError):
        Address.of(url)


def _is_key(text: str) -> bool:
    return len(text) >= _SHORTEST_KEY and bool(_KEY_LIKE.search(text))
