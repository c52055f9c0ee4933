"""Runs each call as one Claude Code process."""

from __future__ import annotations

import asyncio
import errno
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from claude_agent_sdk import ClaudeSDKClient, ClaudeSDKError
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.claude.messages import reply_from
from kedi_lang.adapters.claude.options import options_for
from kedi_lang.adapters.harness.coding_agent import CodingAgentAdapter
from kedi_lang.adapters.harness.processes import STDERR_LINES, tethered, with_stderr
from kedi_lang.adapters.harness.turn import Turn
from kedi_lang.adapters.http_errors import detail_of
from kedi_lang.adapters.media_parts import anthropic_block
from kedi_lang.model.call_errors import ModelCallError, SharedCallError
from kedi_lang.model.question import Answer, Message, Question

_SECONDS_TO_INTERRUPT = 2.0
_POLL_SECONDS = 0.05


class _TetheredTransport(SubprocessCLITransport):
    """The SDK has no public way to put words before its command."""

    def _build_command(self) -> list[str]:
        return tethered(super()._build_command())


class ClaudeAdapter(CodingAgentAdapter, shortname="claude"):
    """Hands each call to Claude Code. Pass it as `agent=`."""

    async def generate(self, question: Question, channel: Channel) -> Answer:
        turn, stderr = Turn(question, channel), deque[str](maxlen=STDERR_LINES)
        options = options_for(question, question.model or self.model, turn, stderr.append)
        client, reply, cause = ClaudeSDKClient(options, _TetheredTransport("", options)), None, "it gave no result"
        try:
            await client.connect()
            reply = await turn.run(_converse(client, question, turn))
        except ClaudeSDKError as error:
            if getattr(error.__cause__, "errno", None) == errno.E2BIG:
                message = "the instructions or the schema are too long for Claude Code's command line"
                raise ModelCallError(message, hint="Linux allows 128 KiB each. Put long text in the prompt.") from None
            cause = detail_of(str(error).partition("\n")[0])
        finally:
            if reply is None:
                # Merely disconnecting would leave the turn running for seconds.
                with suppress(Exception):
                    await asyncio.wait_for(client.interrupt(), _SECONDS_TO_INTERRUPT)
            await client.disconnect()
        if reply is None:
            raise ModelCallError(with_stderr(f"claude stopped: {cause}", stderr), hint="The next call starts it again.")
        return reply


async def _converse(client: ClaudeSDKClient, question: Question, turn: Turn) -> Answer | None:
    if question.mcp_servers:
        await _await_servers(client)
    await client.query(_with_media(question.asked) if question.asked.has_media else question.prompt)
    return await reply_from(client.receive_response(), turn, is_structured=question.output is not None)


async def _with_media(asked: Message) -> AsyncIterator[dict[str, Any]]:
    content = list(map(anthropic_block, asked.content))
    yield {"type": "user", "message": {"role": "user", "content": content}, "parent_tool_use_id": None}


async def _await_servers(client: ClaudeSDKClient) -> None:
    """Claude Code would answer without the tools of a server that it cannot reach."""
    while any(server["status"] == "pending" for server in (await client.get_mcp_status())["mcpServers"]):
        await asyncio.sleep(_POLL_SECONDS)
    for server in (await client.get_mcp_status())["mcpServers"]:
        if server["status"] != "connected":
            cause = detail_of(server.get("error") or server["status"])
            message = f"claude cannot reach the MCP server {server['name']}: {cause}"
            raise SharedCallError(message, hint="Check its command or url under > mcp:.")
