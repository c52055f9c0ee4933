"""One session's connections to MCP servers, whose tools every framework gets alike."""

from __future__ import annotations

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib import import_module
from typing import IO, Any
from urllib.parse import urlsplit

from kedi_lang.adapters.tool_turns import result_text
from kedi_lang.agents.tools import Tool, ToolOptions
from kedi_lang.model.call_errors import MissingExtraError, ModelCallError, SharedCallError
from kedi_lang.model.identity import digest
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.secrets import remember_setting_secrets

_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER = 60, 600
_STDERR_BYTES_QUOTED = 1500
_OPTIONS = ToolOptions(guards_secret_files=True)
_LONGEST_NAME, _DIGEST_DIGITS = 64, 6


class _McpTool(Tool):
    """MCP allows names that providers refuse. The model gets an alias, and approval the server's own name."""

    origin = "mcp"

    @property
    def alias(self) -> str:
        alias = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)
        if alias != self.name or len(alias) > _LONGEST_NAME:
            # The digest keeps `stock.count` apart from `stock_count`.
            alias = f"{alias[: _LONGEST_NAME - _DIGEST_DIGITS - 1]}_{digest(self.name, _DIGEST_DIGITS)}"
        return alias


class McpConnections:
    """Used on the background loop."""

    def __init__(self) -> None:
        self._open: list[_Connection] = []
        self.unreachable: list[McpServerSpec] = []

    async def tools(self, server: McpServerSpec) -> list[Tool]:
        connection = next((one for one in self._open if one.server == server and one.is_open), None)
        if connection is None:
            self._open = [*(one for one in self._open if not one.task.done()), connection := _Connection(server)]
        try:
            self.unreachable = [other for other in self.unreachable if other != server]
            return await asyncio.shield(connection.tools)
        except ModelCallError:
            self.unreachable.append(server)
            raise

    async def aclose(self) -> None:
        for connection in self._open:
            connection.close()
        await asyncio.gather(*(connection.task for connection in self._open), return_exceptions=True)


class _Connection:
    """Lives in a task of its own, because the SDK's contexts must be left by the task that entered them."""

    def __init__(self, server: McpServerSpec) -> None:
        self.server, self._loop = server, asyncio.get_running_loop()
        self._label = server.name or server.command or urlsplit(server.url or "").netloc.rpartition("@")[2]
        self.tools: asyncio.Future[list[Tool]] = self._loop.create_future()
        self._closing = asyncio.Event()
        self.task = self._loop.create_task(self._live())

    @property
    def is_open(self) -> bool:
        return not (self._closing.is_set() or self.task.done())

    def close(self) -> None:
        self._closing.set()
        if not self.tools.done():
            self.task.cancel()

    async def _live(self) -> None:
        # A file, so that a talkative server neither blocks on a full pipe nor writes into the notebook.
        with tempfile.TemporaryFile("w+", errors="replace") as stderr:
            try:
                async with asyncio.timeout(_SECONDS_TO_CONNECT) as deadline, _client(self.server, stderr) as client:
                    found = [self._tool(client, listed) async for listed in _listed_tools(client)]
                    deadline.reschedule(None)
                    self.tools.set_result(found)
                    await self._closing.wait()
            except Exception as error:
                if not self.tools.done():
                    self.tools.set_exception(
                        error if isinstance(error, MissingExtraError) else self._failure(error, stderr)
                    )

    def _tool(self, client: Any, listed: Any) -> Tool:
        call = partial(self._call, client, listed.name)
        return _McpTool(listed.name, listed.description or "", listed.input_schema, call, _OPTIONS)

    def _call(self, client: Any, name: str, /, **arguments: Any) -> str:
        try:
            result = asyncio.run_coroutine_threadsafe(client.call_tool(name, arguments), self._loop).result()
        except Exception as error:
            if getattr(error, "code", None) == import_module("mcp.types").INVALID_PARAMS:
                raise ValueError(str(error)) from None
            self._loop.call_soon_threadsafe(self.close)
            message = f"the MCP server {self._label} failed in {name}: {_innermost(error)}"
            raise ModelCallError(message, hint="The next call connects to it again.") from None
        texts = [getattr(part, "text", None) or f"[{part.type} content left out]" for part in result.content]
        text = "\n".join(texts) or result_text(result.structured_content)
        if result.is_error:
            raise ValueError(text)
        return text

    def _failure(self, error: Exception, stderr: IO[str]) -> SharedCallError:
        stderr.seek(max(stderr.seek(0, 2) - _STDERR_BYTES_QUOTED, 0))
        said = stderr.read().strip()
        cause = f"it did not answer in {_SECONDS_TO_CONNECT} s" if type(error) is TimeoutError else _innermost(error)
        message = f"cannot connect to the MCP server {self._label}: {cause}" + (f"\nIt wrote: {said}" if said else "")
        return SharedCallError(message, hint="Check the command or url under > mcp:.")


@asynccontextmanager
async def _client(server: McpServerSpec, stderr: IO[str]) -> AsyncIterator[Any]:
    try:
        mcp, stdio, sse, http = await asyncio.to_thread(_sdk)
    except ImportError:
        raise MissingExtraError("> mcp:", "mcp") from None
    remember_setting_secrets({"env": server.env, "extra_headers": server.headers})
    headers = dict(server.headers or {})
    async with AsyncExitStack() as stack:
        if server.transport == "stdio":
            command = stdio.StdioServerParameters(
                command=server.command, args=list(server.args), env=server.env, cwd=server.cwd
            )
            transport = stdio.stdio_client(command, errlog=stderr)
        elif server.transport == "sse":
            transport = sse.sse_client(server.url, headers)
        else:
            http_client = await stack.enter_async_context(sse.create_mcp_http_client(headers))
            transport = http.streamable_http_client(server.url, http_client=http_client)
        yield await stack.enter_async_context(mcp.Client(transport, read_timeout_seconds=_SECONDS_TO_ANSWER))


def _sdk() -> list[Any]:
    return [import_module(f"mcp{part}") for part in ("", ".client.stdio", ".client.sse", ".client.streamable_http")]


async def _listed_tools(client: Any) -> AsyncIterator[Any]:
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        for listed in page.tools:
            yield listed
        if not (cursor := page.next_cursor):
            return


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
