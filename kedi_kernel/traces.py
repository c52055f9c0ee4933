"""Remembers the calls of recent cells for `%kedi trace`, as text and within fixed bounds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from kedi_lang.model.errors import KediError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.question import Message
from kedi_lang.model.secrets import redact
from kedi_lang.model.usage import Usage
from kedi_lang.reports.text import shortened

CELLS_KEPT = 20
_CALLS_KEPT = 50
_LATER_FAILURES_KEPT = 10
_LONGEST_SECTION = 20_000
_LONGEST_HEADING = 60
_MOST_SECTIONS = 120
_CHARACTERS_PER_CALL = 60_000


@dataclass(frozen=True, slots=True)
class TracedCall:
    place: str
    line: str
    model: str
    reached_at: float
    sent_at: float
    finished_at: float
    requests: int
    usage: Usage
    is_replayed: bool
    has_failed: bool
    sections: tuple[tuple[str, str], ...]
    """What was sent and what came back, each text after its heading."""


@dataclass(slots=True)
class CellTrace:
    number: int
    calls: list[TracedCall] = field(default_factory=list)
    total: int = 0

    def add(self, call: CallRecord) -> None:
        self.total += 1
        if len(self.calls) < _CALLS_KEPT + (_LATER_FAILURES_KEPT if call.error else 0):
            self.calls.append(_traced(call))


class Traces:
    def __init__(self) -> None:
        self.by_cell: dict[int, CellTrace] = {}
        """Oldest first."""

    def begin(self, number: int) -> CellTrace:
        self.by_cell.pop(number, None)
        trace = self.by_cell[number] = CellTrace(number)
        if len(self.by_cell) > CELLS_KEPT:
            del self.by_cell[next(iter(self.by_cell))]
        return trace


def _traced(call: CallRecord) -> TracedCall:
    everything = list(_sections(call))
    sections: list[tuple[str, str]] = []
    room = _CHARACTERS_PER_CALL
    # From the end, so that a long history or tool loop never pushes out the reply.
    for heading, text in reversed(everything):
        if room <= 0 or len(sections) == _MOST_SECTIONS:
            sections.append(("Earlier", f"{len(everything) - len(sections)} more parts were not kept."))
            break
        sections.append((redact(heading)[:_LONGEST_HEADING], kept := shortened(redact(text), _LONGEST_SECTION)))
        room -= len(heading) + len(kept)
    finished_at = call.finished_at or call.reached_at
    return TracedCall(
        place=f"{call.place.title.removeprefix('Cell ')}, line {call.place.span.line}",
        line=redact(call.question.text if call.question else call.place.source_snippet).strip()[:200],
        model=call.model,
        reached_at=call.reached_at,
        sent_at=call.sent_at or finished_at,
        finished_at=finished_at,
        requests=call.requests,
        usage=call.usage,
        is_replayed=call.replayed,
        has_failed=call.error is not None,
        sections=tuple(reversed(sections)),
    )


def _sections(call: CallRecord) -> Iterator[tuple[str, str]]:
    if (request := call.question) is not None:
        if request.instructions:
            yield "Instructions", request.instructions
        if request.history:
            yield "History", "\n".join(f"{message.role}: {message.text}" for message in request.history)
        yield "Prompt", request.prompt
        if request.output is not None:
            yield "Schema", json.dumps(request.output.json_schema, ensure_ascii=False)
        if request.tools:
            yield "Tools", ", ".join(tool.name for tool in request.tools)
    for message in call.exchange:
        yield from _turn(message)
    if isinstance(call.error, Exception):
        yield "Error", call.error.message if isinstance(call.error, KediError) else repr(call.error)
    elif call.error is not None:
        yield "Error", "The call was cancelled."


def _turn(message: Message) -> Iterator[tuple[str, str]]:
    if message.answers is not None:
        yield f"Result of {message.answers.name}", message.text
    elif message.text or not message.tool_calls:
        yield "Reply" if message.role == "assistant" else "Correction", message.text
    for tool_call in message.tool_calls:
        yield f"Call of {tool_call.name}", tool_call.arguments
