"""What passes between a parent and its children, beside tasks and results."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal

from kedi_lang.calls.mailbox import Refusal, lack_of_room


@dataclass(frozen=True, slots=True)
class SubagentReceipt:
    """What became of a message. A rejected one has a `reason` and no `message_id`."""

    message_id: str | None
    target_id: str
    revision: int
    """How often the target has been interrupted."""
    status: Literal["queued", "interrupt_requested", "rejected"]
    reason: Refusal | None = None


@dataclass(frozen=True, slots=True)
class SubagentMessage:
    """What a child told its parent. `sender_id` is the child's `run_id`."""

    sender_id: str
    message: str


class Inbox:
    """The messages that a parent has not read yet."""

    def __init__(self) -> None:
        self._unread: list[SubagentMessage] = []
        self._count, self._lock = 0, threading.Lock()
        self.arrival: Future[None] = Future()
        """Done while there is one."""

    def put(self, sender_id: str, text: str) -> SubagentReceipt:
        with self._lock:
            if refusal := lack_of_room(text, [one.message for one in self._unread]):
                return SubagentReceipt(None, "parent", 0, "rejected", refusal)
            self._unread.append(SubagentMessage(sender_id, text))
            self._count += 1
            if not self.arrival.done():
                self.arrival.set_result(None)
            return SubagentReceipt(f"parent.{self._count}", "parent", 0, "queued")

    def take(self) -> list[SubagentMessage]:
        with self._lock:
            unread, self._unread = self._unread, []
            self.arrival = Future() if unread else self.arrival
        return unread
