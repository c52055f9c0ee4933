"""One call's place in a cassette: its sample number, its replay and its line."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import TypeAlias

from kedi_lang.calls.adapter import Channel
from kedi_lang.calls.admission import changes_things
from kedi_lang.calls.cassette.entries import Entry, call_id_of, identity, request_id_of, restored_turns, stored_turns
from kedi_lang.calls.cassette.errors import CassetteError, CassetteMissError
from kedi_lang.calls.cassette.misses import miss
from kedi_lang.calls.cassette.store import Cassette
from kedi_lang.calls.errors import InvalidReplyError, ModelCallError
from kedi_lang.calls.events import CallRecord
from kedi_lang.calls.request import EMBEDDED_MODEL, Answer, Hole, Request
from kedi_lang.calls.usage import Usage

Sketch: TypeAlias = Sequence[str | Hole | None]
"""A prompt's parts, with `None` for each substitution that still waits for another call."""

_RECORDED_FAILURES = {kind.__name__: kind for kind in (ModelCallError, InvalidReplyError)}


class Samples:
    """Numbers the identical calls of one cell, run or row in source order, so that thirty samples stay thirty."""

    def __init__(self, row: str | None = None) -> None:
        self.row = row
        self._counts: dict[str, int] = {}
        self._unnumbered: dict[Take, None] = {}
        self._for_tools: Samples | None = None
        self._lock = threading.Lock()

    def for_tools(self) -> Samples:
        """Calls made by tools count apart: a replay runs no tool, and must still give the others the same numbers."""
        with self._lock:
            self._for_tools = self._for_tools or Samples(f"{self.row or ''}/tools")
            return self._for_tools

    def reserve(self, cassette: Cassette, sketch: Sketch, journal: Cassette | None = None) -> Take:
        """Called as the statement is reached. An answer that only `journal` has is copied, not paid for again."""
        take = Take(self, cassette, sketch, journal)
        with self._lock:
            self._unnumbered[take] = None
        return take

    async def number(self, take: Take, text: str, request_id: str) -> int:
        """Waits only for the earlier calls whose prompts are still open and could turn out to be `text`."""
        while True:
            with self._lock:
                if (rival := self._rival(take, text)) is None:
                    sample = self._counts.get(request_id, 0)
                    self._counts[request_id] = sample + 1
                    break
                rival.followers.append(turn := Future[None]())
            await asyncio.wrap_future(turn)
        self.withdraw(take)
        return sample

    def withdraw(self, take: Take) -> None:
        with self._lock:
            self._unnumbered.pop(take, None)
            followers, take.followers = take.followers, []
        for turn in followers:
            if turn.set_running_or_notify_cancel():
                turn.set_result(None)

    def _rival(self, take: Take, text: str) -> Take | None:
        latest = None
        for other in self._unnumbered:
            if other is take:
                break
            # Threads have no source order between them, and a tool's call must not wait for what waits for the tool.
            if other.thread == take.thread and other.could_ask(text):
                latest = other
        return latest


class Take:
    def __init__(self, samples: Samples, cassette: Cassette, sketch: Sketch, journal: Cassette | None) -> None:
        self.thread = threading.get_ident()
        self.followers: list[Future[None]] = []
        self._samples, self._cassette, self._sketch, self._journal = samples, cassette, sketch, journal
        self._head: Entry | None = None

    def could_ask(self, text: str) -> bool:
        """Whether the prompt may turn out to be `text` once its substitutions have arrived."""
        start, end = self._known_ends
        return text.startswith(start) and text.endswith(end)

    @cached_property
    def _known_ends(self) -> tuple[str, str]:
        texts = [f"[{part.name}]" if isinstance(part, Hole) else part for part in self._sketch]
        gaps = [index for index, text in enumerate(texts) if text is None]
        start, end = (texts[: gaps[0]], texts[gaps[-1] :]) if gaps else (texts, [])
        return "".join(filter(None, start)), "".join(filter(None, end))

    def release(self) -> None:
        """Called when the call is over, however it ended."""
        self._samples.withdraw(self)

    async def replay(self, request: Request, channel: Channel) -> Answer | None:
        """The recorded answer, or `None` if the call is to be made."""
        cassette, row = self._cassette, self._samples.row
        if changes_things(request):
            self.release()
            if cassette.mode == "replay":
                raise CassetteError(
                    "this call can change things, so it is never recorded and cannot be replayed",
                    hint="Only calls to a framework, with no MCP server and read_only tools alone, are recorded.",
                )
            return None
        asked = identity(request, channel.call.model)
        sample = await self._samples.number(self, request.text, request_id := request_id_of(asked))
        call_id = call_id_of(request_id, row, sample)
        if (found := cassette.find(call_id)) is None or "reply" not in found:
            found = self._adopted(call_id) or found
        if found is not None and (cassette.mode != "refresh" or call_id in cassette.made_here):
            try:
                return _replayed(found, request, channel.call)
            except ModelCallError:
                if cassette.mode == "replay":
                    channel.call.replayed = True
                    raise
        self._refuse_silent_switch(request, channel.call.model)
        if cassette.mode == "replay":
            raise miss(cassette, asked, sample)
        cassette.prepare_to_record()
        self._head = {"id": call_id, **({"row": row} if row else {}), "sample": sample, "request": asked}
        return None

    def record(self, answer: Answer, call: CallRecord) -> None:
        tool_turns = answer.turn[1:-1]
        self._append({**({"tool_turns": stored_turns(tool_turns)} if tool_turns else {}), "reply": answer.text}, call)

    def record_failure(self, error: ModelCallError, call: CallRecord) -> None:
        if type(error) in _RECORDED_FAILURES.values():
            self._append({"failure": {"kind": type(error).__name__, "message": error.message}}, call)

    def _adopted(self, call_id: str) -> Entry | None:
        if self._journal is None or self._cassette.mode != "auto" or self._journal.mode != "auto":
            return None
        if (entry := self._journal.find(call_id)) is None or "reply" not in entry:
            return None
        self._cassette.append(entry)
        return entry

    def _append(self, outcome: Entry, call: CallRecord) -> None:
        if self._head is not None:
            if self._cassette.mode == "refresh" and "reply" in outcome:
                self._cassette.made_here.add(self._head["id"])
            usage = {"input_tokens": call.usage.input_tokens, "output_tokens": call.usage.output_tokens}
            self._cassette.append({**self._head, **outcome, "usage": usage})

    def _refuse_silent_switch(self, request: Request, model: str) -> None:
        cassette = self._cassette
        is_fallback = request.model is None and model == EMBEDDED_MODEL
        if is_fallback and cassette.models and model not in cassette.models and not cassette.is_journal:
            recorded = sorted(cassette.models)
            raise CassetteMissError(
                f"no model is set, and {cassette.title} holds calls to {', '.join(recorded)}",
                hint=f"Add > model: {recorded[0]} above, or name the embedded model: > model: {EMBEDDED_MODEL}",
            )


def _replayed(entry: Entry, request: Request, call: CallRecord) -> Answer:
    if "reply" not in entry:
        kind = _RECORDED_FAILURES.get(str(entry["failure"].get("kind")), ModelCallError)
        raise kind(entry["failure"]["message"], hint="This failure was recorded. Run in auto mode to try again.")
    hint = "Run in auto mode to ask again."
    try:
        turns = restored_turns(entry)
        answer = request.answered(turns)
        call.recorded_usage = Usage(**entry.get("usage", {}))
    except InvalidReplyError as error:
        raise InvalidReplyError(f"the recorded reply does not fit: {error.message}", hint=hint) from None
    call.replayed, call.exchange = True, turns
    return answer
