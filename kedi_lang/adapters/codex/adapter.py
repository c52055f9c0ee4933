"""Runs each call as one ephemeral thread in a Codex process of its own.

The SDK answers approvals and tools on the thread that reads the process, so calls that shared one would block each
other, and a tool that itself calls Codex would wait for ever.
"""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from functools import partial
from typing import Any

from codex_cli_bin import bundled_codex_path, bundled_path_dir  # type: ignore[import-untyped]
from openai_codex.client import CodexClient, CodexConfig
from openai_codex.errors import CodexError, JsonRpcError
from openai_codex.models import UnknownNotification
from pydantic import RootModel

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.codex.events import Events
from kedi_lang.adapters.codex.params import Json, earlier_items, thread_params, turn_input, turn_params
from kedi_lang.adapters.harness import settings
from kedi_lang.adapters.harness.coding_agent import CodingAgentAdapter
from kedi_lang.adapters.harness.processes import tethered, with_stderr
from kedi_lang.adapters.harness.turn import Turn
from kedi_lang.adapters.http_errors import detail_of
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.question import Answer, Question
from kedi_lang.system.loop import in_thread
from kedi_lang.version import __version__

_SECONDS_TO_INTERRUPT = 2.0


class CodexAdapter(CodingAgentAdapter, shortname="codex"):
    """Hands each call to Codex. Pass it as `agent=`."""

    async def generate(self, question: Question, channel: Channel) -> Answer:
        thread, options = thread_params(question, question.model or self.model), turn_params(question)
        timeout = settings.positive(question.settings, "timeout")
        turn, deadline = Turn(question, channel), asyncio.timeout(timeout)
        server = _Server(Events(turn), thread["cwd"])
        try:
            async with deadline:
                return await turn.run(server.converse(question, thread, options))
        except TimeoutError:
            if not deadline.expired():
                raise
            message = f"codex did not finish in {timeout:g} s"
            raise ModelCallError(message, hint="Raise timeout under > settings:.") from None
        finally:
            await server.close()


class _Server:
    """The SDK's client blocks, so each use of it gets a thread."""

    def __init__(self, events: Events, cwd: str) -> None:
        self._events, self._loop = events, asyncio.get_running_loop()
        self._running: tuple[str, str] | None = None
        search_path = os.pathsep.join(str(part) for part in (bundled_path_dir(), os.environ.get("PATH")) if part)
        config = CodexConfig(
            launch_args_override=tuple(tethered([str(bundled_codex_path()), "app-server", "--listen", "stdio://"])),
            cwd=cwd,
            env={"PATH": search_path},
            client_name="kedi",
            client_title="Kedi",
            client_version=__version__,
        )
        # The SDK's default handler accepts every command and file change.
        self._client = CodexClient(config, approval_handler=self._answer)

    async def converse(self, question: Question, thread: Json, options: Json) -> Answer:
        client = self._client
        try:
            client.start()
            await in_thread(client.initialize)
            thread_id = (await in_thread(partial(client.thread_start, thread))).thread.id
            if items := list(earlier_items(question)):
                history: Json = {"threadId": thread_id, "items": items}
                await in_thread(partial(client.request, "thread/inject_items", history, response_model=RootModel[Any]))
            turn_id = (await in_thread(partial(client.turn_start, thread_id, turn_input(question), options))).turn.id
            self._running = thread_id, turn_id
            while (reply := await self._events.hear(*await in_thread(partial(self._next_event, turn_id)))) is None:
                pass
        except JsonRpcError as error:
            message = f"codex refused the call: {detail_of(error.message)}"
            raise SharedCallError(message, hint="Check the settings and Codex's config.toml.") from None
        except (CodexError, OSError) as error:
            cause, _, stderr = str(error).partition(" stderr_tail=")
            message = with_stderr(f"codex stopped: {detail_of(cause).rstrip('.')}", stderr.splitlines())
            raise ModelCallError(message, hint="The next call starts it again.") from None
        self._running = None
        return reply

    async def close(self) -> None:
        try:
            if self._running is not None:
                interrupt = in_thread(partial(self._client.turn_interrupt, *self._running))
                with suppress(CodexError, OSError, ValueError):
                    await asyncio.wait_for(interrupt, _SECONDS_TO_INTERRUPT)
        finally:
            with suppress(OSError):
                await in_thread(self._client.close)

    def _next_event(self, turn_id: str) -> tuple[str, Json]:
        event = self._client.next_turn_notification(turn_id)
        if isinstance(event.payload, UnknownNotification):
            return event.method, event.payload.params
        return event.method, event.payload.model_dump(mode="json", by_alias=True, exclude_none=True)

    def _answer(self, method: str, params: Json | None) -> Json:
        return asyncio.run_coroutine_threadsafe(self._events.answer(method, params or {}), self._loop).result()
