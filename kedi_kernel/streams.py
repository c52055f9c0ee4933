"""The Kedi kernel's standard output and error."""

# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

from ipykernel.iostream import OutStream


class Stream(OutStream):
    """ipykernel flushes both streams several times a cell, and each flush waits for its sending thread.

    This one waits only when it has been written to. Messages on IOPub keep their order without a wait.
    """

    _writes = _flushed_writes = 0

    def write(self, string: str) -> int:
        length = super().write(string)
        self._writes += 1
        return length or 0

    def flush(self) -> None:
        if (writes := self._writes) != self._flushed_writes:
            super().flush()
            self._flushed_writes = writes
