"""What the two batch APIs have in common."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple
from urllib.parse import parse_qsl

import httpx2

from kedi_lang.adapters import http_errors, refusals
from kedi_lang.adapters.wire import network
from kedi_lang.adapters.wire.detour import Reply, Request
from kedi_lang.adapters.wire.transport import TIMEOUT
from kedi_lang.model.call_errors import SharedCallError, TransientCallError, UnreachableError
from kedi_lang.model.identity import Json

_ANTHROPIC_ENDPOINT = "/v1/messages"
_ENDPOINTS = ("/chat/completions", "/responses", _ANTHROPIC_ENDPOINT)
_ABOUT_ONE_REQUEST = ("host", "accept", "connection", "content-", "user-agent", "x-stainless-", "idempotency", "trace")


class Route(NamedTuple):
    """Where a live request would have gone, and as whom. It holds the key, so it is never stored."""

    model: str
    root: str
    endpoint: str
    query: str
    headers: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, model: str, request: Request) -> Route:
        address, _, query = request.url.partition("?")
        endpoint = next(filter(address.endswith, _ENDPOINTS))
        headers = ((name.lower(), value) for name, value in request.headers.items())
        lasting = sorted(header for header in headers if not header[0].startswith(_ABOUT_ONE_REQUEST))
        return cls(model, address.removesuffix(endpoint), endpoint, query, tuple(lasting))

    @property
    def is_anthropic(self) -> bool:
        return self.endpoint == _ANTHROPIC_ENDPOINT

    def __repr__(self) -> str:
        return f"<route to {self.model}>"


class Standing(NamedTuple):
    """How far a batch is."""

    done: int
    has_ended: bool
    is_cancelled: bool
    """Somebody has asked for that. It may not have ended yet."""
    has_expired: bool = False
    faults: Sequence[Json] = ()
    """Why the whole batch was refused. A fault that one item caused has its `line`, from 1."""
    files: Sequence[str] = ()


class Search(NamedTuple):
    found: str | None
    is_open: bool = False
    """A batch that is still running may turn out to be the one."""


class NotFoundError(SharedCallError):
    pass


class UnansweredError(TransientCallError):
    """The provider may have acted on the request."""


class BatchApi(ABC):
    """Each method makes its requests once, since a repeated `create` would be a second batch."""

    provider: ClassVar[str]
    most_items: ClassVar[int]
    most_bytes: ClassVar[int]
    """Of all the lines."""
    _status_error: ClassVar[type[Exception]]
    _sdk_error: ClassVar[type[Exception]]

    def __init__(self, route: Route) -> None:
        self.route = route
        self._http = httpx2.AsyncClient(
            verify=route.root.startswith("https:") and network.trust_for(route.root),
            proxy=network.proxy_for(route.root),
            trust_env=False,
            follow_redirects=True,
        )
        self._client_options: Mapping[str, Any] = {
            "base_url": route.root,
            "default_headers": dict(route.headers),
            "default_query": {name: value for name, value in parse_qsl(route.query) if name != "beta"},
            "http_client": self._http,
            "max_retries": 0,
            "timeout": TIMEOUT,
        }

    @abstractmethod
    def line(self, custom_id: str, body: bytes) -> bytes:
        """An item as it is sent, with what parts it from the next."""

    @abstractmethod
    async def prepare(self, lines: Sequence[bytes]) -> str:
        """Does what costs nothing. Gives a clue by which `find` can tell the batches that came later."""

    @abstractmethod
    async def create(self, name: str, clue: str, lines: Sequence[bytes]) -> str:
        """Gives the provider's id. Each item's `custom_id` starts with `name`."""

    @abstractmethod
    async def find(self, name: str, clue: str, size: int) -> Search:
        """Looks for a batch whose `create` was never answered."""

    @abstractmethod
    async def look(self, batch: str) -> Standing: ...

    @abstractmethod
    def results(self, batch: str, standing: Standing) -> AsyncIterator[tuple[str, Reply]]:
        """What a live request would have got, by `custom_id`. Items that never ran are left out."""

    async def aclose(self) -> None:
        await self._http.aclose()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turns what the SDK raises into a failure that passes, or one that stops the job."""
        name = f"the batch API of {self.route.model}"
        try:
            yield
        except self._status_error as error:
            raise self._refusal(error, name) from None
        except (self._sdk_error, httpx2.HTTPError) as error:
            lost = http_errors.lost_connection(error, name, self.route.root)
            is_certain = isinstance(lost, UnreachableError | SharedCallError)
            raise (lost if is_certain else UnansweredError(lost.message, hint=lost.hint)) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            garbled = http_errors.malformed(name, error)
            raise UnansweredError(garbled.message, hint=garbled.hint) from None

    def _refusal(self, error: Any, name: str) -> Exception:
        status, variable = error.status_code, http_errors.usual_key_variable(self.route.model)
        refusal = http_errors.refused(status, error.body, error.response.headers, name, variable)
        if status in (404, 405):
            return NotFoundError(refusal.message, hint="If the server has no batch API, leave out batch=True.")
        if not isinstance(refusal, TransientCallError):
            return SharedCallError(refusal.message, hint=refusal.hint)
        return refusal if status == 429 else UnansweredError(refusal.message, hint=refusal.hint)


def as_reply(status: int, body: object) -> Reply:
    return Reply(status, json.dumps(body, separators=(",", ":")).encode())


def failed_with(error: object) -> Reply:
    """For an item's failure that came without a status."""
    return as_reply(refusals.own_status(error), {"error": error})
