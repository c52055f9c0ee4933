"""The thread that does a job's work on the answer store, so that no disk or lock ever holds up the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from sqlite3 import Connection, OperationalError
from typing import Any, Generic, TypeVar

from kedi_lang.store import records
from kedi_lang.store.database import connect, reporting, transaction
from kedi_lang.store.journals import take_over_journals
from kedi_lang.store.pending import recover

T = TypeVar("T")
Item = TypeVar("Item")

IN_HAND: deque[records.StoredAnswer] = deque()
"""Answers that could not be written. The next store that this process opens gets them, whatever its path."""


def open_store(path: Path) -> Connection:
    connection, rescued = connect(path), []
    try:
        with suppress(IndexError):
            while True:
                rescued.append(IN_HAND.popleft())
        if rescued:
            with transaction(connection):
                records.write(connection, rescued)
            rescued = []
        recover(connection, path)
        take_over_journals(connection)
    except BaseException:
        IN_HAND.extend(rescued)
        connection.close()
        raise
    return connection


class StoreWorker:
    """Opens the file at its first task. After `rest`, it holds neither thread nor file longer than a task takes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._connection: Connection | None = None
        self._lockout: OperationalError | None = None
        self._is_resting = False
        self._lock = threading.Lock()

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def submit(self, work: Callable[[Connection], T]) -> Future[T]:
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        def task() -> None:
            try:
                outcome.set_result(self.do(work))
            except Exception as error:
                outcome.set_exception(error)

        self.post(task)
        return outcome

    def ask(self, work: Callable[[Connection], T]) -> asyncio.Future[T]:
        """`submit`, for a task on the loop."""
        return asyncio.wrap_future(self.submit(work))

    def post(self, task: Callable[[], None] | None) -> None:
        with self._lock:
            if self._thread is None:
                serve = contextvars.copy_context().run
                thread = threading.Thread(target=serve, args=(self._serve,), name="kedi-store", daemon=True)
                thread.start()
                self._thread = thread
            self._tasks.put(task)

    def do(self, work: Callable[[Connection], T]) -> T:
        """On the worker's thread."""
        with reporting(self.path):
            if self._lockout is not None:
                raise self._lockout
            try:
                self._connection = self._connection or open_store(self.path)
                return work(self._connection)
            except OperationalError as error:
                # Or each task that is waiting would wait its own minute.
                self._lockout = error if error.sqlite_errorname == "SQLITE_BUSY" else None
                raise

    def rest(self) -> None:
        self._is_resting = True
        if self._thread is not None:
            self.post(None)

    def join(self, seconds: float | None = None) -> None:
        if (thread := self._thread) is not None:
            thread.join(seconds)

    def _serve(self) -> None:
        while True:
            if (task := self._tasks.get()) is not None:
                task()
            with self._lock:
                if self._is_resting and self._tasks.empty():
                    if self._connection is not None:
                        self._connection.close()
                    self._thread = self._connection = None
                    return


class Gatherer(Generic[Item, T]):
    """Gathers what the loop's tasks want of the store, so that many share one statement, commit and wake-up."""

    def __init__(self, worker: StoreWorker, work: Callable[[list[Item]], list[T]]) -> None:
        """`work` runs on the worker's thread, and gives one result for each item."""
        self._worker, self._work = worker, work
        self._waiting: deque[tuple[Item, asyncio.Future[T] | None]] = deque()
        self._due_at = math.inf

    def ask(self, item: Item) -> asyncio.Future[T]:
        """The item is worked on even if its task is cancelled."""
        self._add(item, result := asyncio.get_running_loop().create_future(), 0.0)
        return result

    def tell(self, item: Item, within_seconds: float) -> None:
        self._add(item, None, within_seconds)

    def send(self) -> None:
        """From any thread."""
        self._due_at = math.inf
        if self._waiting:
            self._worker.post(self.drain)

    def _add(self, item: Item, result: asyncio.Future[T] | None, within_seconds: float) -> None:
        self._waiting.append((item, result))
        loop = asyncio.get_running_loop()
        if (due_at := loop.time() + within_seconds) < self._due_at:
            self._due_at = due_at
            loop.call_at(due_at, self.send)

    def drain(self) -> None:
        """On the worker's thread."""
        if not (taken := [self._waiting.popleft() for _ in range(len(self._waiting))]):
            return
        waiters = [waiter for _, waiter in taken]
        outcome: list[T] | Exception
        try:
            outcome = self._work([item for item, _ in taken])
        except Exception as error:
            outcome = error
        # A loop that has closed has cancelled its tasks.
        with suppress(RuntimeError, StopIteration):
            next(filter(None, waiters)).get_loop().call_soon_threadsafe(_deliver, waiters, outcome)


def _deliver(waiters: list[asyncio.Future[Any] | None], outcome: list[Any] | Exception) -> None:
    for position, waiter in enumerate(waiters):
        if waiter is None or waiter.done():
            continue
        if isinstance(outcome, Exception):
            waiter.set_exception(outcome)
        else:
            waiter.set_result(outcome[position])
