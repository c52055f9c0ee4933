"""Tells a call's hooks of the tools that a coding agent runs by itself."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from kedi_lang.model.call_hooks import CallHooks, new_call_id, tool_facts
from kedi_lang.model.question import Risk
from kedi_lang.system.loop import in_thread


class Ending(NamedTuple):
    result: Any
    error: str | None
    seconds: float
    interrupted: bool = False


class OwnTools:
    def __init__(self, hooks: CallHooks) -> None:
        self._hooks = hooks
        self._risks: dict[str, Risk] = {}

    async def before(self, call_id: str, name: str, arguments: Mapping[str, Any], risk: Risk) -> dict[str, Any]:
        self._risks[call_id] = risk
        decide = partial(self._hooks.decide, "pre_tool_use", _facts(name, arguments, risk))
        return await in_thread(partial(decide, tool_call_id=call_id or new_call_id()))

    async def after(self, call_id: str, name: str, arguments: Mapping[str, Any], ending: Ending) -> None:
        # The agent does not ask about what it holds to be harmless.
        facts = _facts(name, arguments, self._risks.pop(call_id, "read_only")) | {"tool_call_id": call_id}
        if ending.error is None:
            await in_thread(partial(self._hooks.returned, facts, ending.result))
        else:
            tell = partial(self._hooks.failed, facts, "ToolError", ending.error, ending.seconds)
            await in_thread(partial(tell, interrupted=ending.interrupted))


def _facts(name: str, arguments: Mapping[str, Any], risk: Risk) -> dict[str, Any]:
    if name.startswith("mcp__"):
        # By the server's own name for it, as under a framework.
        return tool_facts(name.split("__", 2)[-1], arguments, "mcp", {"risk": risk}, alias=name)
    return tool_facts(name, arguments, "provider_builtin" if name == "web_search" else "adapter_native", {"risk": risk})
