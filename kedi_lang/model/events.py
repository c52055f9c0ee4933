"""What the runtime reports while it works. Front ends draw these; nothing else does."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from kedi_lang.model.question import Answer, Message, Provenance, Question
from kedi_lang.model.trace import KediTraceFrame
from kedi_lang.model.usage import NO_USAGE, Usage
from kedi_lang.reports.parts import Line, Part, Table, Tone


@dataclass(slots=True)
class Share:
    """One model's part of a call."""

    requests: int = 0
    usage: Usage = NO_USAGE


@dataclass(slots=True, eq=False)
class CallRecord:
    """One call from its statement to its end. The handlers fill it in; times are `time.monotonic()`."""

    place: KediTraceFrame
    reached_at: float
    question: Question | None = None
    """Unset while the prompt waits for another call's capture."""
    model: str = ""
    """The one that is being asked, or that answered."""
    sent_at: float | None = None
    finished_at: float | None = None
    requests: int = 0
    """Generations sent, with retries, repairs and tool turns."""
    usage: Usage = NO_USAGE
    """What this process paid for it."""
    exchange: tuple[Message, ...] = ()
    """Everything after the prompt: tool turns, rejected replies, corrections and the last reply."""
    answer: Answer | None = None
    error: BaseException | None = None
    provenance: Provenance = "model"
    """Of the answer, or of a failure that a cassette holds."""
    cassette_offset: int | None = None
    """Where a subagent's answer or failure stands in the cassette, whose lines are in the order that calls ended."""
    shares: dict[str, Share] | None = None
    """`requests` and `usage` by model, for a call that has turned to a backup."""
    row: int | None = None
    """The position of the job's row that made the call."""
    held_by: Literal["rate limit", "failure"] | None = None
    """What keeps its next request from being sent just now."""
    is_cancelled: bool = False
    """It was stopped from outside, by an interrupt or by another call's failure, which is then its `error`."""
    is_sequel: bool = False
    """A message has taken a subagent on from an answer. Had it come sooner, the two would have been one call."""
    profile: str | None = None
    is_subagent: bool = False
    """Both are set only while somebody watches."""
    given_id: str = ""

    @property
    def run_id(self) -> str:
        """What events, spans, hooks and history processors know the call by."""
        self.given_id = self.given_id or os.urandom(16).hex()
        return self.given_id

    @property
    def replayed(self) -> bool:
        return self.provenance != "model"

    def switch_to(self, model: str) -> None:
        if model != self.model:
            self.shares = self.shares or {self.model: Share(self.requests, self.usage)}
            self.shares.setdefault(model, Share())
            self.model = model

    def count_request(self) -> None:
        self.requests += 1
        self.sent_at = self.sent_at or time.monotonic()
        if self.shares:
            self.shares[self.model].requests += 1

    def count_usage(self, usage: Usage) -> None:
        self.usage = usage if self.usage is NO_USAGE else self.usage + usage
        if self.shares:
            self.shares[self.model].usage += usage


@dataclass(frozen=True, slots=True)
class CallStarted:
    call: CallRecord


@dataclass(frozen=True, slots=True)
class TextArrived:
    """The next piece of a streamed reply."""

    call: CallRecord
    text: str


@dataclass(frozen=True, slots=True)
class ToolUsed:
    """A tool of Kedi's or of a harness was called."""

    call: CallRecord
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class CallFinished:
    call: CallRecord


@dataclass(frozen=True, slots=True)
class Notice:
    """Something the user should know that is no result, such as a download about to start."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True, slots=True)
class Caution(Notice):
    """A warning that a cell gets once, however many of its calls give it, and that nbval does not compare."""

    is_warning: bool = True


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a long job is. Events with the same label are about the same job."""

    label: str
    done: int
    total: int | None
    unit: str
    """`bytes`, or a plural noun such as `rows`."""
    detail: str = ""
    finished: bool = False
    now: Callable[[], Progress] | None = field(default=None, compare=False, repr=False)
    """Gives the present state, for a job that does not report each of its steps."""


@dataclass(frozen=True, slots=True)
class Report:
    """A result that stays: that of a suite or a search, or generated code."""

    heading: str
    columns: tuple[str, ...] = ()
    rows: Sequence[tuple[str | Line, ...]] = ()
    """Without `columns`, the one cell is a text."""
    numbers: Collection[int] = ()
    """The positions of the columns that stand right in a terminal."""
    tone: Tone = "plain"
    compared: Report | None = None
    """What nbval is to see in its place, where the first release reported less."""

    def parts(self) -> Iterator[Part]:
        yield Line(self.heading, self.tone)
        if self.rows and self.columns:
            yield Table(self.columns, self.rows, numbers=self.numbers)
        elif self.rows:
            yield Line(str(self.rows[0][0]), "code")


class ArmState(NamedTuple):
    task: str
    subagent: str
    status: str
    """That of the child, or `processing` while the arm's body runs."""
    interrupts: int


@dataclass(frozen=True, slots=True)
class GroupChanged:
    """How the arms of a task group stand. It has none once it is over."""

    group: object
    arms: tuple[ArmState, ...]


@dataclass(frozen=True, slots=True)
class Waiting:
    """Sent ten times a second while the cell's thread waits, as the moment to redraw."""


Event: TypeAlias = (
    CallStarted | TextArrived | ToolUsed | CallFinished | Notice | Progress | Report | GroupChanged | Waiting
)
Emit: TypeAlias = Callable[[Event], None]
