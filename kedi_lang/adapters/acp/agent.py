"""One running ACP agent, shared by the calls that name the same command, folder and variables."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from kedi_lang.adapters.harness.processes import tethered, with_stderr
from kedi_lang.adapters.http_errors import detail_of
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.version import __version__

Json = dict[str, Any]

_STDERR_BYTES = 65_536
_SECONDS_TO_EXIT = 1.0
_AUTH_REQUIRED = -32000


class Agent:
    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.name = name
        self.listeners: dict[str, Callable[[Json], None]] = {}
        """By session id."""
        self.prompt_capabilities: Json = {}
        self._process, self._input = process, process.stdin
        self._stderr = b""
        # Always read, because an agent blocks once the pipe is full.
        self._draining = asyncio.create_task(self._drain(process.stderr))
        self._connection = Connection(self._answer, process.stdin, process.stdout)
        self._closing: asyncio.Task[None] | None = None

    @classmethod
    async def start(cls, command: Sequence[str], cwd: str, env: Mapping[str, str], seconds: float) -> Agent:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *tethered(command), stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env={**os.environ, **env}
        )
        agent = cls(f"the ACP agent {os.path.basename(command[0])}", process)
        client = {"name": "kedi", "version": __version__}
        greeting = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client}
        try:
            reply = await agent.request("initialize", greeting, seconds)
            match reply:
                case {"agentCapabilities": {"promptCapabilities": dict(capabilities)}}:
                    agent.prompt_capabilities = capabilities
            if (version := reply.get("protocolVersion")) != PROTOCOL_VERSION:
                raise ModelCallError(f"{agent.name} speaks protocol version {version}, not {PROTOCOL_VERSION}")
        except BaseException as error:
            await agent.close()
            if not isinstance(error, ModelCallError):
                raise
            hint = "Check that command starts an agent that speaks ACP on its standard input and output."
            raise SharedCallError(error.message, hint=hint) from None
        return agent

    @property
    def is_alive(self) -> bool:
        return self._closing is None and self._process.returncode is None

    async def request(self, method: str, params: Json, seconds: float | None) -> Json:
        """An agent that leaves it unanswered for `seconds` is closed."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                result = await self._connection.send_request(method, params)
        except RequestError as error:
            message = f"{self.name} refused {method}: {detail_of(error)} {detail_of(error.data)}".rstrip()
            if error.code == _AUTH_REQUIRED:
                raise SharedCallError(message, hint="Sign in with the agent's own command first.") from None
            raise ModelCallError(message, hint="See the agent's own documentation and logs.") from None
        except TimeoutError:
            fault = f"did not answer {method} in {time.monotonic() - started:.0f} s"
            await self.close()
        except ConnectionError:
            await self.close()
            fault = f"disconnected during {method} (exit status {self._process.returncode})"
        else:
            return result if isinstance(result, dict) else {}
        lines = self._stderr.decode(errors="replace").splitlines()
        raise ModelCallError(with_stderr(f"{self.name} {fault}", lines), hint="The next call starts it again.")

    async def cancel(self, session: str) -> None:
        await self._connection.send_notification("session/cancel", {"sessionId": session})

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        self._input.close()
        try:
            await asyncio.wait_for(self._process.wait(), _SECONDS_TO_EXIT)
        except TimeoutError:
            with suppress(ProcessLookupError):
                self._process.terminate()
            # A process that left the agent's group may hold the pipes open for ever.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 3 * _SECONDS_TO_EXIT)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._draining, _SECONDS_TO_EXIT)
        with suppress(ConnectionError):
            await self._connection.close()

    async def _drain(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(_STDERR_BYTES):
            self._stderr = (self._stderr + chunk)[-_STDERR_BYTES:]

    async def _answer(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission":
            return {"outcome": {"outcome": "cancelled"}}
        if not is_notification:
            raise RequestError.method_not_found(method)
        match method, params:
            case "session/update", {"sessionId": str(session), "update": dict(update)} if session in self.listeners:
                self.listeners[session](update)
        return None
