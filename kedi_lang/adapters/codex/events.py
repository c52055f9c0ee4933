"""Answers what Codex asks during a turn, and follows what it reports."""

from __future__ import annotations

import asyncio
import re
from collections import defaultdict
from contextlib import suppress

from kedi_lang.adapters.codex.params import Json
from kedi_lang.adapters.harness.own_tools import Ending
from kedi_lang.adapters.harness.turn import Turn
from kedi_lang.adapters.http_errors import detail_of, refused
from kedi_lang.model.call_errors import ModelCallError, SharedCallError, TransientCallError
from kedi_lang.model.question import Answer
from kedi_lang.model.usage import Usage

_SECONDS_FOR_ITEM = 5.0
_STATUS = re.compile(r"\bstatus:? (\d{3})\b")
_SIGN_IN = "Sign in with codex login, or check the key of its model provider."
_SHARED = {
    "unauthorized": _SIGN_IN,
    "modelNotFound": "Check the model's name.",
    "usageLimitExceeded": "Check the account's usage limit.",
}
_REFUSALS: dict[str, Json] = {
    "item/permissions/requestApproval": {"permissions": {}, "scope": "turn"},
    "item/tool/requestUserInput": {"answers": {}},
    "mcpServer/elicitation/request": {"action": "decline", "content": None},
}


class Events:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._text, self._usage = "", Usage()
        self._items: list[Json] = []
        self._changes: defaultdict[str, asyncio.Future[list[Json]]] = defaultdict(asyncio.Future)

    async def answer(self, method: str, params: Json) -> Json:
        match method:
            case "item/tool/call":
                text, has_failed = await self._turn.use_tool(params["tool"], params["arguments"], params["callId"])
                return {"contentItems": [{"type": "inputText", "text": text}], "success": not has_failed}
            case "item/commandExecution/requestApproval":
                shown = ("command", "cwd", "reason", "networkApprovalContext", "additionalPermissions")
                return await self._decision(
                    "shell", {key: params[key] for key in shown if params.get(key)}, params["itemId"]
                )
            case "item/fileChange/requestApproval":
                # The request names only an item, whose notification reaches the loop by another thread.
                with suppress(TimeoutError):
                    changes = await asyncio.wait_for(asyncio.shield(self._changes[params["itemId"]]), _SECONDS_FOR_ITEM)
                    return await self._decision("apply_patch", {"changes": changes}, params["itemId"])
        return _REFUSALS.get(method, {"decision": "decline"})

    async def hear(self, method: str, params: Json) -> Answer | None:
        """Gives the reply once the turn is over."""
        match method, params:
            case "item/started", {"item": item}:
                self._turn.end_message()
                self._show(item)
            case "item/agentMessage/delta", {"delta": text}:
                self._turn.show_text(text)
            case "item/completed", {"item": {"type": "agentMessage", "text": text}}:
                self._text = text
            case "item/completed", {"item": item} if item.get("status") != "declined" and (used := _tool_of(item)):
                await self._turn.tell(item["id"], *used, _ending(item))
            case "rawResponseItem/completed", {"item": item} if item.get("role", "assistant") == "assistant":
                self._items.append(item)
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": total}}:
                self._usage = Usage(total["inputTokens"], total["outputTokens"], total["cachedInputTokens"])
            case "error", {"error": error, "willRetry": True} if isinstance(_failure(error), SharedCallError):
                raise _failure(error)
            case "turn/completed", {"turn": {"status": "completed"}}:
                return Answer(self._text, self._usage, native=self._items)
            case "turn/completed", {"turn": turn}:
                raise _failure(turn.get("error") or {"message": f"the turn was {turn['status']}"})
        return None

    def _show(self, item: Json) -> None:
        match item["type"]:
            case "agentMessage":
                self._turn.begin_message()
            case "commandExecution":
                self._turn.show_tool("shell", {"command": item["command"]})
            case "fileChange":
                self._turn.show_tool("apply_patch", {"paths": [change["path"] for change in item["changes"]]})
                if not self._changes[item["id"]].done():
                    self._changes[item["id"]].set_result(item["changes"])
            case "mcpToolCall":
                self._turn.show_tool(f"{item['server']}.{item['tool']}", item.get("arguments"))
            case "webSearch":
                self._turn.show_tool("web_search", {"query": item.get("query")})

    async def _decision(self, name: str, arguments: Json, call_id: str) -> Json:
        verdict = await self._turn.ask(name, arguments, "mutating", call_id)
        # Codex cannot be given other arguments, and the original ones were not approved.
        return {"decision": "accept" if verdict.is_allowed and verdict.edited is None else "decline"}


def _tool_of(item: Json) -> tuple[str, Json] | None:
    match item["type"]:
        case "commandExecution":
            return "shell", {"command": item["command"], "cwd": item.get("cwd")}
        case "fileChange":
            return "apply_patch", {"changes": item["changes"]}
        case "mcpToolCall":
            return f"mcp__{item['server']}__{item['tool']}", item.get("arguments") or {}
        case "webSearch":
            return "web_search", {"query": item.get("query")}
    return None


def _ending(item: Json) -> Ending:
    output = item.get("aggregatedOutput", item.get("result"))
    error = str(output or item.get("error") or "it failed") if item.get("status") == "failed" else None
    return Ending(output, error, item.get("durationMs", 0) / 1000)


def _failure(error: Json) -> ModelCallError:
    detail = " ".join(filter(None, [error["message"], error.get("additionalDetails")]))
    if isinstance(kind := error.get("codexErrorInfo"), str) and kind in _SHARED:
        return SharedCallError(f"codex gave no answer: {detail_of(detail)}", hint=_SHARED[kind])
    if detail.startswith("Missing environment variable"):
        hint = "Set it in the environment or in a .env file; in a notebook, run %kedi key VARIABLE"
        return SharedCallError(f"codex has no credentials: {detail_of(detail)}", hint=hint)
    if status := _STATUS.search(detail):
        failure = refused(int(status[1]), detail, None, "codex", None)
        return SharedCallError(failure.message, hint=_SIGN_IN) if status[1] in ("401", "403") else failure
    return TransientCallError(f"codex gave no answer: {detail_of(detail)}", hint="Check the settings, and try again.")
