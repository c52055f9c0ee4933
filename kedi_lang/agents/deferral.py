"""Keeps the tools of deferred capabilities from the model until it loads them, which lasts for one call."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from kedi_lang.agents.owners import LOADER, Owner
from kedi_lang.agents.tools import Tool, ToolHost, ToolOptions, mark_as_tool
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.question import Answer, Message, Question


class Deferral:
    name: ClassVar[str] = "deferred_tools"

    def __init__(self, owners: Sequence[Owner]) -> None:
        self._owners, self._loaded = {owner.name: owner for owner in owners}, owners[0].loaded

    def added_to(self, question: Question, host: ToolHost) -> Question:
        if any(tool.name == LOADER for tool in question.tools):
            raise SharedCallError(f"deferred capabilities need the tool name {LOADER}", hint="Rename your own tool.")
        loader = Tool.of(mark_as_tool(self.load_capability, ToolOptions(risk="read_only"))).spec(host)
        listing = "".join(f"\n- {name}: {text}".rstrip(": ") for name, text in self._waiting().items())
        notice = f"Capabilities that you can load with {LOADER}, for their instructions and tools:{listing}"
        return replace(
            question,
            instructions="\n\n".join(filter(None, [question.instructions, notice])),
            tools=(*question.tools, replace(loader, metadata={"is_always_inline": True})),
            tool_modes=(*question.tool_modes, self),
            requires=question.requires | {self.name},
        )

    def load_capability(self, name: str) -> dict[str, Any]:
        """Load a capability. You get its instructions, and can call its tools from your next step on."""
        owner = self._owners.get(name)
        if owner is None or not (owner.capability.defer and owner.is_in_sight()):
            raise LookupError(f"{name} cannot be loaded; these can: {', '.join(self._waiting()) or 'none'}")
        ready, waiting = [one for one in self._owners.values() if one.is_ready()], self._waiting()
        self._loaded.add(name)
        new = [one.capability for one in self._owners.values() if one.is_ready() and one not in ready]
        told = {
            "instructions": "\n\n".join(filter(None, (one.instructions for one in new))),
            "subagents": {key: child.profile().description for one in new for key, child in one.subagents.items()},
            "further_capabilities": {key: text for key, text in self._waiting().items() if key not in waiting},
        }
        return {"loaded": name} | {key: value for key, value in told.items() if value}

    def identity(self) -> dict[str, Any]:
        """What loading would tell the model. The tools count already."""
        return {
            name: [one.capability.description, one.capability.instructions, sorted(one.capability.subagents)]
            for name, one in self._owners.items()
            if not (one.is_heard or (frozenset() in one.ways and not one.capability.defer))
        }

    def __call__(self, question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
        self._catch_up(question.follow_up)
        return ask(question, context)

    def narrowed(self, question: Question) -> Question:
        """For one request."""
        self._catch_up(question.follow_up)
        return replace(question, tools=tuple(tool for tool in question.tools if tool.is_offered))

    def _waiting(self) -> dict[str, str]:
        owners = (one for one in self._owners.values() if one.is_in_sight() and not one.is_ready())
        return {one.name: one.capability.description or "" for one in owners}

    def _catch_up(self, turns: Iterable[Message]) -> None:
        """A stopped call that goes on, or a later round of a batch, has loads that this object has not seen."""
        for turn in turns:
            if turn.answers is not None and turn.answers.name == LOADER:
                with suppress(ValueError, LookupError):
                    self._loaded.add(json.loads(turn.text)["loaded"])
