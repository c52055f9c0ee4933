"""What the latest requests to one model say of whether it is up."""

from __future__ import annotations

import asyncio

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.question import Question

_SUSPICIOUS_REQUESTS, _SUSPICIOUS_CALLS = 12, 3
# A job that fails from its first row is judged by its trial of twenty rows first.
_SUSPICIOUS_FIRST_CALLS = 21


class Health:
    def __init__(self) -> None:
        self.successes = 0
        self.known_good: Question | None = None
        """The shortest request that was answered, of those that can be sent again with no effect."""
        self.inquiry: asyncio.Future[SharedCallError | None] | None = None
        """Set while a call finds out whether the model is down. It gives the error that the job stops with, if any."""
        self.is_down = False
        self.outages = 0
        self._failed_requests = 0
        self._failing_calls: set[object] = set()
        self._suspicious_calls = _SUSPICIOUS_FIRST_CALLS

    @property
    def is_suspect(self) -> bool:
        return self._failed_requests >= _SUSPICIOUS_REQUESTS and len(self._failing_calls) >= self._suspicious_calls

    def succeeded(self, question: Question) -> None:
        self.successes += 1
        self._start_counting(_SUSPICIOUS_CALLS)
        is_shorter = self.known_good is None or len(question.text) < len(self.known_good.text)
        is_plain = not (question.tools or question.mcp_servers or question.history or question.follow_up)
        if is_shorter and is_plain and not question.attachments:
            self.known_good = question

    def failed(self, call: object) -> None:
        self._failed_requests += 1
        if len(self._failing_calls) < self._suspicious_calls:
            self._failing_calls.add(call)

    def cleared(self) -> None:
        """The model is up, and the rows are at fault. Finding that out is paid for, so it is done ever more rarely."""
        self._start_counting(self._suspicious_calls * 2)

    async def await_inquiry(self) -> None:
        if self.inquiry is not None and (error := await asyncio.shield(self.inquiry)) is not None:
            raise error

    def _start_counting(self, suspicious_calls: int) -> None:
        self._failed_requests, self._suspicious_calls = 0, suspicious_calls
        self._failing_calls.clear()
