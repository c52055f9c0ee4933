"""Checks an agent's card before a credential or a prompt goes where it points."""

from __future__ import annotations

from urllib.parse import urlsplit

from a2a.types import AgentCard, SecurityScheme

from kedi_lang.adapters.a2a_connection import A2AAuthConfig, A2AConnection
from kedi_lang.model.call_errors import SharedCallError


def check_card(card: AgentCard, connection: A2AConnection) -> None:
    for interface in card.supported_interfaces:
        if _origin(interface.url) != _origin(connection.endpoint):
            raise SharedCallError(
                f"the card of {connection.endpoint} points to another origin, {interface.url}",
                hint="Use the address that the agent calls itself by, if you trust it.",
            )
    auth, schemes = connection.auth, card.security_schemes
    # The requirements are alternatives, and each needs all of its schemes. Without any, every scheme is optional.
    ways = [list(way.schemes) for way in card.security_requirements] or [[], *([name] for name in schemes)]
    if auth is None:
        matches = [] in ways
    else:
        matches = any(way and all(name in schemes and _fits(schemes[name], auth) for name in way) for way in ways)
    if not matches:
        wanted = " or ".join(sorted(map(_described, schemes.values()))) or "no credential"
        given = "there is no auth" if auth is None else f"auth is {_described_auth(auth)}"
        message = f"the agent at {connection.endpoint} takes {wanted}, but {given}"
        raise SharedCallError(message, hint="Make auth match the agent's card.")


def _origin(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    return parts.scheme, parts.username, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _fits(scheme: SecurityScheme, auth: A2AAuthConfig) -> bool:
    return _described(scheme) == _described_auth(auth)


def _described_auth(auth: A2AAuthConfig) -> str:
    return f"api_key in the header {auth.header.lower()}" if auth.scheme == "api_key" else auth.scheme


def _described(scheme: SecurityScheme) -> str:
    match scheme.WhichOneof("scheme"):
        case "http_auth_security_scheme":
            return scheme.http_auth_security_scheme.scheme.lower()
        case "api_key_security_scheme":
            key = scheme.api_key_security_scheme
            return f"api_key in the {key.location} {key.name}".lower()
        case "oauth2_security_scheme" | "open_id_connect_security_scheme":
            return "bearer"
    return "a client certificate"
