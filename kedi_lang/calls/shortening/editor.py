"""Shortens the history of one call: before its first request, after each turn of tools, and when it is recalled."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any, cast

from kedi_lang.adapters.transcripts import Transcript
from kedi_lang.calls.admission import require
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.fallback import BackupsOwn
from kedi_lang.calls.shortening import compaction
from kedi_lang.calls.shortening.contexts import HistoryConditionContext, HistoryProcessorContext
from kedi_lang.calls.shortening.groups import Grouped
from kedi_lang.calls.shortening.notes import PromptNote, ReplyNote, for_adapter, note_on, without_continuation
from kedi_lang.model.call_errors import MissingExtraError, SharedCallError
from kedi_lang.model.errors import KediError
from kedi_lang.model.identity import Json, digest, messages_as_json
from kedi_lang.model.question import Answer, Message, Question
from kedi_lang.model.secrets import redact_within
from kedi_lang.model.shortening import (
    COMPACTION,
    HistoryProcessingError,
    HistoryProcessingValidationError,
    Shortening,
    Whole,
)
from kedi_lang.store.shelf import Kept
from kedi_lang.system.loop import in_thread

_CHARACTERS_A_TOKEN = 4
_transcripts: dict[str, Transcript] = {}


class HistoryEditor:
    """Used on the background loop. The user's functions run on threads of their own."""

    def __init__(self, shortening: Shortening, perform: Callable[[Callable[[], Any]], Any]) -> None:
        """`perform` runs a function of the user's as part of the program, and gives its finished result."""
        self._shortening, self._perform = shortening, perform
        self._histories: list[tuple[Message, ...]] = []
        """The one that the call began with, and then that of each request so far."""

    async def shorten(self, question: Question, context: CallContext, ask: Ask) -> Answer:
        """Before `recall`, so that the call is known by the history that is sent."""
        if self._shortening.processor is not None:
            require("history_processing", "a history processor", question.backend)
        if self._compacts:
            require("native_compaction", "compaction_mode", question.backend)
        self._transcript = await _transcript(question.backend.name)
        for model in (None, *question.recovery.backups) if self._compacts else ():
            compaction.provider_of(question, self._transcript, model)
        self._question, self._record = question, context.channel.call
        self._histories = [question.history or ()]
        history = await self._history_after(())
        self._record.question = question = self._identified(self._with(history))
        answer = await ask(question, context)
        # A batch gives again what it gave in an earlier round, without a request.
        await self._history_after(answer.turns[:-1])
        return answer

    async def shorten_again(self, question: Question, context: CallContext, ask: Ask) -> Answer:
        """Before each request. A correction is sent with the history of the reply that it corrects."""
        history = await self._history_after(question.follow_up)
        if self._has_edited:
            cut = partial(without_continuation, transcript=self._transcript)
            earlier = None if question.history is None and not history else tuple(map(cut, history))
            question = replace(question, history=earlier, follow_up=tuple(map(cut, question.follow_up)))
        return await ask(question, context)

    async def compact(self, question: Question, context: CallContext, ask: Ask) -> Answer:
        """After `fallback`, which leaves each model only its own checkpoints."""
        transcript, settings, history = self._transcript, dict(question.settings), question.history
        settings.pop(COMPACTION, None)
        if self._compacts:
            provider = compaction.provider_of(question, transcript)
            management = compaction.management(provider, self._shortening.compaction_threshold)
            settings |= transcript.compaction_settings(provider, management)
            history = history and compaction.from_last_checkpoint(history)

        def sent(message: Message) -> Message:
            is_unwanted = not self._compacts and (note := note_on(message)) is not None and note.checkpoint
            return replace(message, native=None) if is_unwanted else for_adapter(message, transcript)

        history, follow_up = history and tuple(map(sent, history)), tuple(map(sent, question.follow_up))
        reply = await ask(replace(question, settings=settings, history=history, follow_up=follow_up), context)
        whole, own = (reply.native.reply, None) if isinstance(reply.native, Whole) else (reply.native, reply.native)
        note = ReplyNote(transcript.is_signed(own), transcript.checkpoint_in(whole), own)
        return replace(reply, native=note if note.is_signed or note.checkpoint else own)

    def notes_to_keep(self, turns: Sequence[Message]) -> Json:
        """What a kept answer needs beside its `turns`, to stand for this call."""
        notes = {at: note for at, turn in enumerate(turns) if (note := note_on(turn)) is not None}
        members = {
            "later": self._later_histories(),
            "signed": [at for at, note in notes.items() if note.is_signed],
            "checkpoints": {str(at): note.checkpoint for at, note in notes.items() if note.checkpoint},
        }
        kept = {name: redact_within(value) for name, value in members.items() if value}
        return {"history": kept} if kept else {}

    async def accepts(self, kept: Kept) -> bool:
        """Whether the processor does after the kept tool turns what it did when they were made."""
        del self._histories[2:]
        await self._history_after(kept.tool_turns)
        return bool(self._later_histories() == kept.content.get("history", {}).get("later"))

    def with_notes(self, answer: Answer, kept: Kept) -> Answer:
        notes = kept.content.get("history", {})

        def noted(at: int, turn: Message) -> Message:
            note = ReplyNote(at in notes.get("signed", ()), notes.get("checkpoints", {}).get(str(at)))
            if not (note.is_signed or note.checkpoint):
                return turn
            return replace(turn, native=note if answer.model is None else BackupsOwn(answer.model, note))

        return replace(answer, turns=tuple(noted(at, turn) for at, turn in enumerate(answer.turns)))

    def commit(self, lane: list[Message]) -> None:
        """When the call has succeeded, and its prompt and turns have been added to its `lane`."""
        asked, history = len(self._histories[0]), self._histories[-1]
        if self._has_edited:
            history = tuple(without_continuation(message, self._transcript) for message in history)
        visible = compaction.from_last_checkpoint(history) if self._compacts else history
        lane[: asked + 1] = (*history, self._prompt(visible))

    @property
    def _compacts(self) -> bool:
        return self._shortening.compaction_mode == "native"

    @property
    def _has_edited(self) -> bool:
        return any(history is not self._histories[0] for history in self._histories)

    @property
    def _epoch(self) -> int:
        notes = (message.native for message in reversed(self._histories[0]))
        earlier = next((note.cache_epoch for note in notes if isinstance(note, PromptNote)), 0)
        return earlier + sum(one is not before for before, one in pairwise(self._histories))

    def _with(self, history: tuple[Message, ...]) -> Question:
        return self._question if history is self._histories[0] else replace(self._question, history=history)

    def _prompt(self, history: tuple[Message, ...]) -> Message:
        place = self._record.place
        location = f"{place.source_name}:{place.span.line}"
        return replace(self._with(history).asked, native=PromptNote(self._record.run_id, location, self._epoch))

    def _identified(self, question: Question) -> Question:
        if not self._compacts:
            return question
        notes = filter(None, map(note_on, question.history or ()))
        checkpoints = [_digest_of(note.checkpoint) for note in notes if note.checkpoint]
        asked = {"threshold": self._shortening.compaction_threshold, "checkpoints": checkpoints}
        return replace(question, settings={**question.settings, COMPACTION: asked})

    def _later_histories(self) -> str | None:
        """Stands for the edits after the first request, which the question's identity cannot hold."""
        first, *later = self._histories[1:]
        if all(history is first for history in later):
            return None
        return _digest_of([messages_as_json(history, with_ids=False) for history in later])

    async def _history_after(self, exchange: Sequence[Message]) -> tuple[Message, ...]:
        """Runs the processor for each request up to the one after the tool turns of `exchange`, unless it has."""
        tool_turns = [message for message in exchange if message.tool_calls or message.role == "tool"]
        ends = [*(at for at, turn in enumerate(tool_turns) if turn.role == "assistant"), len(tool_turns)]
        del self._histories[len(ends) + 1 :]
        for end in ends[len(self._histories) - 1 :]:
            history = self._histories[-1]
            if self._shortening.processor is not None:
                history = await in_thread(partial(self._processed, history, tool_turns[:end]))
            self._histories.append(history)
        return self._histories[-1]

    def _processed(self, history: tuple[Message, ...], tool_turns: Sequence[Message]) -> tuple[Message, ...]:
        """`history` itself, unless it was edited."""
        question, (*_, processor, condition) = self._question, self._shortening
        current = (self._prompt(history), *tool_turns)
        messages = (*history, *current)
        size = sum(len(one.text) + sum(len(call.arguments) for call in one.tool_calls) for one in messages)
        about = question.backend.name, question.model_name, len(self._histories), self._epoch
        tokens = size // _CHARACTERS_A_TOKEN
        if condition is not None:
            version = _digest_of(messages_as_json(messages, with_ids=False))
            verdict = self._called(condition, HistoryConditionContext(*about, tokens, version), "processor_condition")
            if type(verdict) is not bool:
                message = f"the processor_condition returned {verdict!r:.80}"
                raise HistoryProcessingValidationError(message, hint="Return True or False.")
            if not verdict:
                return history
        assert processor is not None
        grouped = Grouped(self._transcript, question.instructions, history, current)
        given = HistoryProcessorContext(*about, tokens, grouped.copies, grouped.groups)
        edited = grouped.history_from(self._called(processor, given, "history processor"))
        return history if edited == history else edited

    def _called(self, function: Callable[[Any], Any], given: object, what: str) -> Any:
        try:
            return self._perform(partial(function, given))
        except (SharedCallError, HistoryProcessingError):
            raise
        except Exception as error:
            cause = getattr(error, "original", None) or error
            said, hint = (error.message, error.hint) if isinstance(error, KediError) else (str(error), None)
            message = f"the {what} raised {type(cause).__name__}: {said}"
            failure = HistoryProcessingError(message, hint=hint or "Mend it. The request was not sent.")
            failure.original, failure.frames = cause, list(getattr(error, "frames", ()))
            raise failure.with_traceback(error.__traceback__) from None


def _transcript(backend: str) -> Awaitable[Transcript]:
    def load() -> Transcript:
        try:
            module = import_module(f"kedi_lang.adapters.transcripts.{backend}")
        except ModuleNotFoundError:
            raise MissingExtraError(f"the {backend} backend", backend) from None
        return _transcripts.setdefault(backend, cast(Transcript, module))

    # Importing a framework takes a second that the other calls should not wait.
    return asyncio.sleep(0, _transcripts[backend]) if backend in _transcripts else asyncio.to_thread(load)


def _digest_of(value: object) -> str:
    """Without keys, as a kept answer has it."""
    return digest(json.dumps(redact_within(value), sort_keys=True))
