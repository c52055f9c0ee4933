"""A forked child has copies of its parent's objects, shares its sockets and pipes, and has none of its threads."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from importlib import _bootstrap


def after_fork(reset: Callable[[], object]) -> None:
    """Call `reset` first thing in each child. It must not wait for a lock, whose holder may be gone."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def process_lock() -> threading.Lock:
    """For a module's own short steps. A fork waits for it, so no child finds it taken for good."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def forget_unfinished_imports() -> None:
    """Of threads that stayed behind, such as the one that loads an SDK. The child would wait for them for ever."""
    locks = _bootstrap._module_locks  # type: ignore[attr-defined]
    for name, reference in list(locks.items()):
        if (lock := reference()) is not None and lock.owner not in (None, threading.get_ident()):
            del locks[name]
            sys.modules.pop(name, None)


def leave_to_parent(inherited: object) -> None:
    """Never finalize it, even at exit: that would end the parent's connections and agents, or wait for its threads."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
