"""The one seam by which telemetry and progress events watch the runtime. While nobody does, it is an empty list."""

from __future__ import annotations

import functools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

Kind: TypeAlias = Literal[
    "program",  # The subject is a `Source`,
    "parse",
    "compile",
    "procedure",  # a name,
    "job",
    "artifact",
    "row",  # a position,
    "python",  # a `KediTraceFrame`,
    "call",  # a question and its `CallContext`,
    "request",
    "http",  # a URL,
    "tool",  # a name and arguments,
    "approval",  # an `ApprovalRequest`,
    "text",  # or a `CallRecord` and the next piece of a harness's message, which `None` ends.
]


@dataclass(slots=True)
class Operation:
    kind: Kind
    subject: Any
    result: Any = None
    error: BaseException | None = None


Watcher: TypeAlias = Callable[[Operation], Callable[[], object] | None]
"""Is told when an operation begins. What it gives is called when that has ended, in the same context."""

watchers: list[Watcher] = []
_log = logging.getLogger("kedi")


def watch(kind: Kind, subject: object, work: Callable[..., T], /, *arguments: Any) -> T:
    """`work(*arguments)`. Where each nanosecond counts, call this only `if watchers`."""
    endings = _begin(operation := Operation(kind, subject))
    try:
        operation.result = result = work(*arguments)
        return result
    except BaseException as error:
        operation.error = error
        raise
    finally:
        _end(endings)


async def watch_async(kind: Kind, subject: object, work: Callable[..., Awaitable[T]], /, *arguments: Any) -> T:
    endings = _begin(operation := Operation(kind, subject))
    try:
        operation.result = result = await work(*arguments)
        return result
    except GeneratorExit:
        # The collector closes an abandoned coroutine, in a context that is not its own.
        endings.clear()
        raise
    except BaseException as error:
        operation.error = error
        raise
    finally:
        _end(endings)


def watched(kind: Kind, subject_of: Callable[..., object]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes each call of a function an operation. `subject_of` is given the same arguments."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def wrapper(*arguments: P.args, **keywords: P.kwargs) -> T:
            if not watchers:
                return function(*arguments, **keywords)
            return watch(kind, subject_of(*arguments, **keywords), functools.partial(function, *arguments, **keywords))

        return wrapper

    return decorate


def tell(kind: Kind, subject: object) -> None:
    """Of something that takes no time."""
    if watchers:
        _end(_begin(Operation(kind, subject)))


def _begin(operation: Operation) -> list[Callable[[], object]]:
    return [ending for watcher in tuple(watchers) if (ending := _guarded(watcher, operation))]


def _end(endings: list[Callable[[], object]]) -> None:
    for ending in reversed(endings):
        _guarded(ending)


def _guarded(function: Callable[..., Any], *arguments: object) -> Any:
    """Watching never changes what happens."""
    try:
        return function(*arguments)
    except Exception as error:
        _log.warning("Watching an operation failed with %s. The operation goes on.", type(error).__name__)
        return None
