"""Which addresses a remote agent may have. The parser and the adapter hold one rule."""

from __future__ import annotations

from ipaddress import ip_address
from urllib.parse import urlsplit


def endpoint_problem(url: object) -> str | None:
    if not isinstance(url, str):
        return "must be text"
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return "must be a valid URL"
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return "must be an http or https URL"
    if "@" in parts.netloc or "?" in url or "#" in url:
        return "cannot hold a user, a query or a fragment"
    is_private = parts.scheme == "https" or is_loopback(parts.hostname)
    return None if is_private else "must use https unless it is on this computer"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
