"""One run of code. It has a worker process to itself, which starts in milliseconds and ends with the run."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

from kedi_lang.model.call_errors import MissingExtraError, SharedCallError
from kedi_lang.sandbox.awaiting import check_awaits
from kedi_lang.sandbox.limits import CatchableError, CodeError, LimitError, Limits, check_size
from kedi_lang.system.loop import BackgroundLoop

_USUAL_LIMITS = Limits()
# Monty also counts looking up a name, settling a future, a sleep and a refused `open` as trips to the host.
_TRIPS_A_CALL, _OTHER_TRIPS = 4, 1000
_TRACEBACK_CHARS = 4000
_SECONDS_BETWEEN_LOOKS = 0.1
_started_in: list[int] = []


class Outcome(NamedTuple):
    value: Any
    """That of the last expression."""
    printed: str

    @property
    def value_or_printed(self) -> Any:
        return self.printed if self.value is None and self.printed else self.value


@dataclass(slots=True)
class Variables:
    """What one run leaves to the next. It outlasts an error in the code, and is lost when the code is stopped."""

    dump: bytes | None = None
    """Monty trusts these bytes, so they must never come from a file."""


def require_sandbox(feature: str = "the sandbox") -> None:
    if find_spec("pydantic_monty") is None:
        raise MissingExtraError(feature, "sandbox")


def _refuse_after_fork() -> None:
    """Monty's threads stay behind in a fork. Using it there would hang the child, and the parent too."""
    _started_in[:] = _started_in or [os.getpid()]
    if _started_in != [os.getpid()]:
        message = "the sandbox cannot be used in a process that was forked after its parent had used it"
        raise SharedCallError(message, hint='Start the workers with multiprocessing.get_context("spawn").')


async def run_code(
    code: str,
    *,
    inputs: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    stubs: str | None = None,
    limits: Limits = _USUAL_LIMITS,
    variables: Variables | None = None,
) -> Outcome:
    """Run `code`, which sees `inputs` as variables and may call `functions`, sync or async, on this event loop.

    With `stubs`, the text of a `.pyi` file for those names, its types are checked before any of it runs.
    Raises `CodeError`, or what a function raised that is no `CatchableError`. Cancelling it kills the worker.
    However it ends, the calls still under way are cancelled and waited for.
    """
    require_sandbox()
    _refuse_after_fork()
    if len(code) > limits.code_chars:
        raise LimitError(f"the code has {len(code):,} characters, and may have {limits.code_chars:,}")
    functions = functions or {}
    check_awaits(code, {name for name, function in functions.items() if inspect.iscoroutinefunction(function)})
    host = _Host(limits)
    lookup = {name: host.offered(name, function) for name, function in functions.items()}
    try:
        value = await host.attend(asyncio.create_task(_feed(code, inputs, lookup, stubs, host, variables)))
        check_size(value, limits, "the result")
    except CodeError as error:
        error.printed = host.printed
        raise
    return Outcome(value, host.printed)


def run_code_and_wait(code: str, *, meanwhile: Callable[[], None] = lambda: None, **options: Any) -> Outcome:
    """`run_code` for a thread that may block, whether or not it has an event loop.

    `meanwhile` is called now and then. What it raises kills the worker, as an interrupt does.
    """
    loop = BackgroundLoop()
    try:
        running = loop.submit(run_code(code, **options))
        while not wait([running], _SECONDS_BETWEEN_LOOKS).done:
            meanwhile()
        return running.result()
    finally:
        loop.close()


