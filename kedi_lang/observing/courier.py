"""Brings events to a callback on a thread of its own, so that no call waits for it."""

from __future__ import annotations

import itertools
import logging
import threading
from collections import deque
from collections.abc import Callable

from kedi_lang.model.secrets import redact
from kedi_lang.observing.agent_events import AgentEvent, AgentMessageEvent

MOST_WAITING_COMMENTS, MOST_FAILURES = 1000, 3
SECONDS_FOR_ONE_EVENT = 5.0

_log = logging.getLogger("kedi")


class Courier:
    def __init__(self, callback: Callable[[AgentEvent], object]) -> None:
        self._callback = callback
        # Apart, so that the oldest comment is dropped without a search. The numbers give the order of both.
        self._comments: deque[tuple[int, AgentEvent]] = deque(maxlen=MOST_WAITING_COMMENTS)
        self._others: deque[tuple[int, AgentEvent]] = deque()
        self._numbers, self._delivered = itertools.count(), 0
        self._is_open, self._has_dropped = True, False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._deliver, name="kedi-events", daemon=True)
        self._thread.start()

    def post(self, event: AgentEvent) -> None:
        is_comment = isinstance(event, AgentMessageEvent) and event.phase == "commentary"
        with self._changed:
            if not self._is_open:
                return
            drops_first = is_comment and len(self._comments) == self._comments.maxlen and not self._has_dropped
            self._has_dropped |= drops_first
            (self._comments if is_comment else self._others).append((next(self._numbers), event))
            self._changed.notify()
        if drops_first:
            _log.warning("The callback of observe_agent_events is behind, so the oldest commentary is dropped.")

    def close(self) -> None:
        """Waits for what has been posted to be delivered, for as long as the callback keeps returning."""
        with self._changed:
            self._is_open = False
            self._changed.notify()
        try:
            while self._thread.is_alive():
                delivered = self._delivered
                self._thread.join(SECONDS_FOR_ONE_EVENT)
                if self._thread.is_alive() and self._delivered == delivered:
                    _log.warning("The callback of observe_agent_events does not return, and gets no more events.")
                    return
        finally:
            self._detach()

    def _detach(self) -> None:
        with self._changed:
            self._is_open = False
            self._comments.clear()
            self._others.clear()

    def _next(self) -> AgentEvent | None:
        with self._changed:
            self._changed.wait_for(lambda: self._comments or self._others or not self._is_open)
            waiting = [line for line in (self._comments, self._others) if line]
            return min(waiting, key=lambda line: line[0][0]).popleft()[1] if waiting else None

    def _deliver(self) -> None:
        failures = 0
        while (event := self._next()) is not None:
            try:
                self._callback(event)
                failures = 0
            except BaseException as error:
                failures += 1
                fate = " It gets no more events." * (failures == MOST_FAILURES)
                _log.warning("The callback of observe_agent_events raised %s.%s", redact(repr(error)), fate)
                if failures == MOST_FAILURES:
                    self._detach()
            self._delivered += 1
