"""The results and errors of the user's tools, hooks and handlers, which may be async functions or procedures."""

from __future__ import annotations

import asyncio
import inspect
from typing import Any

from kedi_lang.model.errors import KediError


def finished(result: Any) -> Any:
    """The result of a function that may be async. For worker threads, which have no event loop."""

    async def awaited() -> Any:
        return await result

    return asyncio.run(awaited()) if inspect.isawaitable(result) else result


def cause_of(error: BaseException) -> BaseException:
    """A procedure wraps what its Python raised."""
    return getattr(error, "original", None) or error


def kind_and_message(error: BaseException) -> tuple[str, str]:
    return type(cause_of(error)).__name__, error.message if isinstance(error, KediError) else str(error)
