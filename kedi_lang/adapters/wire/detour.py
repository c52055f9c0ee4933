"""Lets a batch stand in for the network, so that it sends an adapter's very request and the adapter reads the reply."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias


class Request(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int
    body: bytes


Detour: TypeAlias = Callable[[Request], Reply]
DETOUR: ContextVar[Detour | None] = ContextVar("kedi_detour", default=None)


@contextmanager
def taking(detour: Detour) -> Iterator[None]:
    token = DETOUR.set(detour)
    try:
        yield
    finally:
        DETOUR.reset(token)
