"""Kedi's side of one turn of a coding agent: its tools, its approvals and what the user sees meanwhile."""

from __future__ import annotations

import asyncio
import contextvars
import json
from collections.abc import Awaitable, Mapping
from typing import Any, NamedTuple, TypeVar

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.harness.own_tools import Ending, OwnTools
from kedi_lang.adapters.tool_turns import ToolRunner
from kedi_lang.model.events import ToolUsed
from kedi_lang.model.question import Question, Risk
from kedi_lang.model.secrets import redact
from kedi_lang.model.watching import tell

T = TypeVar("T")


class Verdict(NamedTuple):
    is_allowed: bool
    reason: str | None = None
    edited: Mapping[str, Any] | None = None


_STOPPED = "the turn was stopped"


class Turn:
    """An SDK reports an exception in a callback to the model, or not at all. Here it ends the turn instead."""

    def __init__(self, question: Question, channel: Channel) -> None:
        self._question, self._channel = question, channel
        self._tools = ToolRunner(question.tools, channel)
        self._ended: asyncio.Future[BaseException | None] = asyncio.get_running_loop().create_future()
        self._has_spoken = False
        self._own_tools = None if question.hooks is None else OwnTools(question.hooks)
        # An SDK calls back in a context that knows nothing of this call.
        self._context = contextvars.copy_context()

    async def run(self, work: Awaitable[T]) -> T:
        """The result of `work`, unless a tool or an approval handler fails first."""
        task = asyncio.ensure_future(work)
        try:
            await self._until_ended(task)
            if self._ended.done() and (failure := self._ended.result()):
                raise failure
            return task.result()
        finally:
            self._end(None)

    async def use_tool(self, name: str, arguments: object, call_id: str = "") -> tuple[str, bool]:
        """What the model is told, and whether that is a failure."""
        if self._ended.done():
            return _STOPPED, True
        return await self._served(self._tools.outcome(name, json.dumps(arguments), call_id), (_STOPPED, True))

    async def ask(self, name: str, arguments: Mapping[str, Any], risk: Risk, call_id: str = "") -> Verdict:
        """Whether one of the agent's own tools may run."""
        if self._own_tools is None or self._ended.done():
            return await self._approval(name, arguments, risk)
        said = await self._served(self._own_tools.before(call_id, name, arguments, risk), {"deny": _STOPPED})
        if "deny" in said:
            return Verdict(False, said["deny"])
        verdict = await self._approval(name, said.get("edit", arguments), risk)
        return verdict if verdict.edited is not None else verdict._replace(edited=said.get("edit"))

    async def tell(self, call_id: str, name: str, arguments: Mapping[str, Any], ending: Ending) -> None:
        """One of the agent's own tools has run."""
        if self._own_tools is not None and not self._ended.done():
            await self._served(self._own_tools.after(call_id, name, arguments, ending), None)

    async def _approval(self, name: str, arguments: Mapping[str, Any], risk: Risk) -> Verdict:
        if self._ended.done():
            return Verdict(False, _STOPPED)
        if self._question.approve is None:
            return Verdict(risk == "read_only", "no approval policy is set")
        decision = await self._served(self._question.approve(name, arguments, risk), None)
        if decision is None:
            return Verdict(False, _STOPPED)
        return Verdict(decision.action != "deny", decision.reason, decision.arguments)

    def show_tool(self, name: str, arguments: object) -> None:
        show_tool(self._channel, name, arguments)

    def show_text(self, text: str) -> None:
        self._has_spoken = True
        tell("text", (self._channel.call, text))
        if self._channel.streaming:
            self._channel.stream(text)

    def end_message(self) -> None:
        """Something else follows the text so far, which is therefore not the reply."""
        tell("text", (self._channel.call, None))

    def begin_message(self) -> None:
        if self._has_spoken:
            self.show_text("\n\n")

    async def _served(self, work: Awaitable[T], otherwise: T) -> T:
        task = self._context.run(asyncio.ensure_future, work)
        await self._until_ended(task)
        if not task.done() or task.cancelled():
            return otherwise
        if (failure := task.exception()) is None:
            return task.result()
        self._end(failure)
        return otherwise

    async def _until_ended(self, task: asyncio.Future[Any]) -> None:
        try:
            await asyncio.wait([task, self._ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()

    def _end(self, failure: BaseException | None) -> None:
        if not self._ended.done():
            self._ended.set_result(failure)


def show_tool(channel: Channel, name: str, arguments: object) -> None:
    channel.emit(ToolUsed(channel.call, redact(name), redact(json.dumps(arguments, ensure_ascii=False))))
