"""A coroutine on the event loop that any thread may cancel or wait for, at less cost than a task and a future."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol


class Ending(Protocol):
    """A future or an errand."""

    def done(self) -> bool: ...

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...


class FirstOf:
    """Ends as soon as one of several does."""

    def __init__(self, *endings: Ending) -> None:
        self._endings = endings

    def done(self) -> bool:
        return any(ending.done() for ending in self._endings)

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None:
        waiting = [callback]

        def call_once(ended: object) -> None:
            try:
                first = waiting.pop()
            except IndexError:
                return
            first(ended)

        for ending in self._endings:
            ending.add_done_callback(call_once)


class Errand:
    """`when_over` is called on the loop with what the coroutine raised. The errand is done once it is released."""

    _task: asyncio.Task[Any] | None = None
    _is_cancelled = _is_done = False

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        coroutine: Coroutine[Any, Any, None],
        when_over: Callable[[BaseException | None], None],
    ) -> None:
        self._loop = loop
        self._work = [(coroutine, when_over)]
        """Taken when it begins, so that an errand and its owner do not hold each other for good."""
        self._callbacks: list[Callable[[Errand], object]] = []

    def begin(self) -> None:
        """On the loop, in a task of its own."""
        coroutine, when_over = self._work.pop()
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(
            lambda task: when_over(asyncio.CancelledError() if task.cancelled() else task.exception())
        )
        if self._is_cancelled:
            self._task.cancel()

    def turn_away(self) -> None:
        """In place of `begin`, from any thread: it ends as cancelled, and never runs."""
        coroutine, when_over = self._work.pop()
        coroutine.close()
        when_over(asyncio.CancelledError())

    async def run_here(self) -> None:
        """In place of `begin`, for a task that has nothing to do but wait for it."""
        coroutine, when_over = self._work.pop()
        self._task = task = asyncio.current_task()
        assert task is not None
        try:
            await coroutine
        except asyncio.CancelledError:
            when_over(asyncio.CancelledError())
        except GeneratorExit:
            raise
        except BaseException as error:
            when_over(error)
        else:
            when_over(None)
        if self._task is None:
            task.uncancel()
        self._task = None
        if task.cancelling():
            raise asyncio.CancelledError

    def cancel(self) -> None:
        self._is_cancelled = True
        # A loop that has closed has cancelled its tasks.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._cancel_task)

    def done(self) -> bool:
        return self._is_done

    def add_done_callback(self, callback: Callable[[Errand], object], /) -> None:
        self._callbacks.append(callback)
        if self._is_done:
            self.release()

    def release(self) -> None:
        """From any thread. Whoever pops a callback calls it, which takes no lock."""
        self._is_done = True
        while self._callbacks:
            try:
                callback = self._callbacks.pop()
            except IndexError:
                return
            callback(self)

    def _cancel_task(self) -> None:
        if self._task is not None:
            self._task.cancel()
            self._task = None
