"""What a server takes on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


def _limit(default: int, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, slots=True)
class Limits:
    max_concurrency: int = _limit(4, "tasks that run at once")
    max_pending_tasks: int = _limit(64, "tasks that run or wait; more are rejected")
    max_sessions: int = _limit(256, "conversations kept; the longest idle makes room")
    max_tasks_per_principal: int = _limit(1000, "tasks kept for one caller; the oldest finished makes room")
    max_request_bytes: int = _limit(2**20, "the size of a request's body")
    max_input_chars: int = _limit(100_000, "the length of a task's text")
    max_response_bytes: int = _limit(2**20, "the size of an answer")
