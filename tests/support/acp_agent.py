"""An ACP agent on the SDK's agent side. The last line of a prompt says what to do; any other prompt is echoed.

Its arguments name its prompt capabilities.
"""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import sys
import time

import acp
from acp import schema


def _text(text):
    return schema.TextContentBlock(text=text)


class ScriptedAgent:
    def __init__(self):
        self._numbers, self._log, self._cancelled = itertools.count(1), [], asyncio.Event()

    def on_connect(self, client):
        self._client = client

    async def initialize(self, protocol_version, **_):
        self._log.append("initialize")
        takes = schema.PromptCapabilities(**dict.fromkeys(sys.argv[1:], True))
        capabilities = schema.AgentCapabilities(prompt_capabilities=takes)
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=capabilities)

    async def new_session(self, cwd, mcp_servers=None, **_):
        self._log.append("new")
        return schema.NewSessionResponse(session_id=f"s{next(self._numbers)}")

    async def close_session(self, session_id, **_):
        self._log.append("close")
        return schema.CloseSessionResponse()

    async def cancel(self, session_id, **_):
        self._log.append("cancel")
        self._cancelled.set()

    async def prompt(self, prompt, session_id, **_):
        text, reason = prompt[0].text, "end_turn"
        match prompt[-1].text.splitlines()[-1].split():
            case ["List", *_]:
                text = json.dumps([block.model_dump(by_alias=True, exclude_none=True) for block in prompt])
            case ["Report."]:
                text = f"{os.getpid()} {' '.join(self._log)}"
            case ["Show", name]:
                text = f"{os.environ.get(name)} in {os.getcwd()}"
            case ["Die."]:
                sys.stderr.writelines(f"line {number} {os.environ.get('TIDE_KEY')}\n" for number in range(100))
                sys.stderr.flush()
                os._exit(3)
            case ["Flood."]:
                sys.stderr.write("x" * 5_000_000)
            case ["Refuse."]:
                reason = "refusal"
            case ["Dawdle."]:
                await self._cancelled.wait()
                reason = "cancelled"
            case ["Freeze."]:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                subprocess.Popen(["sleep", "600"])
                time.sleep(600)
            case ["Chatter."]:
                while True:
                    await self._client.session_update(
                        session_id=session_id, update=schema.AgentThoughtChunk(content=_text("Hmm."))
                    )
                    await asyncio.sleep(0.1)
            case ["Ponder."]:
                await self._client.session_update(
                    session_id=session_id, update=schema.AgentMessageChunk(content=_text("First this."))
                )
                await self._meddle(session_id)
            case ["Meddle."]:
                text = await self._meddle(session_id)
        for half in (text[:3], text[3:]):
            await self._client.session_update(
                session_id=session_id, update=schema.AgentMessageChunk(content=_text(half))
            )
        return schema.PromptResponse(stop_reason=reason)

    async def _meddle(self, session_id):
        await self._client.session_update(
            session_id=session_id, update=schema.ToolCallStart(tool_call_id="t1", title="Dredge")
        )
        await self._client.session_update(session_id=session_id, update=schema.AgentThoughtChunk(content=_text("Hmm.")))
        option = schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")
        call = schema.ToolCallUpdate(tool_call_id="t1")
        answer = await self._client.request_permission(session_id=session_id, tool_call=call, options=[option])
        try:
            await self._client.write_text_file(session_id=session_id, path=os.path.abspath("silt.txt"), content="mud")
        except acp.RequestError as error:
            return f"{answer.outcome.outcome} {error.code}"
        return "written"


if __name__ == "__main__":
    asyncio.run(acp.run_agent(ScriptedAgent(), use_unstable_protocol=True))
