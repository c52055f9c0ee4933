"""Who may call a server."""

from __future__ import annotations

from collections.abc import Sequence
from hmac import compare_digest

from a2a.types import APIKeySecurityScheme, HTTPAuthSecurityScheme, SecurityScheme
from starlette.authentication import AuthCredentials, AuthenticationBackend, AuthenticationError, SimpleUser
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response

from kedi_lang.adapters.a2a_connection import API_KEY_HEADER, credential_header
from kedi_lang.model.endpoints import is_loopback


class Access(AuthenticationBackend):
    """Each secret stands for one principal. With no secrets, programs on this computer may call."""

    def __init__(
        self, scheme: str, secrets: Sequence[str], username: str | None = None, header: str = API_KEY_HEADER
    ) -> None:
        self._scheme, self._header = scheme, header if scheme == "api_key" else "Authorization"
        self._accepted = [credential_header(scheme, secret, username, header)[1].encode() for secret in secrets]

    def declaration(self) -> dict[str, SecurityScheme]:
        if not self._accepted:
            return {}
        if self._scheme == "api_key":
            key = APIKeySecurityScheme(location="header", name=self._header)
            return {self._scheme: SecurityScheme(api_key_security_scheme=key)}
        return {self._scheme: SecurityScheme(http_auth_security_scheme=HTTPAuthSecurityScheme(scheme=self._scheme))}

    async def authenticate(self, conn: HTTPConnection) -> tuple[AuthCredentials, SimpleUser]:
        if not self._accepted:
            # Any web page can make a browser post to loopback, under its own host name too.
            if "origin" in conn.headers or not is_loopback(conn.url.hostname):
                raise AuthenticationError("This server takes no requests from web pages or for other hosts.")
            return AuthCredentials(), SimpleUser("local")
        given = conn.headers.get(self._header, "")
        if self._scheme != "api_key":
            word, _, rest = given.partition(" ")
            given = f"{word.capitalize()} {rest.strip()}"
        matches = [compare_digest(given.encode(), accepted) for accepted in self._accepted]
        if not any(matches):
            raise AuthenticationError("The credential is missing or wrong.")
        return AuthCredentials(), SimpleUser(f"principal-{matches.index(True) + 1}")

    def refusal(self, conn: HTTPConnection, error: Exception) -> Response:
        if not self._accepted:
            return PlainTextResponse(str(error), 403)
        challenge = "ApiKey" if self._scheme == "api_key" else self._scheme.capitalize()
        return PlainTextResponse(str(error), 401, {"WWW-Authenticate": f'{challenge} realm="kedi"'})
