"""Shows a request to a processor as groups of messages, and reads what it returns back into a history."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kedi_lang.adapters.transcripts import Transcript
from kedi_lang.calls.shortening.contexts import HistoryGroup, HistoryOrigin
from kedi_lang.calls.shortening.notes import PromptNote, for_adapter, note_on
from kedi_lang.model.question import Message
from kedi_lang.model.shortening import HistoryProcessingValidationError

_WHOLE = "Keep, drop or replace each group whole, as ctx.keep_recent_groups(n) does."


class _Group(NamedTuple):
    messages: Sequence[Message]
    entries: list[Any]
    """Never handed out, so a change to a copy shows."""
    shown: HistoryGroup


class Grouped:
    def __init__(
        self, transcript: Transcript, instructions: str | None, history: Sequence[Message], current: Sequence[Message]
    ) -> None:
        self._transcript, self._groups = transcript, list[_Group]()
        if preamble := transcript.preamble(instructions):
            self._add((), preamble, ("system",), (HistoryOrigin("system"),))
        for messages in (*_by_prompt(history), current):
            entries = transcript.entries([for_adapter(message, transcript) for message in messages], instructions)
            reasons = (*_reasons(messages), *["unfinished"] * (messages is current))
            self._add(messages, entries, reasons, tuple(_origins(messages)))
        self.groups = tuple(group.shown for group in self._groups)
        self.copies = [copy.deepcopy(entry) for group in self._groups for entry in group.entries]
        # The processor may change the list, so the copies are held here too, and their ids stay theirs.
        self._firsts = {id(first := self.copies[one.entry_start]): (first, at) for at, one in enumerate(self.groups)}

    def history_from(self, returned: object) -> tuple[Message, ...]:
        """All that comes before the current request."""
        if not isinstance(returned, Sequence) or isinstance(returned, str | bytes) or not returned:
            what = "no messages" if isinstance(returned, list | tuple) else f"a {type(returned).__name__}"
            raise _refused(f"returned {what}", "Return a list of messages, such as ctx.keep_recent_groups(2).")
        entries = list(returned)
        for entry in entries:
            if not self._transcript.is_entry(entry):
                kind = type(self._groups[-1].entries[0])
                hint = f"Use the classes of {kind.__module__}, such as {kind.__name__}."
                raise _refused(f"returned a {type(entry).__name__} among its messages", hint)
        current = self._groups[-1].entries
        if entries[-len(current) :] != current:
            raise _refused("did not end with the current request, unchanged", "Leave the last group as it is.")
        del entries[-len(current) :]
        unused, kept, history, at = dict(enumerate(self._groups[:-1])), list[_Group](), list[Message](), 0
        while at < len(entries):
            if (number := self._group_at(entries, at, unused)) is None:
                history.append(self._new_text(entries[at]))
                at += 1
            else:
                kept.append(group := unused.pop(number))
                history += group.messages
                at += len(group.entries)
        self._check_protected(kept)
        return tuple(history)

    def _add(
        self,
        messages: Sequence[Message],
        entries: list[Any],
        reasons: tuple[str, ...],
        origins: tuple[HistoryOrigin, ...],
    ) -> None:
        start = self._groups[-1].shown.entry_end if self._groups else 0
        shown = HistoryGroup(start, start + len(entries), "unfinished" not in reasons, reasons, origins)
        self._groups.append(_Group(messages, entries, shown))

    def _group_at(self, entries: list[Any], at: int, unused: dict[int, _Group]) -> int | None:
        """A processor mostly returns the very copies that it was given, which spares a search."""

        def fits(number: int) -> bool:
            return number in unused and entries[at : at + len(own := unused[number].entries)] == own

        _, number = self._firsts.get(id(entries[at]), (None, -1))
        return number if fits(number) else next(filter(fits, unused), None)

    def _new_text(self, entry: Any) -> Message:
        for number, group in enumerate(self._groups):
            if entry in group.entries:
                raise _refused(f"split, changed or repeated group {number}", _WHOLE)
        if (message := self._transcript.as_text(entry)) is None or not message.text.strip():
            raise _refused("added a message that is empty or more than text", _WHOLE)
        return message

    def _check_protected(self, kept: list[_Group]) -> None:
        found = [group.shown for group in kept if group.shown.protected]
        for number, group in enumerate(self.groups[:-1]):
            if group.protected and (not found or found.pop(0) is not group):
                reasons = ", ".join(group.protected_reasons)
                hint = "Return every group whose protected is true, unchanged and in order."
                raise _refused(f"dropped, changed or moved group {number}, which is protected ({reasons})", hint)


def _refused(fault: str, hint: str) -> HistoryProcessingValidationError:
    return HistoryProcessingValidationError(f"the history processor {fault}", hint=hint)


def _by_prompt(history: Sequence[Message]) -> list[list[Message]]:
    groups: list[list[Message]] = []
    for message in history:
        if message.role == "user" or not groups:
            groups.append([])
        groups[-1].append(message)
    return groups


def _reasons(messages: Sequence[Message]) -> Iterator[str]:
    notes = [note for message in messages if (note := note_on(message)) is not None]
    if any(note.checkpoint for note in notes):
        yield "checkpoint"
    if any(note.is_signed for note in notes):
        yield "signed_reasoning"


def _origins(messages: Sequence[Message]) -> Iterator[HistoryOrigin]:
    note = messages[0].native
    run_id, location = note[:2] if isinstance(note, PromptNote) else (None, None)
    for message in messages:
        if message.answers is not None:
            yield HistoryOrigin("tool_result", run_id, location, message.answers.name, message.answers.id)
        elif message.text or not message.tool_calls:
            yield HistoryOrigin("user" if message.role == "user" else "assistant", run_id, location)
        for call in message.tool_calls:
            yield HistoryOrigin("tool_call", run_id, location, call.name, call.id)
