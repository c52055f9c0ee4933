"""Spares bulk work most runs of Python's cycle collector, which would only walk what the work is still using."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from kedi_lang.system.forks import process_lock

_lock = process_lock()
_wanted: list[int] = []
"""The threshold that was in force, and then that of each piece of work under way."""


@contextmanager
def collecting_seldom(new_objects: int) -> Iterator[None]:
    """Collect only after about so many new objects. The threshold is the process's, so overlapping uses share it."""
    with _lock:
        _wanted[:] = [*(_wanted or gc.get_threshold()[:1]), new_objects]
        _apply()
    try:
        yield
    finally:
        with _lock:
            _wanted.pop(_wanted.index(new_objects, 1))
            _apply()
            if len(_wanted) == 1:
                _wanted.clear()


def _apply() -> None:
    # Zero means that the user has turned collection off.
    gc.set_threshold(_wanted[0] and max(_wanted))
