"""The Kedi kernel's standard output and error."""

# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

from ipykernel.iostream import OutStream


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
        if (writes := self._writes) != self._flushed_writes or self.name != "stdout":
            super().flush()
            self._flushed_writes = writes
