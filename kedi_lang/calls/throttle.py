"""How many calls are under way, and how fast they may be sent. One throttle serves a run or a `.map`."""

from __future__ import annotations

import asyncio
import time
from collections import deque

# Recovering more slowly than backing off, a provider that refuses up to a third of requests still gets full load.
_RECOVERY_STEP = 0.5


class Slots:
    """A first-come, first-served semaphore whose size may change."""

    def __init__(self, size: float) -> None:
        self.size = size
        self._taken = 0
        self._waiting: deque[tuple[asyncio.Future[None], object]] = deque()

    async def take(self, group: object) -> None:
        if not self._waiting and self._taken + 1 <= self.size:
            self._taken += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((turn, group))
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.exception() is None:
                self.give_back()
            raise

    def give_back(self) -> None:
        self._taken -= 1
        while self._waiting and self._taken + 1 <= self.size:
            turn, _ = self._waiting.popleft()
            if not turn.done():
                self._taken += 1
                turn.set_result(None)

    def fail(self, group: object, error: Exception) -> None:
        for turn, waiting_group in self._waiting:
            if waiting_group == group and not turn.done():
                turn.set_exception(error)


class Throttle:
    """Made on any thread, and used on the background loop."""

    def __init__(self, concurrency: int, *, rpm: float | None = None, tpm: float | None = None) -> None:
        self.concurrency = concurrency
        self.calls = Slots(concurrency)
        """Held through a generation's retries, so that waiting out a rate limit lets no further call rush in."""
        self.sends = Slots(concurrency)
        """Held while a request is out. It shrinks when the provider is overloaded."""
        self.successes = 0
        self.is_paced = bool(rpm or tpm)
        self._seconds_a_request = 60 / rpm if rpm else 0.0
        self._seconds_a_token = 60 / tpm if tpm else 0.0
        self._next_request_at = self._next_token_at = 0.0
        self._unforeseen_tokens = 0.0

    async def pace(self, prompt_tokens: int) -> float:
        """Wait until a request of about this size may go, and give the tokens that were set aside for it."""
        while (delay := max(self._next_request_at, self._next_token_at) - time.monotonic()) > 0:
            await asyncio.sleep(delay)
        now, expected = time.monotonic(), max(prompt_tokens + self._unforeseen_tokens, 1)
        self._next_request_at = now + self._seconds_a_request
        self._next_token_at = now + expected * self._seconds_a_token
        return expected

    def succeeded(self, set_aside: float, used: int) -> None:
        self.successes += 1
        self.sends.size = min(self.concurrency, self.sends.size + _RECOVERY_STEP)
        if self._seconds_a_token and used:
            self._next_token_at += (used - set_aside) * self._seconds_a_token
            self._unforeseen_tokens += (used - set_aside) / min(self.successes, self.concurrency + 1)

    def overloaded(self) -> None:
        self.sends.size = max(1, self.sends.size - 1)

    def fail_waiting(self, group: object, error: Exception) -> None:
        """End the calls of `group` that have not been sent, because they would meet the same `error`."""
        self.calls.fail(group, error)
        self.sends.fail(group, error)
