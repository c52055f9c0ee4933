"""The handler that answers from the cassette or the answer store, and keeps what had to be paid for."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import replace

from kedi_lang.calls.budget import RunBudgetExceeded
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.calls.conversation import outlast_abandoned_tools
from kedi_lang.calls.rulings import is_overruled
from kedi_lang.calls.samples import Ticket
from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError, SharedCallError
from kedi_lang.model.events import Caution
from kedi_lang.model.identity import question_id
from kedi_lang.model.parked import Parked
from kedi_lang.model.question import Answer, Message, Question, Server
from kedi_lang.store.errors import CassetteError, CassetteMissError
from kedi_lang.store.job_answers import JobAnswers
from kedi_lang.store.shelf import Kept, Seat, Shelf

_ANY_SERVER = Server("", True)
_LOST_A_KEY = "An answer holds a key. It is kept without it, so a later run gets [redacted] in its place."
_WAS_UNRATED = "Answers that were kept without a confidence are asked again."


async def recall(question: Question, context: CallContext, ask: Ask) -> Answer:
    if (ticket := context.ticket) is None:
        return await ask(question, context)
    if context.cassette is not None and question.changes_things:
        _note_unrecorded(question, context)
        context = context._replace(cassette=None)
    if question.backend.is_harness and question.history is not None:
        # Its next turn needs the agent's own session, which a kept reply cannot bring back.
        context = context._replace(store=None)
    if context.cassette is None and context.store is None:
        ticket.release()
        return await ask(question, context)
    asked, server = question_id(question), _ANY_SERVER if context.store is None else _server(question, context.store)
    # A cassette counts each backend's calls apart.
    counted = asked if context.cassette is None else f"{asked} {question.backend.name}"
    sample = await ticket.samples.number(ticket, question.text, counted)
    if question.tools or question.mcp_servers:
        await outlast_abandoned_tools(question, context)
    seat = Seat(question, asked, ticket.samples.row, sample, server)
    try:
        if context.batch is None:
            return await _SeatedCall(seat, context, ticket).answer(ask)
        return await context.batch.answer(seat, context, lambda given: _SeatedCall(seat, given, ticket).in_round(ask))
    finally:
        if context.attempt is not None and context.cassette is not None:
            context.channel.call.cassette_offset = context.cassette.offset_of(seat)


class _SeatedCall:
    def __init__(self, seat: Seat, context: CallContext, ticket: Ticket) -> None:
        self._seat, self._context = seat, context
        self._samples, self._allotment = ticket.samples, ticket.samples.allotment
        self._cassette, self._store = context.cassette, context.store
        self._replaced: Kept | None = None
        """What the seat had, if that will not do."""
        self._begun: Kept | None = None
        """The tool turns that need not be made again."""
        self._is_superseded = False
        """The user has asked for another answer than `_replaced`, so a failure must not bring that one back."""
        if self._store is not None:
            self._store.note(seat)

    async def answer(self, ask: Ask) -> Answer:
        return await self.recalled() or await self.paid_for(ask)

    async def in_round(self, ask: Ask) -> Answer:
        """A call of a batch would otherwise borrow a second answer to replace, or resume from its own tool turns."""
        batched, question = self._context.diversion, self._seat.question
        assert batched is not None
        if batched.recalled is not None:
            self._replaced, self._begun, self._is_superseded, tool_samples = batched.recalled
            self._samples.for_tools().count_on_from(tool_samples)
        try:
            return await (self.answer(ask) if batched.recalled is None else self.paid_for(ask))
        except Parked:
            if self._replaced is not None or question.tools or question.mcp_servers:
                batched.recalled = self._replaced, self._begun, self._is_superseded, self._samples.for_tools().counts()
            raise

    async def recalled(self) -> Answer | None:
        seat, cassette, store = self._seat, self._cassette, self._store
        is_afresh = self._samples.is_afresh
        if cassette is not None:
            if (kept := await cassette.original(seat)) is not None:
                return None if await self._is_overruled(kept) else await self._usable(kept)
            if is_afresh or cassette.mode == "replay":
                kept = await self._allotment.answer_for(seat, [cassette], may_borrow=False)
                if kept is not None and cassette.holds(seat, kept):
                    return None if await self._is_overruled(kept) else await self._usable(kept)
        if is_afresh and store is not None:
            self._is_superseded = True
            self._replaced = kept = await self._allotment.answer_for(seat, [store])
            if kept is not None and store.facts.part is not None and store.is_from_this_attempt(kept):
                return await self._usable(kept)
        if is_afresh or (cassette is not None and cassette.mode != "auto"):
            return None
        shelves: list[Shelf] = [shelf for shelf in (cassette, store) if shelf is not None]
        while (kept := await self._allotment.answer_for(seat, shelves)) is not None:
            if ("rulings" in kept.content or seat.question.hooks) and await self._is_overruled(kept):
                return None
            if kept.provenance == "store" and store is not None:
                if (taken := await store.keep(seat, kept, None)) is None:
                    self._allotment.lose(seat, shelves, kept)
                    continue
                kept = taken
                if "tool_turns" in kept.content:
                    store.note_skipped_tools(seat, kept)
                    # Or the tools' next calls would be given the answers of those that are skipped.
                    self._samples.for_tools().count_on_from(kept.content.get("tool_samples", {}))
            try:
                return await self._usable(kept)
            finally:
                if cassette is not None and self._replaced is not kept:
                    await cassette.keep(seat, kept, None)
        return None

    async def paid_for(self, ask: Ask) -> Answer:
        seat, context, cassette, store = self._seat, self._context, self._cassette, self._store
        question, record = seat.question, context.channel.call
        recorded_failure = None if cassette is None else await cassette.failure(seat)
        if cassette is not None and cassette.mode == "replay" and recorded_failure is not None:
            record.provenance = "cassette"
            raise recorded_failure
        if cassette is not None:
            await cassette.prepare_to_record(seat)
        if store is not None:
            await store.prepare_to_keep()
        if store is not None and (question.tools or question.mcp_servers):
            context = context._replace(keep_turns=self._keep_turns)
            if self._begun is None and _has_run_tools_before_a_message(question):
                await self._keep_turns(question.follow_up)
        await _in_step()
        try:
            answer = await ask(
                replace(question, follow_up=self._begun.tool_turns) if self._begun else question, context
            )
        except ModelCallError as error:
            if recorded_failure is not None and _is_out_of_reach(error):
                record.provenance = "cassette"
                raise recorded_failure from None
            if (reply := _invalid_reply(question, error, record.exchange)) is not None:
                await self._keep(self._kept((), reply))
                raise
            if cassette is not None:
                await cassette.keep_failure(seat, error, record.usage)
            if store is not None and self._is_superseded and not isinstance(error, SharedCallError):
                store.forget(self._replaced)
            raise
        kept = self._kept(answer.turns[:-1], answer.text, answer.model)
        if context.editor is not None:
            kept.content.update(context.editor.notes_to_keep(answer.turns))
        if answer.confidence is not None:
            kept.content["confidence"] = answer.confidence
            if answer.confidences and len(answer.values) > 1:
                kept.content["confidences"] = answer.confidences
            if self._replaced is not None and not self._is_superseded and self._is_unrated(self._replaced):
                context.channel.emit(Caution(_WAS_UNRATED))
        await self._keep(kept)
        await _in_step()
        return answer

    async def _keep(self, kept: Kept) -> None:
        seat, cassette, store = self._seat, self._cassette, self._store
        try:
            if cassette is not None:
                await cassette.keep(seat, kept, self._replaced)
        finally:
            if store is not None:
                # The embedded model's weights may have been downloaded by this very call.
                seat = seat._replace(server=_server(seat.question, store))
                await store.keep(seat, kept, self._replaced)

    async def _is_overruled(self, kept: Kept) -> bool:
        if overruled := await is_overruled(kept, self._seat.question, self._context):
            self._replaced = kept
        return overruled

    def _is_unrated(self, kept: Kept) -> bool:
        """A backup may have no confidence to give."""
        purpose, output = self._seat.question.purpose, self._seat.question.output
        member = "confidences" if purpose.rates_captures and output and len(output.fields) > 1 else "confidence"
        return purpose.needs_confidence and kept.content.keys().isdisjoint((member, "backup"))

    async def _usable(self, kept: Kept) -> Answer | None:
        editor = self._context.editor
        if editor is None and "history" not in kept.content:
            return self._validated(kept)
        if "reply" not in kept.content or (await editor.accepts(kept) if editor else _was_never_edited_later(kept)):
            answer = self._validated(kept)
            return editor.with_notes(answer, kept) if answer and editor else answer
        if self._cassette is not None and self._cassette.mode == "replay":
            message = f"{self._cassette.file.title} has this call with another history after its tool turns"
            raise CassetteMissError(message, hint="The history processor has changed. Run in auto mode to ask again.")
        self._replaced, self._begun = kept, None
        return None

    def _validated(self, kept: Kept) -> Answer | None:
        cassette = self._cassette
        is_unwanted = kept.provenance == "store" and kept.content.get("backup") not in (
            None,
            *self._seat.question.recovery.backups,
        )
        if "reply" in kept.content and not is_unwanted:
            try:
                answer = kept.answer_to(self._seat.question)
                if not self._is_unrated(kept):
                    return answer
                if cassette is not None and cassette.mode == "replay":
                    message = f"{cassette.file.title} has this answer without a confidence"
                    raise CassetteMissError(message, hint="Run in auto mode to ask again.")
            except InvalidReplyError as error:
                if self._seat.question.purpose.may_be_invalid or (cassette is not None and cassette.mode == "replay"):
                    self._context.channel.call.provenance = kept.provenance
                    message = f"the recorded reply does not fit: {error.message}"
                    raise InvalidReplyError(message, hint="Run in auto mode to ask again.") from None
        self._replaced = kept
        self._begun = kept if kept.provenance == "store" and "tool_turns" in kept.content else None
        return None

    async def _keep_turns(self, turns: Sequence[Message]) -> None:
        assert self._store is not None
        self._is_superseded = False
        self._replaced = await self._store.keep(self._seat, self._kept(turns, None), self._replaced)
        await self._store.prepare_to_keep()

    def _kept(self, tool_turns: Sequence[Message], reply: str | None, backup: str | None = None) -> Kept:
        usage = self._context.channel.call.usage
        kept = Kept.of(self._seat, tool_turns, reply, usage + self._begun.usage if self._begun else usage, backup)
        if tool_turns and (counts := self._samples.for_tools().counts()):
            kept.content["tool_samples"] = counts
        hooks, has_gap = self._seat.question.hooks, self._begun is not None and "rulings" not in self._begun.content
        if hooks and not has_gap and (tool_turns or self._seat.question.backend.is_harness):
            kept.content["rulings"] = list(hooks.rulings)
        if (harmless := kept.without_keys()) is not kept:
            self._context.channel.emit(Caution(_LOST_A_KEY))
        return harmless


def _server(question: Question, store: JobAnswers) -> Server:
    if question.purpose.is_vote:
        question = replace(question, settings={**question.settings, "temperature": 0})
    return store.server_of(question)


def _invalid_reply(question: Question, error: ModelCallError, exchange: Sequence[Message]) -> str | None:
    """One that is worth keeping, so that a finished job does not pay for the same failure at each run."""
    is_useful = question.purpose.may_be_invalid and isinstance(error, InvalidReplyError) and not question.tools
    return exchange[-1].text if is_useful and exchange and exchange[-1].role == "assistant" else None


def _has_run_tools_before_a_message(question: Question) -> bool:
    """Those are kept under the bare task, which a job that resumes may interrupt before it has been looked up."""
    turns = question.follow_up
    return any(turn.role == "tool" for turn in turns) and not any(turn.attachments for turn in turns)


def _was_never_edited_later(kept: Kept) -> bool:
    return "later" not in kept.content["history"]


def _in_step() -> Awaitable[None]:
    """Lets the rows that are ready do each stage together, while its code is in the cache. That saves a tenth."""
    return asyncio.sleep(0)


def _is_out_of_reach(error: ModelCallError) -> bool:
    """As for a colleague who has the cassette, but no key."""
    return isinstance(error, SharedCallError) and not isinstance(error, RunBudgetExceeded | CassetteError)


def _note_unrecorded(question: Question, context: CallContext) -> None:
    assert context.cassette is not None
    if context.cassette.mode == "replay":
        raise CassetteError(
            "this call can change things, so it is never recorded and cannot be replayed",
            hint="Only calls to a framework, with no MCP server and read_only tools alone, are recorded.",
        )
    if question.backend.is_harness or question.mcp_servers:
        cause = "an MCP server" if question.mcp_servers else f"the {question.backend.name} agent"
        advice = "Put its directive inside the procedures that need it."
    else:
        cause = "the tool " + next(tool.name for tool in question.tools if tool.risk != "read_only")
        advice = "Put > use: inside the procedures that need the tool, or give a harmless one the risk read_only."
    text = f"The cassette does not record calls with {cause}, which can change things. {advice}"
    context.channel.emit(Caution(text))
