"""What a handler is given beside the question."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from kedi_lang.adapters.base import Adapter, Channel
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.question import Answer, Message, Question, ToolSpec

if TYPE_CHECKING:
    from kedi_lang.calls.budget import Budget
    from kedi_lang.calls.mailbox import Attempt
    from kedi_lang.calls.samples import Ticket
    from kedi_lang.calls.throttle import Throttle
    from kedi_lang.model.events import CallRecord
    from kedi_lang.store.cassette import Cassette
    from kedi_lang.store.job_answers import JobAnswers
    from kedi_lang.store.shelf import Kept, Seat


async def no_mcp_tools(question: Question) -> Sequence[ToolSpec]:
    raise SharedCallError("MCP servers cannot be reached from here", hint="Make the call from a Kedi program.")


class CallContext(NamedTuple):
    channel: Channel
    adapter_for: Callable[[Question], Awaitable[Adapter]]
    """Imports and builds the adapter, so a call that a shelf answers never asks for it."""
    throttle: Throttle
    mcp_tools: Callable[[Question], Awaitable[Sequence[ToolSpec]]] = no_mcp_tools
    """Connects to the question's MCP servers, for a framework. A harness does that by itself."""
    budgets: tuple[Budget, ...] = ()
    """Outermost first."""
    cassette: Cassette | None = None
    store: JobAnswers | None = None
    ticket: Ticket | None = None
    """Set if either of those is."""
    keep_turns: Callable[[Sequence[Message]], Awaitable[None]] | None = None
    """Is given the tool turns so far whenever a tool has succeeded."""
    batch: RowInBatches | None = None
    """Set within a job that uses a provider's batch API."""
    diversion: CallInBatches | None = None
    """Set once a call of such a job has its seat."""
    editor: Editor | None = None
    """Set if the call's history is to be shortened."""
    attempt: Attempt | None = None
    """Set for the call of a subagent, which its parent may send messages to."""
    reports: Callable[[], Sequence[str]] | None = None
    """Gives what the call's own subagents have written to it since it last asked."""


Ask: TypeAlias = Callable[[Question, CallContext], Awaitable[Answer]]
"""The rest of the chain."""


class RowInBatches(Protocol):
    """A row that runs once in each round, until the batches have answered all its calls."""

    def admit(self, question: Question) -> None:
        """Raises unless a batch can take it."""

    def notes_on(self, question_id: str) -> dict[str, Any]:
        """Where the next such call of this round finds what it noted in the earlier ones."""

    def repeats(self, call: CallRecord) -> bool:
        """Whether it was given what an earlier round got."""

    def is_news(self, call: CallRecord) -> bool:
        """Each call is counted and shown once, in the round that first ends it."""

    def answer(
        self, seat: Seat, context: CallContext, settle: Callable[[CallContext], Awaitable[Answer]]
    ) -> Awaitable[Answer]:
        """What the seat got in an earlier round, or else what `settle` recalls or asks for. May raise `Parked`."""


class CallInBatches(Protocol):
    """A call that goes through its turns again in each round. This is what it must not do twice."""

    exchange: Sequence[Message]
    """How far it has come, with the results of its tools."""
    tool_failures: Counter[str]
    recalled: Any
    """What `recall` found for it, where a second look would find something else."""

    def send(self, question: Question, context: CallContext) -> Awaitable[Answer]:
        """Takes a request in place of the gate and the adapter. May raise `Parked`."""

    def is_submitted(self, question: Question) -> Awaitable[bool]:
        """Whether an earlier job has put such a request in a batch."""


class Editor(Protocol):
    """Shortens the history of one call. The first three are handlers."""

    async def shorten(self, question: Question, context: CallContext, ask: Ask) -> Answer: ...
    async def shorten_again(self, question: Question, context: CallContext, ask: Ask) -> Answer: ...
    async def compact(self, question: Question, context: CallContext, ask: Ask) -> Answer: ...
    async def accepts(self, kept: Kept) -> bool: ...
    def notes_to_keep(self, turns: Sequence[Message]) -> dict[str, Any]: ...
    def with_notes(self, answer: Answer, kept: Kept) -> Answer: ...
    def commit(self, lane: list[Message]) -> None: ...


class Handler(Protocol):
    def __call__(self, question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]: ...
