"""A conversation in a framework's own message classes, for history processors and for compaction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from kedi_lang.model.question import Message


class Transcript(Protocol):
    """Each framework has a module here with these functions. Importing it imports the framework."""

    def preamble(self, instructions: str | None) -> list[Any]:
        """The messages that come before the conversation."""

    def entries(self, messages: Sequence[Message], instructions: str | None) -> list[Any]: ...

    def is_entry(self, value: object) -> bool: ...

    def as_text(self, entry: Any) -> Message | None:
        """`None` if it holds anything but text."""

    def is_signed(self, reply: object) -> bool:
        """Whether it holds reasoning that its provider has signed or encrypted."""

    def checkpoint_in(self, reply: object) -> dict[str, Any] | None:
        """The last compaction block of a reply, as plain JSON."""

    def with_checkpoint(self, checkpoint: Mapping[str, Any], message: Message) -> object:
        """A `Message.native` for a reply of which only the checkpoint, the text and the tool calls are left."""

    def without_continuation(self, reply: object) -> object:
        """Without the id by which a server would go on from its own copy of the history."""

    def compacting_provider(self, model: object) -> str | None:
        """`openai` or `anthropic`, if this model object can compact."""

    def compaction_settings(self, provider: str, management: object) -> dict[str, Any]:
        """What makes the framework send `management` as the request's `context_management`."""
