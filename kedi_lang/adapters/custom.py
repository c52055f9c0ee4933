"""Lets an object with `invoke` and `produce` serve as an adapter."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any

from kedi_lang.adapters.base import Adapter, Channel
from kedi_lang.adapters.tool_turns import result_text
from kedi_lang.model.call_errors import InvalidReplyError, MissingAdapterCapabilityError, SharedCallError
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.question import Answer, Question, ToolSpec
from kedi_lang.model.usage import NO_USAGE, Usage
from kedi_lang.system.loop import in_thread

_AMOUNTS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("input_tokens", "output_tokens", "cached_input_tokens"), (int,)),
    "cost": (int, float, type(None)),
}


@dataclass(frozen=True, slots=True)
class AgentProfile:
    """What a call sets beside its prompt."""

    model: str | None = None
    effort: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    mcp_servers: tuple[McpServerSpec, ...] = ()
    system: str | None = None


class CustomAdapter(Adapter):
    runs_its_own_tools = True

    def __init__(self, custom: Any) -> None:
        self._custom = custom

    async def generate(self, question: Question, channel: Channel) -> Answer:
        # On a thread of its own, so that its scopes may be thread-local and its methods may block.
        return await in_thread(lambda: self._answer(question))

    def _answer(self, question: Question) -> Answer:
        with ExitStack() as scopes:
            profile = AgentProfile(question.model, question.effort, question.settings, question.mcp_servers)
            if profile != AgentProfile():
                scopes.enter_context(self._optional("profile_override", "profile_override")(profile))
            if question.tools:
                self._offer(question.tools, scopes)
            extras: dict[str, Any] = {"instructions": question.instructions}
            if question.history is not None:
                extras["history"] = question.history
            turns = *question.example_turns, question.asked, *question.follow_up
            prompt = "\n\n".join(message.text for message in turns)
            if question.output is None:
                return Answer(*self._checked(self._call("invoke", prompt=prompt, **extras), str))
            given = self._call("produce", template=prompt, output_schema=dict(question.output.fields), **extras)
            values, usage = self._checked(given, Mapping)
            return Answer(result_text(dict(values)), usage)

    def _offer(self, tools: tuple[ToolSpec, ...], scopes: ExitStack) -> None:
        if hasattr(self._custom, "tool_scope") or not hasattr(self._custom, "register_tool"):
            scopes.enter_context(self._optional("tool_scope", "tool_registration")(tools=tools))
            return
        for tool in tools:
            if isinstance(scope := self._custom.register_tool(tool), AbstractContextManager):
                scopes.enter_context(scope)

    def _call(self, method: str, **keywords: Any) -> Any:
        if blocking := getattr(self._custom, f"{method}_sync", None):
            return blocking(**keywords)
        if not hasattr(self._custom, method):
            message = f"the {self._custom.shortname} adapter has no {method} method"
            raise SharedCallError(message, hint=f"Give it {method}_sync, or an async {method}.")
        # Not on the background loop, which a tool's blocking `fn` would stop.
        return asyncio.run(getattr(self._custom, method)(**keywords))

    def _optional(self, member: str, capability: str) -> Any:
        if not hasattr(self._custom, member):
            raise MissingAdapterCapabilityError(capability, self._custom.shortname, hint=f"Give it a {member} method.")
        return getattr(self._custom, member)

    def _checked(self, given: Any, kind: type) -> tuple[Any, Usage]:
        """A method gives its answer, or a pair of the answer and what it used."""
        is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)
        answer, usage = (given[0], self._usage(given[1])) if is_pair else (given, NO_USAGE)
        if not isinstance(answer, kind):
            message = f"the {self._custom.shortname} adapter gave a {type(answer).__name__}, not a {kind.__name__}"
            hint = "invoke gives text, and produce a mapping with every capture."
            raise InvalidReplyError(message, hint=hint, usage=usage)
        return answer, usage

    def _usage(self, used: Mapping[str, Any]) -> Usage:
        for name, amount in used.items():
            if not (type(amount) in _AMOUNTS.get(name, ()) and 0 <= (amount or 0) < math.inf):
                message = f"the {self._custom.shortname} adapter reported the usage {name}={amount!r}"
                hint = "Give input_tokens, output_tokens and cached_input_tokens as ints from 0, and cost in dollars."
                raise SharedCallError(message, hint=hint)
        return Usage(**used)
