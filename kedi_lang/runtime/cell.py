"""One piece of work that a user watches, and the mailbox that brings everything to the thread which draws it."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, ClassVar, Self

from kedi_lang.calls.cassette import Samples
from kedi_lang.calls.events import Event, Waiting

_TICK_SECONDS = 0.1


class Observer:
    """A front end's view of a cell. Its methods are called on the cell's thread only. This one shows nothing."""

    streaming = False
    """Whether replies should arrive piece by piece."""
    can_ask = False

    def notify(self, event: Event) -> None:
        pass

    def ask(self, question: str) -> str | None:
        """Put a question to the user. Called only when `can_ask`."""
        return None


class Cell:
    """A notebook cell, a fragment or a program run. While it is entered, every run in the process reports to it."""

    active: ClassVar[Cell | None] = None

    def __init__(self, observer: Observer, samples: Samples | None = None) -> None:
        self.observer = observer
        self.samples = samples or Samples()
        self.thread = threading.get_ident()
        self.is_open = True
        self._letters: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._next_tick = 0.0

    def __enter__(self) -> Self:
        self._outer, Cell.active = Cell.active, self
        return self

    def __exit__(self, *_: object) -> None:
        Cell.active = self._outer
        self.close()

    def close(self) -> None:
        """Deliver what has come. What comes later is dropped, so it never lands in another cell."""
        self.is_open = False
        self.serve()

    def emit(self, event: Event) -> None:
        """From any thread."""
        if self.is_open:
            self._letters.put(partial(self.observer.notify, event))

    def ask(self, question: str) -> Future[str | None]:
        """From any thread, while the cell's own thread is in `wait`. Gives `None` if nobody answers."""
        answer: Future[str | None] = Future()

        def put_question() -> None:
            reply = None
            try:
                if self.is_open and not answer.cancelled():
                    reply = self.observer.ask(question)
            finally:
                if answer.set_running_or_notify_cancel():
                    answer.set_result(reply)

        if self.is_open and self.observer.can_ask:
            self._letters.put(put_question)
        else:
            answer.set_result(None)
        return answer

    def serve(self) -> None:
        """Deliver what has come, if this is the cell's thread."""
        if threading.get_ident() == self.thread:
            for _ in range(self._letters.qsize()):
                self._deliver(timeout=0)

    def wait(self, future: Future[Any]) -> None:
        """Block until `future` is done. The cell's own thread delivers events meanwhile."""
        if threading.get_ident() != self.thread:
            future.exception()
            return
        if not future.done():
            future.add_done_callback(lambda _: self._letters.put(_wake))
        while not future.done():
            self._deliver(timeout=_TICK_SECONDS)
            if (now := time.monotonic()) >= self._next_tick:
                self._next_tick = now + _TICK_SECONDS
                self.observer.notify(Waiting())
        self.serve()

    def _deliver(self, timeout: float) -> None:
        try:
            letter = self._letters.get(timeout=timeout)
        except queue.Empty:
            return
        letter()


def _wake() -> None:
    pass
