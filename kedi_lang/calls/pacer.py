"""Finds the rate at which a provider takes requests, from those that it refuses for being too many.

Whenever a limiter refuses, it has nothing left. So what it let through between two refusals, over the time between
them, is its rate. Sending starts again a little below that and speeds up until the next refusal. If refusals go on
below the rate that was found, speed is not their cause, and pacing ends.
"""

from __future__ import annotations

import asyncio
import math
from collections import deque
from typing import NamedTuple

_FEWEST_ACCEPTED, _SHORTEST_SPAN = 10, 0.2
# A slow limiter would refuse hundreds before it had let ten through.
_FEWEST_ACCEPTED_AMONG_MANY, _MANY_REFUSED = 3, 16
_SHARE_WORTH_PACING, _REFUSALS_WORTH_PACING = 0.15, 14
_SHARE_OF_A_WAVE, _REFUSALS_OF_A_WAVE = 0.75, 9
_MARGIN = 0.92
# The pace is multiplied by exp((steps / _STEPS_TO_SPEED_UP) ** 2). A step is an accepted request, but takes a least
# time, so that a fast sender hears of a refusal before it has run away.
_STEPS_TO_SPEED_UP, _STEPS_TO_FORGET, _STEPS_A_SECOND = 60, 180, 50
# After a slow stretch or a stall, the limiter may have had room that nobody used, and the measure would be too low.
_STEPS_OF_A_SLOW_STRETCH, _SECONDS_OF_A_STALL = 40, 0.5
_MOST_DOUBTS, _FIRST_REST = 5, 64
_SLOWEST_GUESS, _MOST_REMEMBERED = 32, 64
# Timers fire late, and without this allowance a fast pace would never be reached.
_CATCH_UP_SECONDS = 0.005


class Sending(NamedTuple):
    number: int
    at: float


class _Count(NamedTuple):
    sent: int
    refused: int
    at: float


class Pacer:
    def __init__(self, concurrency: int) -> None:
        self._guess = max(concurrency, _SLOWEST_GUESS)
        self._queue = asyncio.Lock()
        self._sent = self._refused = 0
        self._pace: float | None = None
        """Requests a second when it was set, or `None` for as many as there are."""
        self._paced_since = self._latest_refusal = _Count(0, 0, 0.0)
        self._latest_numbers: deque[int] = deque(maxlen=_MOST_REMEMBERED)
        self._next_at = 0.0
        self._found = 0.0
        self._measured_from: _Count | None = None
        self._heeds_from = 0
        """Earlier requests say nothing of the present pace."""
        self._doubts = 0
        self._rest = _FIRST_REST

    @property
    def is_pacing(self) -> bool:
        return self._pace is not None

    async def turn(self) -> Sending:
        clock = asyncio.get_running_loop().time
        if self._pace is not None:
            async with self._queue:
                if self._pace is not None and (delay := self._next_at - clock()) > 0:
                    await asyncio.sleep(delay)
                if self._steps(now := clock()) > _STEPS_TO_FORGET:
                    self._stop_pacing()
                self._next_at = max(self._next_at, now - _CATCH_UP_SECONDS) + 1 / self._rate(now)
        self._sent += 1
        return Sending(self._sent, clock())

    def refused(self, sending: Sending) -> None:
        self._refused += 1
        if sending.number < self._heeds_from:
            return
        now, previous = asyncio.get_running_loop().time(), self._latest_refusal
        refusal = self._latest_refusal = _Count(sending.number, self._refused, sending.at)
        self._latest_numbers.append(sending.number)
        self._doubts = self._doubts + 1 if self._rate(now) <= self._found else 0
        has_stalled = not self._found and refusal.at - previous.at > _SECONDS_OF_A_STALL
        if self._doubts >= _MOST_DOUBTS:
            self._heeds_from, self._rest = self._sent + self._rest, self._rest * 4
            self._stop_pacing()
        elif self._measured_from is None:
            self._measured_from = refusal
        elif self._pace is None and self._is_a_wave():
            # Until there is a measure, the calls that were refused together must not come back together.
            self._measured_from, self._heeds_from = None, self._sent + 1
            self._set_pace(self._guess, now)
        elif self._pace is not None and (has_stalled or self._steps(now) > _STEPS_OF_A_SLOW_STRETCH):
            self._measured_from = refusal
            self._set_pace(self._rate(now), now)
        else:
            self._measure(self._measured_from, refusal, now)

    def _is_a_wave(self) -> bool:
        """Whether nearly all of the latest requests were refused. Refusals do not come in the order of sending."""
        newest_first = enumerate(sorted(self._latest_numbers, reverse=True), 1)
        return any(
            count >= max(_REFUSALS_OF_A_WAVE, _SHARE_OF_A_WAVE * (self._sent - number + 1))
            for count, number in newest_first
        )

    def _measure(self, first: _Count, last: _Count, now: float) -> None:
        sent, refused, seconds = last.sent - first.sent, last.refused - first.refused, last.at - first.at
        fewest = _FEWEST_ACCEPTED_AMONG_MANY if refused >= _MANY_REFUSED else _FEWEST_ACCEPTED
        if sent - refused < fewest or seconds < _SHORTEST_SPAN:
            return
        if self._pace is None and refused < sent * _SHARE_WORTH_PACING:
            self._measured_from = last
        elif self._pace is not None or refused >= _REFUSALS_WORTH_PACING:
            self._found, self._measured_from, self._heeds_from = (sent - refused) / seconds, last, self._sent + 1
            self._set_pace(self._found * _MARGIN, now)

    def _steps(self, now: float) -> float:
        sent, refused, since = self._paced_since
        return max(min(self._sent - sent - (self._refused - refused), (now - since) * _STEPS_A_SECOND), 0)

    def _rate(self, now: float) -> float:
        if self._pace is None:
            return math.inf
        return self._pace * math.exp((min(self._steps(now), _STEPS_TO_FORGET) / _STEPS_TO_SPEED_UP) ** 2)

    def _set_pace(self, rate: float, now: float) -> None:
        self._pace, self._paced_since = rate, _Count(self._sent, self._refused, now)

    def _stop_pacing(self) -> None:
        self._pace, self._measured_from, self._found, self._doubts = None, None, 0.0, 0
