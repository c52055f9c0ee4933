"""Runs synchronous code on the event loop, and sets it aside whenever it waits. It must block in no other way."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock, get_ident

from greenlet import getcurrent, greenlet

from kedi_lang.system.errands import Ending, Errand

# A call that a cassette answers never waits, and the loop must still do its other work.
_ERRANDS_A_TURN = 16


class _Fiber(greenlet):
    """Switches to its parent with what it waits for, or with `None` for one turn of the loop."""

    errands: list[Errand]
    """Those that it has started since it last waited."""


async def in_fiber(work: Callable[[], object]) -> None:
    """Cancelling this raises `CancelledError` where `work` waits."""
    fiber, run_here = _Fiber(work), 0
    errands: list[Errand] = []
    fiber.gr_context, fiber.errands = contextvars.copy_context(), errands
    awaited = fiber.switch()
    while True:
        is_alone = len(errands) == 1 and errands[0] is awaited and not awaited.done()
        while errands and not is_alone:
            errands.pop(0).begin()
        if fiber.dead:
            return
        try:
            if is_alone:
                run_here += 1
                await errands.pop().run_here()
            if not is_alone or run_here % _ERRANDS_A_TURN == 0:
                await (asyncio.sleep(0) if awaited is None or awaited.done() else _end_of(awaited))
        except asyncio.CancelledError as cancelled:
            awaited = fiber.throw(cancelled)
        else:
            awaited = fiber.switch()


def start_in_fiber(errand: Errand) -> bool:
    """Whether this is a fiber. If so, `errand` begins when the fiber next waits, in its own task if it can."""
    if type(fiber := getcurrent()) is _Fiber:
        fiber.errands.append(errand)
    return type(fiber) is _Fiber


def wait_for(ending: Ending) -> None:
    """Block this fiber, or else this thread, until `ending` is done, however it ends."""
    if type(fiber := getcurrent()) is _Fiber:
        fiber.parent.switch(ending)  # type: ignore[union-attr]
    else:
        (held := Lock()).acquire()
        ending.add_done_callback(lambda _: held.release())
        held.acquire()


def give_way() -> None:
    """In a fiber, let the loop do its other work."""
    if type(fiber := getcurrent()) is _Fiber:
        fiber.parent.switch(None)  # type: ignore[union-attr]


def _end_of(future: Ending) -> asyncio.Future[None]:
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
