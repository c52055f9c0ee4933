"""Where the messages to a subagent wait for its next request."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from kedi_lang.model.question import Message

MOST_MESSAGES, MOST_BYTES, MOST_BYTES_A_MESSAGE = 32, 128 * 1024, 32 * 1024

Refusal: TypeAlias = Literal["task_finished", "not_authorized", "unsupported", "busy", "queue_full", "input_too_large"]


def lack_of_room(text: str, waiting: Sequence[str]) -> Refusal | None:
    size, *others = (len(one.encode(errors="replace")) for one in (text, *waiting))
    if size > MOST_BYTES_A_MESSAGE:
        return "input_too_large"
    return "queue_full" if len(others) >= MOST_MESSAGES or size + sum(others) > MOST_BYTES else None


class Mailbox:
    """What a child has been sent and how far it has come, over all its attempts."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.unread: list[str] = []
        self.read: tuple[str, ...] = ()
        self.turns: tuple[Message, ...] = ()
        """Everything after the prompt."""
        self.rulings: list[dict[str, Any]] = []
        """What hooks decided on the tool calls among them."""
        self.attempt = 0
        """The one that may go on."""
        self.is_closed = self.is_resuming = self.is_in_use = self.was_answered = False
        self.running_tools: list[str] = []
        self.tool_use: asyncio.Task[Message] | None = None
        """The latest. It outlasts an interrupt, and gives what the model would have been told."""

    def has_more(self, attempt: int) -> bool:
        """Whether a message is unread. If none is, the child has finished, and gets no more."""
        with self.lock:
            if attempt != self.attempt:
                raise asyncio.CancelledError
            self.is_closed, self.is_resuming = not self.unread, False
            return not self.is_closed

    def read_next(self, attempt: int, wording: str) -> None:
        """Move the oldest unread message into the conversation, as `wording`."""
        with self.lock:
            if attempt != self.attempt:
                raise asyncio.CancelledError
            del self.unread[0]
        self.read, self.turns = (*self.read, wording), (*self.turns, Message("user", wording))


class Attempt(NamedTuple):
    mailbox: Mailbox
    number: int
