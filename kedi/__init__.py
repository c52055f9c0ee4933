"""Kedi: a sentence with typed holes is a model call. In a notebook, `%load_ext kedi` adds `%%kedi`."""

from typing import Any

from kedi import errors
from kedi_lang.api.configuration import configure, context, parallel, reset_config
from kedi_lang.api.sessions import InteractiveSession, interactive, usage
from kedi_lang.batch import latest
from kedi_lang.batch.errors import BatchError
from kedi_lang.calls.budget import RunBudget, RunBudgetExceeded
from kedi_lang.errors import KediPromiseLeak, LoopIterationLimitError
from kedi_lang.runtime.promise import KediPromise, force
from kedi_lang.runtime.types.metadata import Constraints
from kedi_lang.version import __version__

__all__ = [
    "BatchError",
    "Constraints",
    "InteractiveSession",
    "KediPromise",
    "KediPromiseLeak",
    "LoopIterationLimitError",
    "RunBudget",
    "RunBudgetExceeded",
    "__version__",
    "configure",
    "context",
    "errors",
    "force",
    "interactive",
    "parallel",
    "reset_config",
    "usage",
]


def __getattr__(name: str) -> Any:
    if name == "last_map":
        return latest.last_map
    raise AttributeError(f"module 'kedi' has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    from kedi_kernel.extension import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from kedi_kernel.extension import unload

    unload(shell)
