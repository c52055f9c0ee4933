"""What blocking work on one of the model's threads knows of the call that waits for it."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.events import Emit


class Abandoned(Exception):
    """Unwinds work that nobody waits for any more."""


class Waiter:
    def __init__(self, emit: Emit) -> None:
        self.emit = emit
        self.cancelled = threading.Event()
        self.slot = 0
        """The slot of llama.cpp that the work has to itself."""
        self._timeout: float | None = None
        self._timed_from = 0.0

    def limit_time(self, seconds: float | None) -> None:
        """Counts from now, so that a download or a wait in the queue uses none of it."""
        self._timeout, self._timed_from = seconds, time.monotonic()

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """For what happens once for many calls, such as a download."""
        timeout, self._timeout, began = self._timeout, None, time.monotonic()
        try:
            yield
        finally:
            self._timeout, self._timed_from = timeout, self._timed_from + time.monotonic() - began

    def check(self) -> None:
        if self.cancelled.is_set():
            raise Abandoned
        if self._timeout is not None and time.monotonic() - self._timed_from > self._timeout:
            raise ModelCallError(
                f"the embedded model did not finish within the timeout of {self._timeout:g} s",
                hint="Raise the timeout setting, or choose a smaller model.",
            )
