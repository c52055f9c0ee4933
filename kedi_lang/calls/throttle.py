"""How many calls are under way, and how fast they may be sent. One throttle serves a run or a `.map`."""

from __future__ import annotations

import asyncio
from collections import deque

from kedi_lang.calls.health import Health
from kedi_lang.calls.pacer import Pacer, Sending
from kedi_lang.model.question import Question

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


class Lane:
    """What has been learnt about one model, whose troubles must not hold up another."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self.sends = Slots(concurrency)
        """Held while a request is out. It shrinks when the provider is overloaded, unless pacing sees to that."""
        self.pacer = Pacer(concurrency)
        self.health = Health()

    def succeeded(self) -> None:
        self.sends.size = min(self._concurrency, self.sends.size + _RECOVERY_STEP)

    def overloaded(self, sending: Sending) -> None:
        self.pacer.refused(sending)
        self.sends.size = self._concurrency if self.pacer.is_pacing else max(1, self.sends.size - 1)


class _Rate:
    """The `rpm` and `tpm` that a job was given."""

    def __init__(self, rpm: float | None, tpm: float | None, concurrency: int) -> None:
        self._seconds_a_request = 60 / rpm if rpm else 0.0
        self._seconds_a_token = 60 / tpm if tpm else 0.0
        self._next_request_at = self._next_token_at = 0.0
        self._unforeseen_tokens = 0.0
        self._replies, self._most_averaged = 0, concurrency + 1

    @property
    def free_at(self) -> float:
        return max(self._next_request_at, self._next_token_at)

    def set_aside(self, prompt_tokens: int, now: float) -> float:
        expected = max(prompt_tokens + self._unforeseen_tokens, 1)
        self._next_request_at = now + self._seconds_a_request
        self._next_token_at = now + expected * self._seconds_a_token
        return expected

    def correct(self, set_aside: float, used: int) -> None:
        self._replies += 1
        if self._seconds_a_token and used:
            self._next_token_at += (used - set_aside) * self._seconds_a_token
            self._unforeseen_tokens += (used - set_aside) / min(self._replies, self._most_averaged)


class Throttle:
    """Made on any thread, and used on the background loop."""

    def __init__(
        self,
        concurrency: int,
        *,
        rpm: float | None = None,
        tpm: float | None = None,
        outer: Throttle | None = None,
        name: str = "",
    ) -> None:
        """A job within a row of `outer` keeps the limits of both. Such jobs of one `name` share their rate."""
        self.concurrency = concurrency
        self.calls: tuple[Slots, ...] = (Slots(concurrency), *(outer.calls if outer else ()))
        """Held through a generation's retries, so that waiting out a rate limit lets no further call rush in."""
        self._most_sends: int = outer._most_sends if outer else concurrency
        self._lanes: dict[object, Lane] = outer._lanes if outer else {}
        self._inner_rates: dict[object, _Rate] = outer._inner_rates if outer else {}
        self.rates: tuple[_Rate, ...] = outer.rates if outer else ()
        if rpm or tpm:
            rate = self._inner_rates.setdefault((name, rpm, tpm), _Rate(rpm, tpm, concurrency))
            self.rates = self.rates if rate in self.rates else (*self.rates, rate)

    def lane_of(self, question: Question) -> Lane:
        """The calls of one lane would meet the same shared failure."""
        key = question.backend.name, question.model_name
        return self._lanes.get(key) or self._lanes.setdefault(key, Lane(self._most_sends))

    async def pace(self, prompt_tokens: int) -> list[float]:
        """Wait until a request of about this size may go, and give the tokens that each rate set aside for it."""
        clock = asyncio.get_running_loop().time
        while (delay := max(rate.free_at for rate in self.rates) - clock()) > 0:
            await asyncio.sleep(delay)
        return [rate.set_aside(prompt_tokens, clock()) for rate in self.rates]

    def correct(self, set_aside: list[float], used: int) -> None:
        for rate, tokens in zip(self.rates, set_aside, strict=True):
            rate.correct(tokens, used)

    def fail_waiting(self, lane: Lane, error: Exception) -> None:
        """End the calls of `lane` that have not been sent, because they would meet the same `error`."""
        for slots in (*self.calls, lane.sends):
            slots.fail(lane, error)