class _Host:
    """Our side of a run: the functions that the code calls, and what it prints."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self._printed = limits, bytearray()
        self._calls_left = limits.calls
        self._under_way: set[asyncio.Task[Any]] = set()
        self._stop: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @property
    def printed(self) -> str:
        return self._printed[: self.limits.print_bytes].decode(errors="ignore")

    def print(self, stream: str, text: str) -> None:
        if not self._stop.done():
            self._printed += text.encode(errors="replace")
            if len(self._printed) > self.limits.print_bytes:
                self._stop.set_result(LimitError(f"the code printed more than {self.limits.print_bytes:,} bytes"))

    def offered(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._calling(name, function, arguments, keywords):
                return function(*arguments, **keywords)

        async def call_async(*arguments: Any, **keywords: Any) -> Any:
            if task := asyncio.current_task():
                self._under_way.add(task)
            with self._calling(name, function, arguments, keywords):
                return await function(*arguments, **keywords)

        chosen = call_async if inspect.iscoroutinefunction(function) else call
        chosen.__name__ = name
        return chosen

    @contextmanager
    def _calling(
        self, name: str, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Iterator[None]:
        if self._stop.done():
            raise CatchableError("the code was stopped")
        try:
            inspect.signature(function).bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        try:
            self._calls_left -= 1
            if self._calls_left < 0:
                raise LimitError(f"the code made more than {self.limits.calls} calls")
            check_size([*arguments, *keywords.values()], self.limits, f"what was passed to {name}")
            yield
        except CatchableError:
            raise
        except Exception as error:
            if not self._stop.done():
                self._stop.set_result(error)
            raise CatchableError("the code was stopped") from None

    async def attend(self, feed: asyncio.Task[Any]) -> Any:
        try:
            await asyncio.wait((feed, self._stop), return_when=asyncio.FIRST_COMPLETED)
            if self._stop.done():
                raise self._stop.result()
            return feed.result()
        finally:
            self._stop.cancel()
            # Monty leaves running the calls that the code no longer waits for.
            for task in (tasks := {feed, *self._under_way}):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _feed(
    code: str,
    inputs: Mapping[str, Any] | None,
    lookup: dict[str, Any],
    stubs: str | None,
    host: _Host,
    variables: Variables | None,
) -> Any:
    import pydantic_monty as monty

    limits, earlier = host.limits, None
    if variables is not None:
        earlier, variables.dump = variables.dump, None
    allowed = monty.ResourceLimits(
        max_feed_duration_secs=limits.seconds,
        max_total_sleep_secs=limits.seconds,
        max_memory=limits.memory_bytes,
        max_recursion_depth=limits.recursion,
        max_suspensions=_TRIPS_A_CALL * limits.calls + _OTHER_TRIPS,
    )
    checking: dict[str, Any] = {"type_check": True, "type_check_stubs": stubs, "type_check_format": "concise"}
    try:
        async with (
            monty.AsyncMonty(min_processes=0, max_processes=1, request_timeout=limits.watchdog_seconds) as pool,
            pool.checkout(limits=allowed, **({} if stubs is None else checking)) as session,
        ):
            if earlier is not None:
                await session.load_session(earlier)
            value = fault = None
            try:
                value = await session.feed_run(
                    code, inputs=dict(inputs or {}), external_lookup=lookup, print_callback=host.print
                )
            except (monty.MontyRuntimeError, monty.MontySyntaxError, monty.MontyTypingError) as error:
                # After either of these, Monty promises nothing about its heap.
                if isinstance(error.exception(), TimeoutError | MemoryError):
                    raise
                fault = _shortened(error.display().strip())
            except monty.MontyConversionError as error:
                fault = f"TypeError: {error}"
            if variables is not None:
                variables.dump = await session.dump()
    except monty.MontyError as error:
        # Ctrl-C and Jupyter signal the whole process group. As the code's own failure, that would be kept and paid for.
        if isinstance(error, monty.MontyCrashedError) and "SIGINT" in str(error):
            raise SharedCallError("the sandbox was interrupted", hint="Run it again.") from None
        raise LimitError(_shortened(str(error))) from None
    if fault is not None:
        raise CodeError(fault)
    return value


def _shortened(text: str) -> str:
    half = _TRACEBACK_CHARS // 2
    return text if len(text) <= _TRACEBACK_CHARS else f"{text[:half]}\n...\n{text[-half:]}"
