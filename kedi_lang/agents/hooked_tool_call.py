"""Tells a model call's hooks of one call of a tool."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from kedi_lang.agents.approvals import ToolHookDenied
from kedi_lang.model.call_hooks import CallHooks, Json, new_call_id
from kedi_lang.model.tool_use import TOOL_USE
from kedi_lang.model.user_functions import kind_and_message

Body = Callable[[], Any]


class HookedToolCall:
    def __init__(self, hooks: CallHooks, alias: str, facts_of: Callable[[Mapping[str, Any]], Json]) -> None:
        use = TOOL_USE.get()
        # Another tool's body may be the caller, as in code mode.
        self._use = use if use is not None and use.name == alias else None
        self._hooks, self._facts_of, self._id = hooks, facts_of, (self._use and self._use.id) or new_call_id()

    def edited(self, arguments: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """`None` if the hooks let them pass as they are. Raises if one denies the call."""
        verdict = self._hooks.decide("pre_tool_use", facts := self._facts_of(arguments), tool_call_id=self._id)
        if "deny" in verdict:
            hint = "A pre_tool_use hook refused it each time. Say in the prompt what is allowed."
            raise ToolHookDenied(f"{facts['tool_name']} was denied: {verdict['deny']}", hint=hint)
        return verdict.get("edit")

    def run(self, arguments: Mapping[str, Any], body: Body, with_retries: Callable[[Body], Any]) -> Any:
        facts, started = self._facts_of(arguments) | {"tool_call_id": self._id}, time.monotonic()
        errors: list[Exception | None] = []

        def attempt() -> Any:
            errors.append(None)
            try:
                return body()
            except Exception as error:
                errors[-1] = error
                raise

        try:
            result = with_retries(attempt)
        except BaseException as stop:
            if errors:
                # A budget may have refused the retry of a body that raised.
                cause, seconds = stop if errors[-1] is None else errors[-1], time.monotonic() - started
                interrupted = not isinstance(cause, Exception)
                self._hooks.failed(facts, *kind_and_message(cause), seconds, interrupted=interrupted)
            raise
        self._hooks.returned(facts, result, len(errors))
        if self._use is not None:
            self._use.undelivered = partial(self._hooks.undelivered, facts, result, len(errors))
        return result
