"""The calls and subagents that a run has started: joining them, and cancelling them with all the runs below."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Protocol

from kedi_lang.model.parked import Parked

_log = logging.getLogger("kedi")
_FAILURES_LOGGED = 5


class RunCancelled(BaseException):
    """Ends the calls, rows and tool bodies of an interrupted run. Not an `Exception`, so user code lets it by."""


class Started(Protocol):
    """A call or task that its owner must join."""

    def failure(self) -> BaseException | None: ...

    def cancel(self, reason: BaseException) -> None: ...


class StartedWork:
    """Each call of a procedure from Python makes one, and mostly starts nothing, so there is no `__init__`."""

    started: Sequence[Started | Exception] = ()
    """Calls not yet joined, in source order, among the failures that a map stage has put off."""
    stopped: BaseException | None = None
    """Why no further call may start: an interrupt, or a failure that every call would share."""
    calls_reached = 0
    _parent: StartedWork | None = None
    _children: set[StartedWork] | None = None

    def add(self, entry: Started | Exception) -> None:
        vars(self).setdefault("started", []).append(entry)

    def child(self) -> StartedWork:
        """That of a nested run. It is cancelled with this one, until it is detached."""
        child = StartedWork()
        child._parent = self
        (self._children or vars(self).setdefault("_children", set())).add(child)
        if isinstance(self.stopped, RunCancelled):
            child.stopped = self.stopped
        return child

    def detach(self) -> None:
        if self._parent is not None and self._parent._children is not None:
            self._parent._children.discard(self)

    def join(self, mark: int) -> None:
        """Wait for everything started since `mark`. Raise the failure that stands first, and log the others."""
        entries = self.started[mark:]
        try:
            found = [entry if isinstance(entry, Exception) else entry.failure() for entry in entries]
        except BaseException:
            self._abandon(mark)
            raise
        self._forget(mark)
        if found.count(None) == len(found):
            return
        # A task that was never awaited is no news when an error kept the program from reaching its `> await`.
        causes = [
            one
            for entry, one in zip(entries, found, strict=True)
            if one is not None and not hasattr(entry, "is_reminder")
        ]
        failures = list({id(failure): failure for failure in causes or found if failure is not None}.values())
        if isinstance(self.stopped, Exception) and any(failure is self.stopped for failure in failures):
            # It is being reported now; code that catches it may go on with another model.
            self.stopped = None
        if not isinstance(failures[0], Parked):
            _log_others(failures[1:])
        raise failures[0]

    def unwind(self, mark: int, error: BaseException) -> BaseException:
        """The error to raise once the calls started since `mark` are over; one of them may have failed earlier."""
        # The other calls of a parked row go on to be parked too, and so share its batch.
        if not isinstance(error, Exception | SystemExit | Parked):
            self._abandon(mark)
            return error
        if isinstance(error, Exception):
            self.add(error)
        try:
            self.join(mark)
        except Exception as first:
            return first
        return error

    def cancel(self) -> None:
        """From any thread: end this run and those nested in it at their next call, wait or loop iteration."""
        self.stopped = reason = RunCancelled()
        for child in list(self._children or ()):
            child.cancel()
        for call in self.calls():
            call.cancel(reason)

    def calls(self, mark: int = 0) -> list[Started]:
        return [entry for entry in self.started[mark:] if not isinstance(entry, Exception)]

    def _forget(self, mark: int) -> None:
        if isinstance(self.started, list):
            del self.started[mark:]

    def _abandon(self, mark: int) -> None:
        # Latest first, so that a slot freed by a running call is not taken by a queued one.
        for call in reversed(self.calls(mark)):
            call.cancel(RunCancelled())
        self._forget(mark)


def _log_others(failures: list[BaseException]) -> None:
    others = [failure for failure in failures if isinstance(failure, Exception)]
    for failure in others[:_FAILURES_LOGGED]:
        _log.warning("Also failed:\n%s", failure)
    if len(others) > _FAILURES_LOGGED:
        _log.warning("...and %d more failures", len(others) - _FAILURES_LOGGED)
