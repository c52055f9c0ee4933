"""Turns a request into the options of one Claude Code process."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_args

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, PermissionMode, SdkMcpTool, create_sdk_mcp_server

from kedi_lang.adapters.harness import settings
from kedi_lang.adapters.harness.own_tools import Ending
from kedi_lang.adapters.harness.turn import Turn
from kedi_lang.model.limits import MAX_PROMPT_BYTES
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.question import Question
from kedi_lang.model.secrets import is_credential_name, remember_secret

OUTPUT_TOOL = "StructuredOutput"

_OWN_SERVER = "kedi"
# ToolSearch only loads the descriptions of other tools.
_READ_ONLY = frozenset({"Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch"})
# In these modes Claude Code refuses by rules of its own, which Kedi's approval must not overrule.
_RESTRICTING_MODES = ("plan", "dontAsk")
_SECONDS_TO_APPROVE = 24 * 3600
_RUN_IN_FOLDER = "import os, sys; os.chdir(sys.argv[1]); os.execvp(sys.argv[2], sys.argv[2:])"


def options_for(question: Question, model: str | None, turn: Turn, stderr: Callable[[str], None]) -> ClaudeAgentOptions:
    given = question.settings
    mode = settings.choice(given, "permission_mode", get_args(PermissionMode), "acceptEdits")
    own_tools = [f"mcp__{_OWN_SERVER}__{tool.name}" for tool in question.tools]
    # A hook, because the permission callback is not asked about what the mode or allowed_tools lets through.
    gate = partial(_gate, turn, {OUTPUT_TOOL, *own_tools}, mode)
    after = [HookMatcher(hooks=[partial(_report, turn, {OUTPUT_TOOL, *own_tools})], timeout=_SECONDS_TO_APPROVE)]
    reports: Any = {"PostToolUse": after, "PostToolUseFailure": after} if question.hooks else {}
    # The process ends with the turn, and work left in the background would be lost.
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", **settings.variables(given)}
    servers = _servers(question, turn, env)
    earlier = next((said.native for said in reversed(question.history or ()) if isinstance(said.native, str)), None)
    max_turns = settings.positive(given, "max_turns")
    effort: Any = "low" if question.effort == "minimal" else question.effort
    return ClaudeAgentOptions(
        model=model and model.removeprefix("anthropic:").removeprefix("anthropic/"),
        fallback_model=given.get("fallback_model"),
        effort=effort,
        system_prompt={
            "type": "preset",
            "preset": "claude_code",
            "append": question.instructions or "",
            # Otherwise a resumed session keeps the instructions of its first call.
            "snapshot": False,
        },
        output_format={"type": "json_schema", "schema": question.output.json_schema} if question.output else None,
        cwd=settings.folder(given),
        env=env,
        tools=settings.names(given, "tools"),
        allowed_tools=[*(settings.names(given, "allowed_tools") or ()), *own_tools],
        disallowed_tools=settings.names(given, "disallowed_tools") or [],
        permission_mode=mode,
        hooks={"PreToolUse": [HookMatcher(hooks=[gate], timeout=_SECONDS_TO_APPROVE, on_failure="block")], **reports},
        mcp_servers=servers,
        strict_mcp_config=True,
        # A project's settings can run commands that no approval sees.
        setting_sources=["user"],
        max_turns=None if max_turns is None else max(int(max_turns), 1),
        max_budget_usd=settings.positive(given, "max_budget_usd"),
        # A fork, so that a call that fails leaves the earlier session as it was.
        resume=earlier,
        fork_session=earlier is not None,
        extra_args={"no-session-persistence": None} if question.history is None else {},
        # Otherwise @path in a prompt reads that file, and /word runs a command.
        verbatim_prompts=True,
        include_partial_messages=True,
        max_buffer_size=4 * MAX_PROMPT_BYTES,
        stderr=stderr,
    )


async def _gate(turn: Turn, exempt: set[str], mode: str, event: Any, *_: object) -> Any:
    name, arguments = event["tool_name"], event["tool_input"]
    if name in exempt:
        return {}
    turn.show_tool(name, arguments)
    verdict = await turn.ask(name, arguments, "read_only" if name in _READ_ONLY else "mutating", event["tool_use_id"])
    output: dict[str, Any] = {"hookEventName": "PreToolUse"}
    if not verdict.is_allowed:
        reason = f"{name} was denied: {verdict.reason or 'the approval policy said no'}"
        output |= {"permissionDecision": "deny", "permissionDecisionReason": reason}
    elif mode not in _RESTRICTING_MODES:
        output["permissionDecision"] = "allow"
    if verdict.edited is not None:
        output["updatedInput"] = dict(verdict.edited)
    return {"hookSpecificOutput": output}


async def _report(turn: Turn, exempt: set[str], event: Any, *_: object) -> Any:
    if event["tool_name"] not in exempt:
        seconds, interrupted = event.get("duration_ms", 0) / 1000, event.get("is_interrupt", False)
        ending = Ending(event.get("tool_response"), event.get("error"), seconds, interrupted)
        await turn.tell(event["tool_use_id"], event["tool_name"], event["tool_input"], ending)
    return {}


def _servers(question: Question, turn: Turn, env: dict[str, str]) -> dict[str, Any]:
    """Adds to `env` the values that the servers' configuration refers to."""

    async def use_tool(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        text, has_failed = await turn.use_tool(name, arguments)
        return {"content": [{"type": "text", "text": text}], "is_error": has_failed}

    servers: dict[str, Any] = {}
    if question.tools:
        tools = [
            SdkMcpTool(
                tool.name, tool.description, {"properties": {}, **tool.json_schema}, partial(use_tool, tool.name)
            )
            for tool in question.tools
        ]
        servers[_OWN_SERVER] = create_sdk_mcp_server(_OWN_SERVER, tools=tools)
    for number, server in enumerate(question.mcp_servers, 1):
        is_free = server.name and server.name not in (*servers, _OWN_SERVER)
        servers[server.name if server.name and is_free else f"server{number}"] = _server(server.normalized(), env)
    # Otherwise the model sees only the names of their tools, until it searches for them.
    return {name: {**server, "alwaysLoad": True} for name, server in servers.items()}


def _server(server: McpServerSpec, env: dict[str, str]) -> dict[str, Any]:
    def by_reference(values: Mapping[str, str] | None) -> dict[str, str]:
        # The configuration travels on the command line, which every user of the machine can read.
        references = {}
        for name, value in (values or {}).items():
            if is_credential_name(name):
                remember_secret(value.split(" ")[-1])
            env[variable := f"KEDI_MCP_VALUE_{len(env)}"] = value
            references[name] = f"${{{variable}}}"
        return references

    if server.transport != "stdio":
        # A URL can hold a token too.
        address = by_reference({"url": server.url or ""})
        return {"type": server.transport, **address, "headers": by_reference(server.headers)}
    in_folder = [sys.executable, "-I", "-c", _RUN_IN_FOLDER, str(server.cwd)] if server.cwd else []
    words = [*in_folder, server.command, *server.args]
    return {"type": "stdio", "command": words[0], "args": words[1:], "env": by_reference(server.env)}
