"""Runs synchronous code on the event loop, and sets it aside whenever it waits. It must block in no other way."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from threading import get_ident
from typing import Any

from greenlet import getcurrent, greenlet


class _Fiber(greenlet):
    """Switches to its parent with what it waits for: a future, or `None` for one turn of the loop."""


async def in_fiber(work: Callable[[], object]) -> None:
    """Cancelling this raises `CancelledError` where `work` waits."""
    fiber = _Fiber(work)
    fiber.gr_context = contextvars.copy_context()
    awaited = fiber.switch()
    while not fiber.dead:
        try:
            await (asyncio.sleep(0) if awaited is None else _end_of(awaited))
        except asyncio.CancelledError as cancelled:
            awaited = fiber.throw(cancelled)
        else:
            awaited = fiber.switch()


def wait_for(future: Future[Any]) -> None:
    """Block this fiber, or else this thread, until `future` is done, however it ends."""
    if type(fiber := getcurrent()) is _Fiber:
        fiber.parent.switch(future)  # type: ignore[union-attr]
    else:
        with suppress(CancelledError):
            future.exception()


def give_way() -> None:
    """In a fiber, let the loop do its other work."""
    if type(fiber := getcurrent()) is _Fiber:
        fiber.parent.switch(None)  # type: ignore[union-attr]


def _end_of(future: Future[Any]) -> asyncio.Future[None]:
    """Unlike `asyncio.wrap_future`, this makes no system call when the loop's own thread finishes `future`."""
    ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    future.add_done_callback(partial(_announce, ended, get_ident()))
    return ended


def _announce(ended: asyncio.Future[None], loop_thread: int, _: object) -> None:
    if get_ident() != loop_thread:
        # A loop that has closed has cancelled the fiber.
        with suppress(RuntimeError):
            ended.get_loop().call_soon_threadsafe(_announce, ended, loop_thread, None)
    elif not ended.done():
        ended.set_result(None)
