"""Runs a `> task_group:`: waits for several tasks at once, and starts each one's body when it finishes.

With a cassette the arms take turns, in the order of their answers' lines, so that a replay does what the recording did.
"""

from __future__ import annotations

import asyncio
import contextvars
import math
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

_SECONDS_FOR_CANCELLED_BODIES, _SECONDS_BETWEEN_LOOKS = 1, 0.01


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
        self._takes_turns = run.configured().cassette_choice() is not None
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
        while (arm := self._next_arm()) is not None:
            if arm.child.collect():
                self._take_up(arm)
        # Looked at before the failures, so that a body which fails just now is not missed.
        is_processing = any(arm.is_processing for arm in self._arms)
        if self._failures:
            self._cancel_children()
        return is_processing or not all(arm.is_taken_up for arm in self._arms)

    def _next_arm(self) -> Arm | None:
        if (self._takes_turns and any(arm.is_processing for arm in self._arms)) or self._failures:
            return None
        waiting = [arm for arm in self._arms if not arm.is_taken_up]
        ended = [arm for arm in waiting if arm.child.outcome.done()]
        first = min(ended, key=_order_in_cassette if self._takes_turns else _order_of_ending, default=None)
        if first is None or not self._takes_turns:
            return first
        running = [arm.child for arm in waiting if arm not in ended]
        if _is_missed(first):
            return None if running else first
        if (record := first.child.record) and record.replayed and not all(child.is_sent for child in running):
            # One that is still being looked up may have ended sooner. Nothing rings if it goes to the model instead.
            pause = self._run.session.engine.loop.submit(asyncio.sleep(_SECONDS_BETWEEN_LOOKS))
            pause.add_done_callback(lambda _: self._ring())
            return None
        return first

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


def _order_of_ending(arm: Arm) -> float:
    return arm.child.ended_at


def _order_in_cassette(arm: Arm) -> tuple[bool, float, float]:
    offset = record.cassette_offset if (record := arm.child.record) else None
    return _is_missed(arm), math.inf if offset is None else offset, _order_of_ending(arm)


def _is_missed(arm: Arm) -> bool:
    """Such a failure comes last, since another arm may yet send the message that the cassette knows the task by."""
    outcome = arm.child.outcome
    return outcome.done() and isinstance(outcome.exception(), CassetteMissError)
