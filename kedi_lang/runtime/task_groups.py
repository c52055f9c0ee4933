"""Runs a `> task_group:`: waits for several tasks at once, and starts each one's body when it finishes."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from kedi_lang.model.events import ArmState, GroupChanged
from kedi_lang.model.parked import Parked
from kedi_lang.runtime.children import ChildRun
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.store.errors import CassetteMissError

_SECONDS_FOR_CANCELLED_BODIES = 1


@dataclass(slots=True, eq=False)
class Arm:
    name: str
    child: ChildRun
    body: Callable[[Run], object] | None
    is_taken_up: bool = False
    has_failed: bool = False
    thread: threading.Thread | None = None
    run: Run | None = None
    is_processing: bool = False

    def state(self) -> ArmState:
        status = "processing" if self.is_processing else "failed" if self.has_failed else self.child.status
        return ArmState(self.name, self.child.subagent, status.replace("pending", "running"), self.child.revision)


class RunningGroup:
    def __init__(self, arms: Sequence[Arm], run: Run) -> None:
        self._arms, self._run, self._cell = arms, run, run.cell
        self._failures: list[BaseException] = []
        self._parked: list[Parked] = []
        """These stop no other arm, whose calls then share the batch."""
        self._news: Future[None] = Future()
        self._lock = threading.Lock()

    def finish(self) -> None:
        """Returns or raises only when no body is running."""
        for arm in self._arms:
            arm.child.watchers.append(self._ring)
        try:
            while self._advance():
                self._cell.emit(GroupChanged(self, tuple(arm.state() for arm in self._arms)))
                self._cell.wait(self._news)
            for thread in self._threads():
                thread.join()
        except BaseException:
            self._abandon()
            raise
        finally:
            for arm in self._arms:
                arm.child.watchers.remove(self._ring)
            self._cell.emit(GroupChanged(self, ()))
        for failure in (*self._failures, *self._parked):
            raise failure

    def _ring(self) -> None:
        with self._lock:
            if not self._news.done():
                self._news.set_result(None)

    def _advance(self) -> bool:
        """Whether there is more to wait for."""
        with self._lock:
            self._news = Future()
        is_processing = any(arm.is_processing for arm in self._arms)
        waiting = [arm for arm in self._arms if not arm.is_taken_up]
        if not is_processing and all(map(_is_stalled, waiting)):
            ended = waiting
        else:
            ended = [arm for arm in waiting if arm.child.outcome.done() and not _is_stalled(arm)]
        for arm in sorted(ended, key=lambda arm: arm.child.ended_at):
            if not self._failures and arm.child.collect():
                self._take_up(arm)
        # Looked at before the failures, so that a body which fails just now is not missed.
        is_processing = any(arm.is_processing for arm in self._arms)
        if self._failures:
            self._cancel_children()
        return is_processing or not all(arm.is_taken_up for arm in self._arms)

    def _take_up(self, arm: Arm) -> None:
        arm.is_taken_up = True
        try:
            arm.child.answer()
        except (Exception, RunCancelled, Parked) as failure:
            self._note(failure)
            return
        if arm.body is not None:
            arm.run, arm.is_processing = Run(self._run.session, self._run), True
            arm.run.team = self._run.team
            arguments = (self._process, arm, arm.run, arm.body)
            thread = threading.Thread(
                target=contextvars.copy_context().run, args=arguments, name="kedi-arm", daemon=True
            )
            thread.start()
            arm.thread = thread

    def _process(self, arm: Arm, run: Run, body: Callable[[Run], object]) -> None:
        try:
            run.perform(body, run)
        except BaseException as failure:
            arm.has_failed = not isinstance(failure, Parked)
            self._note(failure)
        arm.is_processing = False
        self._ring()

    def _note(self, failure: BaseException) -> None:
        if isinstance(failure, Parked):
            self._parked.append(failure)
        else:
            self._failures.append(failure)

    def _cancel_children(self) -> None:
        for arm in self._arms:
            arm.is_taken_up = arm.child.was_waited_for = True
            arm.child.cancel(RunCancelled())

    def _abandon(self) -> None:
        """For an interrupt. A body ends at its next call, wait or loop iteration, but its Python cannot be stopped."""
        for arm in self._arms:
            if arm.run is not None:
                arm.run.tasks.cancel()
        self._cancel_children()
        deadline = time.monotonic() + _SECONDS_FOR_CANCELLED_BODIES
        for thread in self._threads():
            thread.join(deadline - time.monotonic())

    def _threads(self) -> list[threading.Thread]:
        return [arm.thread for arm in self._arms if arm.thread is not None]


def _is_stalled(arm: Arm) -> bool:
    """Its failure waits for the other arms, since one may yet send the message that the cassette knows it by."""
    outcome = arm.child.outcome
    return outcome.done() and isinstance(outcome.exception(), CassetteMissError)
