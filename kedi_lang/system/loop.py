"""The background event loop that does all model I/O and owns every client."""

from __future__ import annotations

import asyncio
import contextvars
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from kedi_lang.system.errands import Errand
from kedi_lang.system.fibers import start_in_fiber

T = TypeVar("T")

_SECONDS_TO_CLOSE = 10


class BackgroundLoop:
    def __init__(self) -> None:
        self._helpers = ThreadPoolExecutor(32, thread_name_prefix="kedi-io")
        if sys.platform == "win32":
            # ipykernel makes the selector loop the default, which there starts no process and takes 512 sockets.
            # Made on the main thread, this one would take over the process's signal wake-up.
            self._loop = self._helpers.submit(asyncio.ProactorEventLoop).result()
        else:
            self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(self._helpers)
        self._is_open, self._closing = True, threading.Lock()
        self._thread = threading.Thread(target=self._serve, name="kedi-loop", daemon=True)
        self._thread.start()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `coroutine` in a copy of the caller's context. Cancelling the future cancels it."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def errand(self, coroutine: Coroutine[Any, Any, None], when_over: Callable[[BaseException | None], None]) -> Errand:
        return Errand(self._loop, coroutine, when_over)

    def start(self, errand: Errand, *, needs_own_context: bool) -> None:
        """`needs_own_context`: it may set context variables, which a later errand must not see."""
        if threading.get_ident() != self._thread.ident:
            with self._closing:
                if is_open := self._is_open:
                    self._loop.call_soon_threadsafe(errand.begin)
            if not is_open:
                # The loop may stop before it gets to it, and its owner would wait for ever.
                errand.turn_away()
        elif needs_own_context or not start_in_fiber(errand):
            errand.begin()

    def close(self, release: Callable[[], Awaitable[None]] | None = None) -> None:
        """Cancel what is running, let `release` close the clients, and end the thread."""
        if self._thread.is_alive():
            with self._closing:
                self._is_open = False
            self.submit(self._wind_down(release))
            self._thread.join(3 * _SECONDS_TO_CLOSE)

    def _serve(self) -> None:
        try:
            self._loop.run_forever()
        finally:
            self._helpers.shutdown(cancel_futures=True)
            self._loop.close()

    async def _wind_down(self, release: Callable[[], Awaitable[None]] | None) -> None:
        try:
            if release is not None:
                with suppress(Exception):
                    await asyncio.wait_for(release(), _SECONDS_TO_CLOSE)
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.wait(others, timeout=_SECONDS_TO_CLOSE)
            await self._loop.shutdown_asyncgens()
        finally:
            self._loop.stop()


async def in_thread(work: Callable[[], T]) -> T:
    """Run blocking `work` on a thread of its own: a tool may call models and tools in turn, and would drain a pool."""
    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except (KeyboardInterrupt, SystemExit) as stop:
                # Raised in a task, either would end the loop itself.
                result.set_exception(RuntimeError(f"stopped by {stop!r}"))
            except BaseException as error:
                result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name="kedi-work", daemon=True).start()
    return await asyncio.wrap_future(result)
