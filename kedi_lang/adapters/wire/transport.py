"""The HTTP transport that Kedi gives to the clients of Pydantic AI, LangChain and DSPy."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import httpx2

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.wire import network, replies
from kedi_lang.adapters.wire.accepts import accepts_of
from kedi_lang.adapters.wire.address import Address
from kedi_lang.adapters.wire.detour import DETOUR, Exchange, Request, by_way_of
from kedi_lang.adapters.wire.requests import Mender
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.identity import Json
from kedi_lang.model.watching import watch_async, watchers

TIMEOUT = httpx2.Timeout(600, connect=5)
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)
_OPENAI_ROUTES = (b"/chat/completions", b"/responses")
_ABOUT_THE_BYTES = ("content-length", "content-encoding", "transfer-encoding")
_as_json = json.JSONEncoder(check_circular=False).encode

StandIn = Callable[[httpx2.Request], Exchange | None]
_STAND_IN: ContextVar[StandIn | None] = ContextVar("kedi_stand_in", default=None)


@contextmanager
def standing_in(stand_in: StandIn) -> Iterator[None]:
    """`stand_in` is shown each finished request. If it gives an exchange, that is read, and nothing is sent."""
    token = _STAND_IN.set(stand_in)
    try:
        yield
    finally:
        _STAND_IN.reset(token)


class Wire(httpx2.AsyncBaseTransport):
    """For one model. It raises Kedi's own errors, which `http_errors.raised_within` finds inside those of an SDK."""

    def __init__(self, model: str, key_variable: str | None, *, is_in_process: bool = False) -> None:
        self._model, self._key_variable, self._is_in_process = model, key_variable, is_in_process
        self._address = Address("")
        self._mender: Mender | None = None
        self._connections: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}
        self.has_carried = False
        self.lessons = 0
        """How many refusals have changed the way that requests are mended."""

    def root_of(self, base_url: object) -> str:
        """What an SDK gets as its base URL. SDKs put the route after a query, so the wire adds that, and the login."""
        try:
            self._address = Address.of(base_url)
        except ValueError:
            raise http_errors.no_url(self._model) from None
        return self._address.root

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        request, body = await self._mended(request)
        self.has_carried = True
        if (stand_in := _STAND_IN.get()) and (earlier := stand_in(request)):
            # A refusal speaks of what was sent, which may be from before the latest lesson.
            body, response = body and json.loads(earlier.sent), _as_response(earlier)
        elif (detour := DETOUR.get()) is None:
            send = self._connection(request.url).handle_async_request
            response = await (watch_async("http", request.url, send, request) if watchers else send(request))
        else:
            made = Request(str(request.url), request.headers, await request.aread())
            response = _as_response(by_way_of(detour, made))
        response.request = request
        if response.has_redirect_location:
            return response
        if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
            return httpx2.Response(200, headers=_plain(response), stream=_CheckedStream(response, self._model))
        try:
            reply = replies.parsed(content := await response.aread())
        finally:
            await response.aclose()
        if not response.is_success:
            raise self._refusal(response, reply, body)
        replies.check(reply, self._model)
        content = _as_json(reply).encode() if replies.mend(reply) else content
        return httpx2.Response(response.status_code, headers=_plain(response), stream=httpx2.ByteStream(content))

    async def aclose(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].aclose()

    async def _mended(self, request: httpx2.Request) -> tuple[httpx2.Request, Json | None]:
        url, headers, address = request.url, request.headers, self._address
        # A redirect may lead to another host, which gets neither.
        if (address.query or address.login) and url.netloc == httpx2.URL(address.root).netloc:
            request.url = url = url.copy_merge_params(address.query) if address.query else url
            if address.login:
                _log_in(request, address.login)
        is_signed = headers.get("authorization", "").startswith("AWS4")
        if request.method != "POST" or is_signed or not url.raw_path.partition(b"?")[0].endswith(_OPENAI_ROUTES):
            return request, None
        body = json.loads(await request.aread())
        if self._mender is None:
            provider = http_errors.provider_of(self._model)
            self._mender = Mender(accepts_of(provider, str(url), body.get("model", "")))
        await self._mender.mend(body)
        headers["Content-Length"] = str(len(content := _as_json(body).encode()))
        stream = httpx2.ByteStream(content)
        return httpx2.Request("POST", url, headers=headers, stream=stream, extensions=request.extensions), body

    def _connection(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        if (origin := (url.scheme, url.netloc)) not in self._connections:
            if url.scheme not in ("http", "https") or not url.host:
                raise http_errors.no_url(self._model)
            proxy = None if self._is_in_process else network.proxy_for(str(url))
            # Without TLS there is nothing to verify, and reading the system's certificates takes a while.
            trust = url.scheme == "https" and network.trust_for(str(url))
            try:
                self._connections[origin] = httpx2.AsyncHTTPTransport(verify=trust, proxy=proxy, limits=_LIMITS)
            except (ImportError, ValueError, httpx2.InvalidURL) as error:
                message = f"cannot use the proxy: {http_errors.detail_of(error)}"
                raise SharedCallError(message, hint="Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY.") from None
        return self._connections[origin]

    def _refusal(self, response: httpx2.Response, reply: object, sent: Json | None) -> Exception:
        status = response.status_code
        if sent and self._mender and self._mender.learn(sent, status, reply):
            self.lessons += 1
            return http_errors.mended_now(reply, self._model)
        refusal = http_errors.refused(status, reply, response.headers, self._model, self._key_variable)
        if status == 404 and sent and "messages" not in sent:
            refusal.hint = f"{refusal.hint} A server with Chat Completions only takes openai-chat:{sent.get('model')}"
        return refusal


class _CheckedStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, model: str) -> None:
        self._response, self._events = response, replies.Events(model)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        unfinished = b""
        async for data in self._response.aiter_bytes():
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in lines:
                yield self._checked(line) + b"\n"
        last = self._checked(unfinished)
        self._events.end()
        # SDKs drop an event that no blank line follows.
        yield last + b"\n\n"

    async def aclose(self) -> None:
        await self._response.aclose()

    def _checked(self, line: bytes) -> bytes:
        event = self._events.read(line)
        return b"data: " + _as_json(event).encode() if replies.mend(event) else line


def _as_response(exchange: Exchange) -> httpx2.Response:
    headers = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in exchange.headers.items()]
    return httpx2.Response(exchange.status, headers=headers, stream=httpx2.ByteStream(exchange.body))


def _log_in(request: httpx2.Request, login: str) -> None:
    """The login takes the place of a bearer key, for which Anthropic has a second header."""
    kind, _, key = request.headers.get("authorization", "").partition(" ")
    if kind == "Bearer" and "anthropic-version" in request.headers:
        request.headers.setdefault("x-api-key", key)
    request.headers["Authorization"] = login


def _plain(response: httpx2.Response) -> list[tuple[bytes, bytes]]:
    """The headers for a body that is already decoded."""
    return [(name, value) for name, value in response.headers.raw if name.decode().lower() not in _ABOUT_THE_BYTES]
