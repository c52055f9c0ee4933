"""What the answer store and a cassette have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kedi_lang.model.identity import Json, digest, messages_as_json, messages_from_json
from kedi_lang.model.question import Answer, Message, Provenance, Question, Server
from kedi_lang.model.secrets import redact_escaped, redact_within
from kedi_lang.model.usage import Usage

_CONTENT = ("tool_turns", "rulings", "reply", "backup", "confidence", "confidences", "history", "usage")


class Seat(NamedTuple):
    """Who asks. Equal questions have answers of their own, and this tells them apart."""

    question: Question
    question_id: str
    row: str
    """Empty for a call outside any job."""
    sample: int
    """How often the row or cell has asked this before."""
    server: Server
    """Cassettes ignore it."""


class Kept(NamedTuple):
    """An answer on a shelf, with the row and sample that it was given to."""

    row: str
    sample: int
    mark: str
    """The same in every copy of one paid answer."""
    content: Json
    """As in a cassette's line: those of `_CONTENT` that it has. A stopped tool loop has no reply."""
    provenance: Provenance = "model"
    address: object = None
    """Where its shelf has it, in that shelf's own terms."""

    @classmethod
    def of(
        cls, seat: Seat, tool_turns: Sequence[Message], reply: str | None, usage: Usage, backup: str | None = None
    ) -> Kept:
        content: Json = {"tool_turns": messages_as_json(tool_turns)} if tool_turns else {}
        if reply is not None:
            content["reply"] = reply
        if backup is not None:
            content["backup"] = backup
        content["usage"] = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        return cls(seat.row, seat.sample, mark_of(seat.row, seat.sample, reply), content)

    def without_keys(self) -> Kept:
        """Itself, if it holds none."""
        if "tool_turns" not in self.content and redact_escaped(reply := self.content["reply"]) == reply:
            return self
        if (content := redact_within(self.content)) == self.content:
            return self
        return self._replace(mark=mark_of(self.row, self.sample, content.get("reply")), content=content)

    @property
    def tool_turns(self) -> tuple[Message, ...]:
        return messages_from_json(self.content["tool_turns"]) if "tool_turns" in self.content else ()

    @property
    def usage(self) -> Usage:
        return Usage(**self.content.get("usage", {}))

    @property
    def confidence(self) -> float | None:
        return self.content.get("confidence")

    def belongs_to(self, seat: Seat) -> bool:
        return self.row == seat.row and self.sample == seat.sample

    def answer_to(self, question: Question) -> Answer:
        """Validated again, since a validator may have changed."""
        turns = (*self.tool_turns, Message("assistant", self.content["reply"]))
        rating = self.confidence, self.content.get("confidences")
        return question.answered(turns, self.usage, self.provenance, self.content.get("backup"), *rating)


def mark_of(row: str, sample: int, reply: str | None) -> str:
    """From who paid and what came, so that every shelf works out the same one."""
    return digest(f"{row} {sample} {reply!a}")


def content_of(line: Json) -> Json:
    return {name: line[name] for name in _CONTENT if name in line}


class Shelf(Protocol):
    async def answers(self, seat: Seat) -> Sequence[Kept]:
        """All that it has for the seat's question, whoever asked it, oldest first."""

    async def keep(self, seat: Seat, kept: Kept, replacing: Kept | None) -> Kept | None:
        """Note that `seat` was given `kept`. `None` if another process's part of the same job has taken it."""
