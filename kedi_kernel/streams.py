"""The Kedi kernel's standard output and error."""

# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ipykernel.iostream import OutStream

_waits_for_all = ContextVar("kedi_waits_for_all", default=True)


@contextmanager
def flushing_only_text() -> Iterator[None]:
    """For a message on IOPub, which keeps its place behind the earlier ones without a wait."""
    token = _waits_for_all.set(False)
    try:
        yield
    finally:
        _waits_for_all.reset(token)


class Stream(OutStream):
    """ipykernel flushes both streams several times a cell, and each flush waits for its sending thread.

    So stdout waits only when it has new text. The flush of stderr, which follows, still waits for all earlier messages.
    """

    _writes = _flushed_writes = 0

    def write(self, string: str) -> int:
        length = super().write(string)
        self._writes += 1
        return length or 0

    def flush(self) -> None:
        if (writes := self._writes) != self._flushed_writes or (self.name == "stderr" and _waits_for_all.get()):
            super().flush()
            self._flushed_writes = writes
