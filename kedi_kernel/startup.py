"""Keeps Python's cycle collector out of the kernel's start, where imports make many objects and next to no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Together these move every object to the oldest generation, without the walk that would otherwise follow.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()
