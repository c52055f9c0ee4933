"""What the call path asks of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from kedi_lang.calls.events import CallRecord, Emit, TextArrived
from kedi_lang.calls.request import Reply, Request


@dataclass(frozen=True, slots=True)
class Channel:
    """An adapter's way back to the user during one call. Safe to use from any thread."""

    call: CallRecord
    emit: Emit
    streaming: bool = False
    """Somebody is watching, so the reply is worth streaming."""

    def stream(self, text: str) -> None:
        self.emit(TextArrived(self.call, text))


class Adapter(ABC):
    """Translates between Kedi and one backend. Its methods run on the background loop and must not block it.

    Retries, pacing, budgets, validation, repairs, tool turns and cassettes belong to the call path.
    """

    @abstractmethod
    async def generate(self, request: Request, channel: Channel) -> Reply:
        """Send `request.messages` once, with the SDK's own retries off.

        Failures are raised as the classes of `kedi_lang.calls.errors`. Cancellation stops the work.
        """

    async def aclose(self) -> None:  # noqa: B027 - an adapter that holds nothing has nothing to close
        """Release connections and processes."""
