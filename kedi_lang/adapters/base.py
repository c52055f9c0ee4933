"""What the chain of handlers asks of a backend."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from kedi_lang.model.events import CallRecord, Emit, TextArrived
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.secrets import redact, split_before_secret

CORRECTIONS_A_TOOL = 3


@dataclass(slots=True)
class Channel:
    """An adapter's way back to the user during one call. Safe to use from any thread."""

    call: CallRecord
    emit: Emit
    streaming: bool = False
    """Somebody is watching, so the reply is worth streaming."""
    pieces: int = 0
    """How many pieces of text have been shown."""
    _held: list[str] = field(default_factory=list)

    def stream(self, text: str) -> None:
        """The end of `text` is held back while it could be the start of a key."""
        shown, held = split_before_secret(redact("".join(self._held) + text))
        self._held[:] = [held]
        if shown:
            self.pieces += 1
            self.emit(TextArrived(self.call, shown))

    def flush(self) -> None:
        if self._held and (held := self._held.pop()):
            self.emit(TextArrived(self.call, held))


class Adapter(ABC):
    """Translates between Kedi and one backend. Its methods run on the background loop and must not block it.

    Retries, pacing, budgets, validation, repairs, tool turns and cassettes belong to the handlers.
    """

    runs_its_own_tools = False
    """A framework that takes MCP servers as they are, instead of their tools."""

    tool_corrections = CORRECTIONS_A_TOOL
    """How often in a row the model may call a tool wrongly."""

    request_retries: int | None = None
    """Extra attempts at one request, for calls that set no number themselves."""

    media_limit: int | None = None
    """In bytes, for calls that do not set it themselves."""

    @property
    def retries_by_itself(self) -> bool:
        """Whether its client sends requests that Kedi cannot count."""
        return False

    @abstractmethod
    async def generate(self, question: Question, channel: Channel) -> Answer:
        """Send `question.messages` once, with the SDK's own retries off.

        Failures are raised as the classes of `kedi_lang.model.call_errors`. Cancellation stops the work.
        """

    def for_session(self) -> Adapter:
        """An equal adapter with no clients yet. A session works on one, so the caller's instance stays the caller's."""
        twin = copy.copy(self)
        twin.start_afresh()
        return twin

    def start_afresh(self) -> None:  # noqa: B027 - an adapter that holds nothing has nothing to set up
        """Set up the members that hold clients and processes. Constructors call it too."""

    async def aclose(self) -> None:  # noqa: B027 - an adapter that holds nothing has nothing to close
        """Release connections and processes."""
