"""Shares out llama.cpp's one cache among the slots that write at the same time."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from kedi_lang.adapters.local.work import Waiter

_SECONDS_BETWEEN_CHECKS = 0.1


class Room:
    """llama.cpp fails every reply under way when they outgrow the cache together, so each reserves its most."""

    def __init__(self, tokens: int) -> None:
        self._whole = self._free = tokens
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def reserved(self, tokens: int, waiter: Waiter) -> Iterator[None]:
        """In order of arrival, so that short replies cannot keep a long one waiting."""
        tokens, turn = min(tokens, self._whole), object()
        with self._changed, waiter.untimed():
            self._queue.append(turn)
            try:
                while self._queue[0] is not turn or tokens > self._free:
                    waiter.check()
                    self._changed.wait(_SECONDS_BETWEEN_CHECKS)
                self._free -= tokens
            finally:
                self._queue.remove(turn)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._free += tokens
                self._changed.notify_all()
