"""One piece of work that a user watches, and the mailbox that brings everything to the thread which draws it."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Self, TypeVar

from kedi_lang.calls.samples import Samples
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import CallFinished, CallStarted, Caution, Event, Waiting
from kedi_lang.store.passes import Passes
from kedi_lang.system.errands import Ending
from kedi_lang.system.fibers import wait_for
from kedi_lang.system.forks import after_fork

T = TypeVar("T")

_TICK_SECONDS = 0.1
_entered: list[Cell] = []
# Only the parent can draw in its cell.
after_fork(_entered.clear)


class Observer:
    """A front end's view of a cell. Its methods are called on the cell's thread only. This one shows nothing."""

    streaming = False
    """Whether replies should arrive piece by piece."""
    can_ask = False

    def notify(self, event: Event) -> None:
        pass

    def ask(self, question: str) -> str | None:
        """Put a question to the user. Called only when `can_ask`. Gives `None` at the end of the input."""
        return None


class Cell:
    """A notebook cell, a fragment or a program run. While it is entered, the runs that it causes report to it."""

    def __init__(self, observer: Observer, samples: Samples | None = None, passes: Passes | None = None) -> None:
        self.observer = observer
        self.samples, self.passes = samples or Samples(), passes or Passes()
        self.thread, self._process = threading.get_ident(), os.getpid()
        self.is_open = True
        self._letters: deque[Event | Callable[[], object]] = deque()
        self._bell: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._next_tick = 0.0
        self._interrupts = 0
        self._cautions: set[Caution] = set()
        self._others_threads: Collection[threading.Thread] = ()

    def __enter__(self) -> Self:
        if any(other.thread != self.thread for other in _entered):
            self._others_threads = set(threading.enumerate())
        _entered.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self._process == os.getpid():
            _entered.remove(self)
            self.close()

    def close(self) -> None:
        """Deliver what has come. What comes later is dropped, so it never lands in another cell."""
        self.is_open = False
        self.serve()

    def emit(self, event: Event) -> None:
        """From any thread. The start and end of a call wait for the next tick, since a table has thousands."""
        if type(event) is Caution:
            if event in self._cautions:
                return
            self._cautions.add(event)
        if self.is_open:
            self._letters.append(event)
            if type(event) not in (CallStarted, CallFinished):
                self._bell.put(None)

    def converse(self, dialogue: Callable[[Callable[[str], str | None]], T]) -> Future[T | None]:
        """From any thread. The cell's own thread runs `dialogue` while it waits, with a way to ask the user.

        Dialogues take turns, so each sees what the ones before it settled. Gives `None` if nobody can answer.
        """
        outcome: Future[T | None] = Future()
        interrupts = self._interrupts

        def hold() -> None:
            result = None
            try:
                if self.is_open and self._interrupts == interrupts:
                    result = dialogue(self.observer.ask)
            except KeyboardInterrupt:
                # It ends the questions that wait behind this one too.
                self._interrupts += 1
                raise
            finally:
                with suppress(InvalidStateError):
                    outcome.set_result(result)

        if self.observer.can_ask:
            self._letters.append(hold)
            self._bell.put(None)
        if not (self.is_open and self.observer.can_ask):
            with suppress(InvalidStateError):
                outcome.set_result(None)
        return outcome

    def serve(self) -> None:
        """Deliver what has come, if this is the cell's thread."""
        if threading.get_ident() == self.thread:
            for _ in range(len(self._letters)):
                # An observer may have served the rest itself.
                if not self._letters:
                    break
                if callable(letter := self._letters.popleft()):
                    letter()
                else:
                    self.observer.notify(letter)

    def wait(self, future: Ending) -> None:
        """Block until `future` is done. The cell's own thread delivers events meanwhile."""
        if self._process != os.getpid():
            return _require_done(future)
        if threading.get_ident() != self.thread:
            wait_for(future)
            return
        if not future.done():
            future.add_done_callback(lambda _: self._bell.put(None))
        while not future.done():
            with suppress(queue.Empty):
                self._bell.get(timeout=_TICK_SECONDS)
            self.serve()
            if (now := time.monotonic()) >= self._next_tick:
                self._next_tick = now + _TICK_SECONDS
                self.observer.notify(Waiting())
        self.serve()


def _require_done(future: Ending) -> None:
    if not future.done():
        raise KediExecutionError(
            "a forked process cannot wait for a call of the Kedi code that forked it",
            hint="Read the captures that the worker needs before it starts, and let it call procedures for the rest.",
        )


def entered_cell() -> Cell | None:
    """The cell that this thread is running or, for a thread of the user's, the one that can have started it.

    Several are entered at once when subshells run cells, each on a thread of its own.
    """
    if not (latest_first := _entered[::-1]):
        return None
    thread = threading.current_thread()
    own = (cell for cell in latest_first if cell.thread == thread.ident)
    return next(own, None) or next(
        (cell for cell in latest_first if thread not in cell._others_threads), latest_first[-1]
    )
