"""How to reach an A2A agent, and how its tasks can fail. Imports no SDK."""

from __future__ import annotations

import math
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.endpoints import endpoint_problem
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.secrets import remember_secret

API_KEY_HEADER = "X-API-Key"

_SECRET_NAMES = {"basic": "password", "bearer": "token", "api_key": "api_key"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class A2ATaskError(ModelCallError):
    """A remote task that gave no answer. The ids are `None` where the agent has not told them."""

    def __init__(
        self, message: str, *, hint: str | None = None, task_id: str | None = None, context_id: str | None = None
    ) -> None:
        super().__init__(message, hint=hint)
        self.task_id, self.context_id = task_id or None, context_id or None


class A2AAmbiguousSendError(A2ATaskError):
    """The agent may have the task, but gave no id for it. It is never sent again."""


class A2ATaskTimeoutError(A2ATaskError):
    """Kedi stopped waiting. The remote task goes on."""


@dataclass(frozen=True, slots=True)
class A2AAuthConfig:
    """How to log in to a remote agent. It says where the secret is, and never holds it."""

    scheme: str
    secret_env: str | None = None
    secret_file: str | os.PathLike[str] | None = None
    username: str | None = None
    header: str = API_KEY_HEADER

    def __post_init__(self) -> None:
        if self.scheme not in _SECRET_NAMES:
            raise ConfigurationError(f"there is no auth scheme {self.scheme!r}", hint="Use basic, bearer or api_key.")
        if bool(self.secret_env) == bool(self.secret_file):
            raise ConfigurationError("auth needs exactly one source for its secret", hint="Name a variable or a file.")
        check_sign_in(self.scheme, self.username, self.header)

    @classmethod
    def from_entries(cls, entries: Mapping[str, Any]) -> A2AAuthConfig:
        """From the lines below `auth:`."""
        given = dict(entries)
        scheme = given.pop("scheme", "")
        sources = {key: given.pop(key) for key in entries if key.endswith(("_env", "_file"))}
        if len(sources) != 1:
            raise ConfigurationError("auth needs exactly one source for its secret", hint="Name a variable or a file.")
        ((key, source),) = sources.items()
        name, _, holder = key.rpartition("_")
        auth = cls(scheme, **{f"secret_{holder}": source}, **given)
        if name not in (_SECRET_NAMES[scheme], "credential"):
            hint = f"Write {_SECRET_NAMES[scheme]}_{holder}."
            raise ConfigurationError(f"{key} does not fit the {scheme} scheme", hint=hint)
        return auth

    def headers(self) -> dict[str, str]:
        """Reads the secret now, so that a changed one takes effect at the next call."""
        secret = read_secret(variable=self.secret_env, file=self.secret_file)
        return dict([credential_header(self.scheme, secret, self.username, self.header)])


@dataclass(frozen=True, slots=True)
class A2AConnection:
    """Where a remote agent is, and how long to wait for it. The fields are the keys of `> agent: a2a:`."""

    endpoint: str
    """The base URL below which the agent's card is found."""
    auth: A2AAuthConfig | None = None
    request_timeout: float = 30
    task_timeout: float = 3600
    poll_interval: float = 0.5

    def __post_init__(self) -> None:
        if problem := endpoint_problem(self.endpoint):
            hint = "Give the agent's base URL, as in https://agent.example.org, and any credential with auth."
            raise ConfigurationError(f"an a2a endpoint {problem}", hint=hint)
        if not isinstance(self.auth, A2AAuthConfig | None):
            raise ConfigurationError(
                f"auth cannot be a {type(self.auth).__name__}", hint="Give a kedi.agent_profile.A2AAuthConfig."
            )
        for name in ("request_timeout", "task_timeout", "poll_interval"):
            if type(seconds := getattr(self, name)) not in (int, float) or not 0 < seconds < math.inf:
                raise ConfigurationError(f"{name} cannot be {seconds!r}", hint="Give a positive number of seconds.")


def check_sign_in(scheme: str, username: object, header: object) -> None:
    if scheme == "basic" and not (isinstance(username, str) and username and ":" not in username):
        raise ConfigurationError("the basic scheme needs a username without a colon", hint="Give one with username.")
    if not (isinstance(header, str) and _HEADER_NAME.fullmatch(header)):
        raise ConfigurationError(f"{header!r} is not the name of a header", hint=f"Give one like {API_KEY_HEADER}.")


def read_secret(*, variable: str | None = None, file: str | os.PathLike[str] | None = None) -> str:
    try:
        secret = Path(file).expanduser().read_text("utf-8-sig") if file else os.environ.get(variable or "", "")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise ConfigurationError(f"cannot read the secret in {file}: {cause}", hint="Check that file.") from None
    if not secret.strip():
        hint = "Write the secret there." if file else "Set it in the environment or in a .env file."
        raise ConfigurationError(f"there is no secret in {file or variable}", hint=hint)
    return secret.strip()


def credential_header(scheme: str, secret: str, username: str | None, header: str) -> tuple[str, str]:
    """The name and value that a client sends and a server expects."""
    remember_secret(secret)
    if scheme == "basic":
        remember_secret(pair := b64encode(f"{username}:{secret}".encode()).decode())
        return "Authorization", f"Basic {pair}"
    if not (secret.isascii() and secret.isprintable()):
        raise ConfigurationError("the secret cannot go in a header", hint="Keep it to one line of ASCII.")
    return ("Authorization", f"Bearer {secret}") if scheme == "bearer" else (header, secret)
