"""One thread for each loaded model, shared by everything in the process that uses it."""

from __future__ import annotations

import asyncio
import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from kedi_lang.adapters.local.job import Abandoned, Job
from kedi_lang.adapters.local.llama import load_library
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.store import ModelSource, fetch
from kedi_lang.calls.errors import SharedCallError
from kedi_lang.calls.events import Emit

T = TypeVar("T")
_Work = Callable[[Model, Job], T]

# Enough for llama.cpp to finish a batch. A download that hangs for longer is left to its daemon thread.
_SECONDS_TO_STOP = 15

_engines: dict[Path, Engine] = {}
_lock = threading.Lock()


class Engine:
    """Runs work on a model in order of arrival, and loads the model for the first of it."""

    def __init__(self, source: ModelSource) -> None:
        self._source = source
        self._users = 0
        self._model: Model | None = None
        self._jobs: set[Job] = set()
        self._queue: SimpleQueue[tuple[_Work[Any], Job, Future[Any]] | None] = SimpleQueue()
        # An executor's threads would be joined at exit before anything could cancel their work.
        self._thread = threading.Thread(target=self._serve, name="kedi-local-model", daemon=True)
        self._thread.start()
        atexit.register(self._stop_at_exit)

    @staticmethod
    def acquire(source: ModelSource) -> Engine:
        with _lock:
            if source.gguf not in _engines:
                _engines[source.gguf] = Engine(source)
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
            if not self._thread.is_alive():
                atexit.unregister(self._stop_at_exit)
                return
            await asyncio.sleep(0.01)

    async def run(self, work: _Work[T], emit: Emit) -> T:
        job = Job(emit)
        outcome: Future[T] = Future()
        self._jobs.add(job)
        self._queue.put((work, job, outcome))
        try:
            return await asyncio.wrap_future(outcome)
        except Abandoned:
            raise SharedCallError("the embedded model was closed during the call") from None
        finally:
            job.cancelled.set()
            self._jobs.discard(job)

    def _serve(self) -> None:
        while entry := self._queue.get():
            work, job, outcome = entry
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(work(self._loaded(job), job))
                except Exception as error:
                    outcome.set_exception(error)
        if self._model:
            self._model.close()

    def _loaded(self, job: Job) -> Model:
        job.check()
        if self._model is None:
            # A computer that cannot run the model should not download it first.
            load_library()
            self._model = Model(fetch(self._source, job))
        return self._model

    def _stop(self) -> None:
        for job in tuple(self._jobs):
            job.cancelled.set()
        self._queue.put(None)

    def _stop_at_exit(self) -> None:
        self._stop()
        self._thread.join(_SECONDS_TO_STOP)
