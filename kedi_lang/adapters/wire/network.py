"""The proxy and the certificates that the environment asks for, read the same way for every client."""

from __future__ import annotations

import os
import ssl
from functools import lru_cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from kedi_lang.adapters.wire.address import hide_credentials_in
from kedi_lang.model.call_errors import SharedCallError

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]) or proxy_bypass(parts.hostname or ""):
        return None
    hide_credentials_in(proxy := proxy if "://" in proxy else f"http://{proxy}")
    return proxy


def bundles() -> dict[str, str]:
    return {name: path for name in _BUNDLE_VARIABLES if (path := os.environ.get(name))}


def trust_for(url: str) -> ssl.SSLContext | bool:
    """`True` leaves it to the client, which trusts what the system does."""
    named = bundles() if url.startswith("https:") else {}
    return _trusting(*named.items()) if named else True


@lru_cache(maxsize=4)
def _trusting(*named: tuple[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for variable, path in named:
        try:
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        except OSError as error:
            message = f"cannot read certificates from {path}: {error.strerror}"
            raise SharedCallError(message, hint=f"Point {variable} at a PEM file, or unset it.") from None
    return context
