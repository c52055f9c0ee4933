"""Remembers the calls of recent cells for `%kedi trace`, as text and within fixed bounds."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from kedi_kernel.display.thumbnails import LONGEST_SIDE
from kedi_lang.model.attachments import Attachment
from kedi_lang.model.errors import KediError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.question import Message, Question
from kedi_lang.model.secrets import redact
from kedi_lang.model.usage import Usage
from kedi_lang.reports.figures import joined
from kedi_lang.reports.text import brief, shortened

if TYPE_CHECKING:
    from kedi_lang.model.media import Media

CELLS_KEPT = 20
_CALLS_KEPT = 50
_LATER_FAILURES_KEPT = 10
_LONGEST_SECTION = 20_000
_LONGEST_HEADING = 60
_MOST_SECTIONS = 120
_CHARACTERS_PER_CALL = 60_000
_FURTHER_CALLS_KEPT, _FURTHER_CHARACTERS_KEPT = 5000, 10_000_000
_PICTURES_KEPT, _LARGEST_PICTURE_KEPT = 4, 30_000
_LONGEST_LABEL, _LONGEST_VALUE = 100, 60

Outcome: TypeAlias = Literal["running", "replayed", "failed", "cancelled"]
"""`running` is a call that the model answered."""


@dataclass(frozen=True, slots=True)
class TracedCall:
    place: str
    row: int | None
    label: str
    """What tells it from the other calls."""
    model: str
    reached_at: float
    sent_at: float
    finished_at: float
    requests: int
    usage: Usage
    outcome: Outcome
    sections: tuple[tuple[str, str], ...]
    """What was sent and what came back, each text after its heading."""
    pictures: tuple[tuple[str, Media], ...] = ()
    """Each after its ID."""


class Filter(NamedTuple):
    rows: Collection[int] = ()
    only_failed: bool = False
    text: str = ""

    def admits(self, row: int | None, outcome: Outcome) -> bool:
        return (not self.rows or row in self.rows) and (not self.only_failed or outcome == "failed")

    def finds(self, call: TracedCall) -> bool:
        return not self.text or any(self.text.casefold() in text.casefold() for _, text in call.sections)


@dataclass(slots=True)
class CellTrace:
    number: int
    calls: list[TracedCall] = field(default_factory=list)
    further: list[CallRecord] = field(default_factory=list)
    """For a filter to search. They are made into text only then, since that would slow a table's job."""
    total: int = 0
    _room: int = _FURTHER_CHARACTERS_KEPT

    def add(self, call: CallRecord) -> None:
        self.total += 1
        if len(self.calls) < _CALLS_KEPT + (_LATER_FAILURES_KEPT if call.error and not call.is_cancelled else 0):
            self.calls.append(_traced(call))
        elif len(self.further) < _FURTHER_CALLS_KEPT and self._room > 0:
            self.further.append(call)
            self._room -= sum(len(part) for part in (call.question.parts if call.question else ()) if type(part) is str)
            self._room -= sum(map(_bytes_held, _attachments(call)))

    def matching(self, wanted: Filter) -> list[TracedCall]:
        found = [call for call in self.calls if wanted.admits(call.row, call.outcome) and wanted.finds(call)]
        further = (_traced(call) for call in self.further if wanted.admits(call.row, _outcome(call)))
        return [*found, *islice(filter(wanted.finds, further), max(_CALLS_KEPT - len(found), 0))]


class Traces:
    def __init__(self) -> None:
        self.by_cell: dict[int, CellTrace] = {}
        """Oldest first."""

    def begin(self, number: int) -> CellTrace:
        for earlier in self.by_cell.values():
            earlier.further.clear()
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
        row=call.row,
        label=_label(call),
        model=call.model,
        reached_at=call.reached_at,
        sent_at=call.sent_at or finished_at,
        finished_at=finished_at,
        requests=call.requests,
        usage=call.usage,
        outcome=_outcome(call),
        sections=tuple(reversed(sections)),
        pictures=tuple(islice(_pictures(call), _PICTURES_KEPT)),
    )


def _attachments(call: CallRecord) -> list[Attachment]:
    holders: list[Question | Message] = [call.question, *call.exchange] if call.question else []
    return [one for holder in holders for one in holder.attachments]


def _bytes_held(attachment: Attachment) -> int:
    content = attachment.content
    return len(content) if isinstance(content, str) else 0 if content.is_deferred else content.size or 0


def _pictures(call: CallRecord) -> Iterator[tuple[str, Media]]:
    """A large one is scaled down now, so that it can be let go of. Most traces are never looked at."""
    for one in _attachments(call):
        picture: Any = one.content
        if one.kind == "image":
            with suppress(KediError, OSError):
                is_large = _bytes_held(one) > _LARGEST_PICTURE_KEPT
                yield one.id, picture.from_bytes(picture.thumbnail(LONGEST_SIDE)) if is_large else picture


def _outcome(call: CallRecord) -> Outcome:
    if call.error is not None:
        return "cancelled" if call.is_cancelled else "failed"
    return "replayed" if call.replayed else "running"


def _label(call: CallRecord) -> str:
    """The rows of a table and the turns of a loop share a template, so the values come first."""
    text = call.question.text if call.question else call.place.source_snippet
    values = [brief(value, _LONGEST_VALUE) or '""' for value in _substituted(call)]
    row = call.row is not None and f"row {call.row}"
    if row and values:
        return brief(joined(row, *values), _LONGEST_LABEL)
    is_hidden = len(text) > _LONGEST_VALUE
    return brief(joined(row, *(values if is_hidden else ()), brief(text, _LONGEST_LABEL)), _LONGEST_LABEL)


def _substituted(call: CallRecord) -> list[str]:
    question = call.question
    if question is None:
        return []
    pasted = [str(question.parts[at]) for at in question.substituted if at < len(question.parts)]
    return pasted + [str(one.content) for one in question.attachments]


def _sections(call: CallRecord) -> Iterator[tuple[str, str]]:
    if (request := call.question) is not None:
        if request.instructions:
            yield "Instructions", request.instructions
        if request.history:
            yield "History", "\n".join(f"{message.role}: {message.text}" for message in request.history)
        if values := _substituted(call):
            yield "Substituted", "\n".join(brief(value, _LONGEST_LABEL) for value in values)
        yield "Prompt", request.prompt
        if request.output is not None:
            yield "Schema", json.dumps(request.output.json_schema, ensure_ascii=False)
        if request.tools:
            yield "Tools", ", ".join(tool.name for tool in request.tools)
    for message in call.exchange:
        yield from _turn(message)
    if call.is_cancelled:
        yield "Cancelled", "It was stopped by an interrupt, or because something else failed."
    elif call.error is not None:
        yield "Error", call.error.message if isinstance(call.error, KediError) else repr(call.error)


def _turn(message: Message) -> Iterator[tuple[str, str]]:
    if message.answers is not None:
        yield f"Result of {message.answers.name}", message.text
    elif message.text or not message.tool_calls:
        yield "Reply" if message.role == "assistant" else "Correction", message.text
    for tool_call in message.tool_calls:
        yield f"Call of {tool_call.name}", tool_call.arguments
