"""Sends finished requests with aiohttp, which takes a fraction of the CPU that an SDK and its client do."""

from __future__ import annotations

import ssl
from collections.abc import Awaitable, Iterable, Mapping

import aiohttp
from yarl import URL

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.wire.detour import Exchange
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.watching import watch_async, watchers

FAILURES = (aiohttp.ClientError, TimeoutError)
# As much as httpx takes. A gateway's cookie or trace can be longer than aiohttp's own 8 kB.
_LONGEST_HEADER = 100 * 1024


def new_client(*, keeps_cookies: bool = False) -> aiohttp.ClientSession:
    jar = aiohttp.CookieJar(unsafe=True, quote_cookie=False) if keeps_cookies else aiohttp.DummyCookieJar()
    # The throttle bounds the connections.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=jar, read_bufsize=2**20, max_field_size=_LONGEST_HEADER
    )


class Sender:
    """For requests that differ only in their bodies. `timeouts` are in httpx's terms. Replies stay compressed."""

    def __init__(
        self,
        client: aiohttp.ClientSession,
        model: str,
        url: str,
        headers: Iterable[tuple[str, str]],
        timeouts: Mapping[str, float | None],
        trust: ssl.SSLContext | bool,
    ) -> None:
        self._client, self._model, self._trust = client, model, trust
        self._url, self._headers = URL(url, encoded=True), list(headers)
        self._timeout = aiohttp.ClientTimeout(sock_connect=timeouts["connect"], sock_read=timeouts["read"])
        self.has_misread = False
        """Whether a reply came that is not HTTP as aiohttp takes it. httpx is more lenient."""

    def send(self, body: bytes) -> Awaitable[Exchange]:
        return watch_async("http", self._url, self._send, body) if watchers else self._send(body)

    async def _send(self, body: bytes) -> Exchange:
        try:
            async with self._client.post(
                self._url,
                data=body,
                headers=self._headers,
                timeout=self._timeout,
                allow_redirects=False,
                ssl=self._trust,
                auto_decompress=False,
            ) as response:
                return Exchange(body, response.status, response.headers, await response.read())
        except FAILURES as failure:
            self.has_misread |= isinstance(failure, aiohttp.ClientResponseError)
            raise translated(failure, self._model, str(self._url)) from None


def translated(failure: Exception, model: str, root: str) -> ModelCallError:
    """For one of `FAILURES`."""
    match failure:
        case aiohttp.ClientHttpProxyError():
            return http_errors.refused(failure.status, f"the proxy said {failure.message}", None, model, None)
        case aiohttp.ClientConnectorCertificateError():
            return http_errors.unreachable(root, failure.certificate_error)
        case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
            return http_errors.unreachable(root, failure.strerror or "timed out")
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return http_errors.no_url(model)
        case TimeoutError():
            return http_errors.timed_out(model)
    return http_errors.broken_off(model, failure)
