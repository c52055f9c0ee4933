"""Takes needless work out of the kernel's start."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def importing() -> Iterator[None]:
    """Without the cycle collector, since imports make many objects and next to no garbage."""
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


def leave_out_the_debugger() -> None:
    """ipykernel would spend a fifth of its start on debugpy, which cannot step through Kedi. `%debug` needs none."""
    if "debugpy" in sys.modules:
        return
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    try:
        import_module("ipykernel.debugger")
    finally:
        del sys.modules["debugpy"]
