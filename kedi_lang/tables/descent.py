"""Lets one branch of deeply nested jobs go first, so that a procedure which maps itself without end is found out early.

Otherwise each of hundreds of threads would descend to the limit on nested calls, and pay for the calls on its way.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kedi_lang.runtime.tasks import StartedWork

_FREE_LEVELS = 12
# A lead lapses unless its branch keeps getting deeper, since that may be waiting for one that is held back.
_SHORTEST_LEAD, _LONGEST_LEAD, _LEAD_IN_LEVELS = 1.0, 60.0, 4
_SECONDS_BETWEEN_LOOKS = 0.1


class _NestedJob:
    def __init__(self, above: _NestedJob | None) -> None:
        self.above, self.began = above, time.monotonic()
        self.level: int = above.level + 1 if above else 1
        self.descent: _Descent = above.descent if above else _Descent()


class _Descent:
    """What one job within a row of a table shares with all the jobs below it."""

    def __init__(self) -> None:
        self._leader: _NestedJob | None = None
        self._deepest, self._lead_ends, self._lead = _FREE_LEVELS, 0.0, _SHORTEST_LEAD
        self._lock = threading.Lock()

    def admits(self, job: _NestedJob) -> bool:
        if job.above is None:
            return True
        with self._lock:
            job.began = now = time.monotonic()
            if job.level > self._deepest:
                self._lead = min(max(self._lead, _LEAD_IN_LEVELS * (now - job.above.began)), _LONGEST_LEAD)
                self._deepest, self._lead_ends = job.level, now + self._lead
            elif job.above is not self._leader:
                return job.level <= _FREE_LEVELS or now >= self._lead_ends
            self._leader = job
            return True

    def note_end(self, job: _NestedJob) -> None:
        with self._lock:
            if job is self._leader:
                self._leader = job.above


_innermost: ContextVar[_NestedJob | None] = ContextVar("kedi_nested_job", default=None)


@contextmanager
def one_level_down(tasks: StartedWork) -> Iterator[None]:
    job = _NestedJob(_innermost.get())
    while tasks.stopped is None and not job.descent.admits(job):
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    token = _innermost.set(job)
    try:
        yield
    finally:
        _innermost.reset(token)
        job.descent.note_end(job)
