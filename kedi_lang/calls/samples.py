"""Gives each call its seat: its row, and its number among the equal calls of that row or cell."""

from __future__ import annotations

import asyncio
import threading
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import TypeAlias

from kedi_lang.calls.allotment import Allotment
from kedi_lang.model.question import Hole

Sketch: TypeAlias = Sequence[str | Hole | None]
"""A prompt's parts, with `None` for each substitution that still waits for another call."""


class Samples:
    """Numbers the identical calls of one cell, run or row in source order, so that thirty samples stay thirty."""

    def __init__(
        self, row: str = "", allotment: Allotment | None = None, is_afresh: bool = False, position: int | None = None
    ) -> None:
        self.row, self.allotment = row, allotment or Allotment()
        self.position = position
        """The row's, in its table."""
        self.is_afresh = is_afresh
        """Stored answers are to be replaced, not used."""
        self._counts: dict[str, int] = {}
        self._unnumbered: dict[Ticket, None] = {}
        self._for_tools: Samples | None = None
        self._lock = threading.Lock()

    @cached_property
    def repeats(self) -> Counter[Hashable]:
        """How often this row has finished each job of its own."""
        return Counter()

    def for_tools(self) -> Samples:
        """Calls made by tools count apart: a replay runs no tool, and must still give the others the same numbers."""
        with self._lock:
            self._for_tools = self._for_tools or Samples(f"{self.row}/tools", self.allotment, self.is_afresh)
            return self._for_tools

    def counts(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)

    def count_on_from(self, counts: Mapping[str, int]) -> None:
        with self._lock:
            self._counts |= {asked: max(count, self._counts.get(asked, 0)) for asked, count in counts.items()}

    def reserve(self, sketch: Sketch) -> Ticket:
        """Called as the statement is reached."""
        ticket = Ticket(self, sketch)
        with self._lock:
            self._unnumbered[ticket] = None
        return ticket

    async def number(self, ticket: Ticket, text: str, asked: str) -> int:
        """Waits only for the earlier calls whose prompts are still open and could turn out to be `text`."""
        while True:
            with self._lock:
                if (rival := self._rival(ticket, text)) is None:
                    sample = self._counts.get(asked, 0)
                    self._counts[asked] = sample + 1
                    if not ticket.followers:
                        self._unnumbered.pop(ticket, None)
                        return sample
                    break
                rival.followers.append(turn := Future[None]())
            await asyncio.wrap_future(turn)
        self.withdraw(ticket)
        return sample

    def withdraw(self, ticket: Ticket) -> None:
        if ticket not in self._unnumbered:
            return
        with self._lock:
            self._unnumbered.pop(ticket, None)
            followers, ticket.followers = ticket.followers, []
        for turn in followers:
            if turn.set_running_or_notify_cancel():
                turn.set_result(None)

    def _rival(self, ticket: Ticket, text: str) -> Ticket | None:
        latest = None
        for other in self._unnumbered:
            if other is ticket:
                break
            # Threads have no source order between them, and a tool's call must not wait for what waits for the tool.
            if other.thread == ticket.thread and other.could_ask(text):
                latest = other
        return latest


class Ticket:
    """A call's place in the line for sample numbers."""

    def __init__(self, samples: Samples, sketch: Sketch) -> None:
        self.thread = threading.get_ident()
        self.followers: list[Future[None]] = []
        self.samples, self._sketch = samples, sketch

    def could_ask(self, text: str) -> bool:
        """Whether the prompt may turn out to be `text` once its substitutions have arrived."""
        start, end = self._known_ends
        return text.startswith(start) and text.endswith(end)

    @cached_property
    def _known_ends(self) -> tuple[str, str]:
        texts = [f"[{part.name}]" if isinstance(part, Hole) else part for part in self._sketch]
        gaps = [index for index, text in enumerate(texts) if text is None]
        start, end = (texts[: gaps[0]], texts[gaps[-1] :]) if gaps else (texts, [])
        return "".join(filter(None, start)), "".join(filter(None, end))

    def release(self) -> None:
        """Called when the call is over, however it ended."""
        self.samples.withdraw(self)
