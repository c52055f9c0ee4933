"""The threads of each loaded model, shared by everything in the process that uses it."""

from __future__ import annotations

import asyncio
import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import PriorityQueue, SimpleQueue
from typing import Any, TypeVar

from kedi_lang.adapters.local.llama import SLOTS, load_library
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.weights import ModelSource, fetch
from kedi_lang.adapters.local.work import Abandoned, Waiter
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.events import Emit
from kedi_lang.system.forks import after_fork, leave_to_parent, process_lock

T = TypeVar("T")
_Work = Callable[[Waiter], T]

# Enough for llama.cpp to finish a batch. A download that hangs for longer is left to its daemon thread.
_SECONDS_TO_STOP = 15

_engines: dict[Path, ModelThreads] = {}
_lock = process_lock()


class ModelThreads:
    """Starts work on a model in order of arrival, one piece in each slot, and loads the model for the first."""

    def __init__(self, source: ModelSource) -> None:
        self._source = source
        self._users = 0
        self._model: Model | None = None
        self._waiters: set[Waiter] = set()
        self._queue: SimpleQueue[tuple[_Work[Any], Waiter, Future[Any]] | None] = SimpleQueue()
        # An executor's threads would be joined at exit before anything could cancel their work.
        self._threads = [
            threading.Thread(target=self._serve, name="kedi-local-model", daemon=True) for _ in range(SLOTS)
        ]
        self._free_slots: PriorityQueue[int] = PriorityQueue()
        self._loading, self._closing = threading.Lock(), threading.Barrier(SLOTS, self._close)
        for slot, thread in enumerate(self._threads):
            self._free_slots.put(slot)
            thread.start()
        atexit.register(self._stop_at_exit)

    @staticmethod
    def acquire(source: ModelSource) -> ModelThreads:
        with _lock:
            if source.gguf not in _engines:
                _engines[source.gguf] = ModelThreads(source)
            _engines[source.gguf]._users += 1
            return _engines[source.gguf]

    async def release(self) -> None:
        with _lock:
            self._users -= 1
            if self._users:
                return
            del _engines[self._source.gguf]
        self._stop()
        # Polled, because this may run at exit, when no helper thread can be started.
        for _ in range(_SECONDS_TO_STOP * 100):
            if not any(thread.is_alive() for thread in self._threads):
                atexit.unregister(self._stop_at_exit)
                return
            await asyncio.sleep(0.01)

    async def run(self, work: Callable[[Model, Waiter], T], emit: Emit) -> T:
        return await self.run_unloaded(lambda waiter: work(self.loaded(waiter), waiter), emit)

    async def run_unloaded(self, work: _Work[T], emit: Emit) -> T:
        """For work that may do without the model, and otherwise calls `loaded`."""
        waiter = Waiter(emit)
        outcome: Future[T] = Future()
        self._waiters.add(waiter)
        self._queue.put((work, waiter, outcome))
        try:
            return await asyncio.wrap_future(outcome)
        except Abandoned:
            raise SharedCallError("the embedded model was closed during the call") from None
        finally:
            waiter.cancelled.set()
            self._waiters.discard(waiter)

    def _serve(self) -> None:
        while entry := self._queue.get():
            work, waiter, outcome = entry
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(self._in_a_slot(work, waiter))
                except Exception as error:
                    outcome.set_exception(error)
        self._closing.wait()

    def _in_a_slot(self, work: _Work[T], waiter: Waiter) -> T:
        """The lowest that is free, so that calls which come one by one all find the same cache."""
        waiter.slot = self._free_slots.get()
        try:
            return work(waiter)
        finally:
            self._free_slots.put(waiter.slot)

    def _close(self) -> None:
        if self._model:
            self._model.close()

    def loaded(self, waiter: Waiter) -> Model:
        with self._loading, waiter.untimed():
            waiter.check()
            if self._model is None:
                # A computer that cannot run the model should not download it first.
                load_library()
                self._model = Model(fetch(self._source, waiter))
            return self._model

    def _stop(self) -> None:
        for waiter in tuple(self._waiters):
            waiter.cancelled.set()
        for _ in self._threads:
            self._queue.put(None)

    def _stop_at_exit(self) -> None:
        self._stop()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))


@after_fork
def _load_again_in_child() -> None:
    """A model's threads stay behind, so a child loads its own."""
    while _engines:
        leave_to_parent(inherited := _engines.popitem()[1])
        atexit.unregister(inherited._stop_at_exit)
