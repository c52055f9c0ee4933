"""Turns the model calls of a `with` block into progress events."""

from __future__ import annotations

import asyncio
import inspect
import itertools
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Literal

from kedi_lang.calls.context import CallContext
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.question import Answer, CallKind, Question
from kedi_lang.model.secrets import redact
from kedi_lang.model.watching import Operation, watchers
from kedi_lang.observing.agent_events import AgentEvent, AgentMessageEvent, AgentRunStateEvent
from kedi_lang.observing.courier import Courier
from kedi_lang.observing.outcomes import is_news, outcome_of
from kedi_lang.system.forks import process_lock

_couriers: ContextVar[tuple[Courier, ...]] = ContextVar("kedi_couriers", default=())
_parent: ContextVar[str | None] = ContextVar("kedi_parent_run", default=None)
# By record, since a harness's messages arrive in the context of whoever started its process.
_under_way: dict[CallRecord, _AgentRun] = {}
_open_blocks: set[Courier] = set()
_lock = process_lock()


class observe_agent_events:
    """Gives `callback` an event whenever a model call of this `with` or `async with` block starts, speaks or ends.

    That includes the calls of rows, tools and subagents. The callback runs on a thread of its own and cannot change
    or hold up a call. Leaving the block waits until it has been given every event.
    """

    def __init__(self, callback: Callable[[AgentEvent], object]) -> None:
        if not callable(callback) or inspect.iscoroutinefunction(callback):
            hint = "Give a plain function of one event or, for async code, a kedi.AsyncAgentEventQueue()."
            raise ConfigurationError(f"the callback cannot be {callback!r}", hint=hint)
        self._callback = callback

    def __enter__(self) -> None:
        courier = Courier(self._callback)
        _couriers.set((*_couriers.get(), courier))
        with _lock:
            if not _open_blocks:
                watchers.append(_watch)
            _open_blocks.add(courier)

    def __exit__(self, *_: object) -> None:
        self._leave().close()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._leave().close)

    def _leave(self) -> Courier:
        *outer, courier = _couriers.get()
        _couriers.set(tuple(outer))
        for record, run in list(_under_way.items()):
            # After an interrupt, the loop may not have got round to a cancelled call yet.
            if record.is_cancelled and courier in run.couriers:
                run.end("cancelled")
        with _lock:
            _open_blocks.remove(courier)
            if not _open_blocks:
                watchers.remove(_watch)
        return courier


class _AgentRun:
    def __init__(self, question: Question, record: CallRecord) -> None:
        self.couriers, self.pieces = _couriers.get(), list[str]()
        self._about = record.run_id, _parent.get(), question.backend.name
        self._numbers, self._has_ended, self._lock = itertools.count(1), False, threading.Lock()

    def start(self) -> None:
        self._post(partial(AgentRunStateEvent, state="started"))

    def say(self, text: str, phase: Literal["commentary", "final"] = "commentary") -> None:
        def message(run_id: str, parent: str | None, adapter: str, sequence: int) -> AgentEvent:
            return AgentMessageEvent(run_id, parent, adapter, sequence, redact(text), f"{run_id}-{sequence}", phase)

        if phase == "final" or text.strip():
            self._post(message)

    def end(self, state: Literal["completed", "failed", "cancelled"]) -> None:
        self._post(partial(AgentRunStateEvent, state=state), is_last=True)

    def _post(self, event_of: Callable[..., AgentEvent], *, is_last: bool = False) -> None:
        with self._lock:
            if not self._has_ended:
                self._has_ended, event = is_last, event_of(*self._about, next(self._numbers))
                for courier in self.couriers:
                    courier.post(event)


def _watch(operation: Operation) -> Callable[[], None] | None:
    if operation.kind == "call" and _couriers.get():
        return _follow_call(operation, *operation.subject)
    if operation.kind == "request" and (run := _under_way.get(operation.subject[1].channel.call)):
        return partial(_report_reply, operation, run)
    if operation.kind == "text" and (run := _under_way.get(operation.subject[0])):
        if (piece := operation.subject[1]) is not None:
            run.pieces.append(piece)
        else:
            run.say("".join(run.pieces).strip())
            run.pieces.clear()
    return None


def _follow_call(call: Operation, question: Question, context: CallContext) -> Callable[[], None]:
    record, is_batched = context.channel.call, context.batch is not None
    run, token = _AgentRun(question, record), _parent.set(record.run_id)
    if not is_batched:
        _under_way[record] = run
        run.start()

    def end() -> None:
        _parent.reset(token)
        _under_way.pop(record, None)
        if not is_news(call, context):
            return
        if is_batched:
            run.start()
        answer: Answer | None = call.result
        for turn in answer.turns if answer and (is_batched or answer.provenance != "model") else ():
            if turn.tool_calls:
                run.say(turn.text)
        if answer is not None and question.kind is CallKind.RAW:
            run.say(answer.text, "final")
        run.end(outcome_of(call.error))

    return end


def _report_reply(request: Operation, run: _AgentRun) -> None:
    if request.result is not None and request.result.tool_calls:
        run.say(request.result.text)
