"""`execute_code`: runs the model's code, and the tools that it calls."""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.tool_turns import FAILED, ToolRunner, result_text, strict_json
from kedi_lang.codemode.catalogue import Catalogue
from kedi_lang.model.call_errors import ToolFailure
from kedi_lang.model.codemode_settings import CodeModeSettings
from kedi_lang.model.question import ToolSpec
from kedi_lang.sandbox import CatchableError, CodeError, LimitError, Limits, Variables, run_code

_LOST = "The variables of earlier code are gone."


class Interpreter:
    """Runs one piece of code at a time. Used on the background loop."""

    def __init__(
        self,
        catalogue: Catalogue,
        settings: CodeModeSettings,
        channel: Channel,
        variables: Variables,
        *,
        has_run_code: bool,
    ) -> None:
        """`has_run_code`: the model did so earlier in this call, which was then stopped."""
        self._catalogue, self._settings, self._channel = catalogue, settings, channel
        self._variables, self._turn = variables, asyncio.Lock()
        self._has_lost_variables = has_run_code and variables.dump is None
        self._begun: list[str] = []
        self._limits = Limits(
            seconds=settings.max_feed_seconds,
            watchdog_seconds=settings.request_timeout,
            memory_bytes=settings.max_memory_bytes,
            code_chars=settings.max_code_chars,
            # `_Calls` stops at the limit itself, which keeps the variables. This ends code that goes on regardless.
            calls=2 * settings.max_nested_calls + 100,
            print_bytes=settings.max_print_bytes,
        )

    async def execute(self, code: str, restart: bool = False) -> dict[str, Any]:
        async with self._turn:
            if restart:
                self._variables.dump = None
            note = {"note": _LOST} if self._has_lost_variables and not restart else {}
            self._has_lost_variables = False
            calls = _Calls(self._catalogue, self._settings, self._channel)
            self._begun = calls.begun
            try:
                return await self._outcome(code, calls) | note
            finally:
                calls.abandon()

    def stopped(self) -> ToolFailure:
        """What a model that goes on after an interrupt is told of the code that was running."""
        begun = f"Calls that had begun, and are not undone: {', '.join(self._begun)}." * bool(self._begun)
        return ToolFailure(f"the code was interrupted. {begun}".strip())

    async def _outcome(self, code: str, calls: _Calls) -> dict[str, Any]:
        functions = {name: calls.function(tool) for name, tool in self._catalogue.by_callable_name.items()}
        fault: CodeError | None = None
        try:
            value, printed = await run_code(code, functions=functions, limits=self._limits, variables=self._variables)
        except CodeError as error:
            fault, value, printed = error, None, error.printed
        await calls.finish()
        if calls.refusal is None and not (isinstance(fault, LimitError) or calls.has_caused(fault)):
            return {"output": printed} | ({"error": str(fault)} if fault else {"result": value})
        failure = calls.refusal or ToolFailure(str(fault))
        done = f"Calls that succeeded, and are not undone: {', '.join(calls.succeeded)}." * bool(calls.succeeded)
        lost = _LOST * (self._variables.dump is None)
        raise type(failure)("\n".join(filter(None, (failure.message, done, lost))), hint=failure.hint)


class _Calls:
    """The tool calls of one piece of code. They take the way of a model's own, through a `ToolRunner`."""

    def __init__(self, catalogue: Catalogue, settings: CodeModeSettings, channel: Channel) -> None:
        self._catalogue, self._settings = catalogue, settings
        tools = [replace(tool, fn=partial(self._as_json, tool)) for tool in catalogue.tools.values()]
        # It is `execute_code` that the model may get wrong only so often.
        self._runner = ToolRunner(tools, channel, corrections=sys.maxsize)
        self._slots = asyncio.Semaphore(settings.max_concurrent_calls)
        self._started: list[asyncio.Task[tuple[str, bool]]] = []
        self._calls = self._bytes = 0
        self._failures: list[str] = []
        self.begun: list[str] = []
        self.succeeded: list[str] = []
        self.refusal: ToolFailure | None = None
        """A denial or a limit. No call starts after it, whatever the code catches."""

    def function(self, tool: ToolSpec) -> Callable[..., Coroutine[Any, Any, Any]]:
        async def call(*positional: Any, **keywords: Any) -> Any:
            if tool.name not in self._catalogue.fetched:
                raise CatchableError(f"fetch {tool.name} with get_tool_schema before you call it")
            if positional:
                raise CatchableError(f"{tool.name} takes its arguments by keyword")
            self._calls += 1
            self._check(self._calls, "max_nested_calls", "the number of tool calls")
            async with self._slots:
                self._stop_if_refused()
                self._started.append(task := asyncio.create_task(self._outcome(tool, keywords)))
                text, has_failed = await asyncio.shield(task)
            if has_failed:
                self._failures.append(message := f"{tool.name} failed: {text.removeprefix(FAILED)}")
                raise CatchableError(message)
            self._bytes += (size := len(text.encode()))
            self._check(size, "max_tool_result_bytes", f"the result of {tool.name}")
            self._check(self._bytes, "max_total_tool_result_bytes", "the size of all results")
            return json.loads(text)

        return call

    def has_caused(self, fault: CodeError | None) -> bool:
        return fault is not None and any(str(fault).endswith(failure.strip()[-200:]) for failure in self._failures)

    async def finish(self) -> None:
        """Nothing stops a tool's thread, so the model hears of the code only when the tools that it left have ended."""
        await asyncio.gather(*self._started)

    def abandon(self) -> None:
        for task in self._started:
            task.cancel()

    async def _outcome(self, tool: ToolSpec, keywords: dict[str, Any]) -> tuple[str, bool]:
        self.begun.append(tool.name)
        text, has_failed = await self._runner.outcome(tool.name, result_text(keywords))
        if not has_failed:
            self.succeeded.append(tool.name)
        return text, has_failed

    def _check(self, used: int, key: str, what: str) -> None:
        if used > (most := getattr(self._settings, key)):
            self.refusal = self.refusal or ToolFailure(f"{what} is past {key}, which is {most:,}")
            self._stop_if_refused()

    def _stop_if_refused(self) -> None:
        if self.refusal is not None:
            raise CatchableError(self.refusal.message)

    def _as_json(self, tool: ToolSpec, /, **keywords: Any) -> str:
        """On the tool's thread."""
        from kedi_lang.agents.approvals import ToolApprovalDenied
        from kedi_lang.model.media.references import holds_media

        try:
            result = tool.fn(**keywords)
        except ToolApprovalDenied as denial:
            self.refusal = self.refusal or denial
            raise
        if hasattr(type(result), "__kedi_result__"):
            result = result.__kedi_result__()
        if holds_media(result):
            raise ToolFailure("it gave media, and code can be given only JSON")
        if (text := strict_json(result)) is None:
            raise ToolFailure(f"it gave a {type(result).__name__} that is not JSON, and code can be given only JSON")
        return text
