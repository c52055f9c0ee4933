"""The earlier turns that calls carry under `> history: enabled`."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from typing import Any

from kedi_lang.model.question import Message, Question


class ConversationState:
    """One conversation, split into lanes so that no model is shown turns made with another set-up."""

    artifacts: Any = None
    """The tool results that its calls have stored."""

    def __init__(self) -> None:
        self._lanes: list[tuple[tuple[object, ...], list[Message]]] = []
        self._latest: Future[Any] | None = None
        self._lock = threading.Lock()
        self.closed = False

    def queue(self, call: Future[Any]) -> Future[Any] | None:
        """Put `call` last in line and give the call that it must wait for."""
        with self._lock:
            previous, self._latest = self._latest, call
        return previous

    def lane(self, question: Question) -> list[Message]:
        """The turns so far of calls set up like `question`. A call that succeeds appends its own."""
        tools = [(tool.name, tool.json_schema) for tool in question.tools]
        tools += [(mode.name, {}) for mode in question.tool_modes if question.tools or question.mcp_servers]
        setup = (question.backend, question.model, question.effort, question.settings, question.mcp_servers, tools)
        with self._lock:
            for known, turns in self._lanes:
                if known == setup:
                    return turns
            self._lanes.append((setup, []))
            return self._lanes[-1][1]

    def finished_lanes(self) -> list[Any]:
        """For a saved session, whose loading hands them to `go_on_from`."""
        with self._lock:
            return [lane for lane in self._lanes if lane[1]]

    def go_on_from(self, lanes: list[Any]) -> None:
        with self._lock:
            self._lanes = lanes

    def go_on_in_child(self) -> None:
        """After a fork. A call that was under way ends in the parent alone."""
        self._latest, self._lock = None, threading.Lock()

    def free_artifacts(self) -> None:
        if self.artifacts is not None:
            self.artifacts.clear()

    def close(self) -> None:
        self.free_artifacts()
        with self._lock:
            self._lanes, self._latest, self.closed = [], None, True
