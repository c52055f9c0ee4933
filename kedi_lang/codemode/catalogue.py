"""The hidden tools of one call: their names in code, the search among them, and which have been fetched."""

from __future__ import annotations

import builtins
import inspect
import json
import keyword
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from kedi_lang.model.call_errors import SharedCallError, ToolFailure
from kedi_lang.model.codemode_settings import CodeModeSettings
from kedi_lang.model.question import Message, ToolSpec
from kedi_lang.model.suggest import did_you_mean

# Without what IPython and `site` add, or a name would differ between a notebook and a file.
_RESERVED = {*keyword.kwlist, "asyncio", *dir(builtins)} - {
    *("display", "get_ipython", "_"),
    *("copyright", "credits", "exit", "help", "license", "quit"),
}


def callable_name(tool: str) -> str:
    name = re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", tool)
    return f"{name}_" if name in _RESERVED else name


class Catalogue:
    def __init__(
        self, tools: Sequence[ToolSpec], settings: CodeModeSettings, functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        """`functions` are those behind the tools, where known. Their annotations say what the tools return."""
        self.tools, self._settings, self._functions = {tool.name: tool for tool in tools}, settings, functions
        self.by_callable_name: dict[str, ToolSpec] = {}
        for tool in self.tools.values():
            if (other := self.by_callable_name.setdefault(name := callable_name(tool.name), tool)) is not tool:
                message = f"the tools {other.name} and {tool.name} would both be called {name} in code"
                raise SharedCallError(message, hint="Rename one of them.")
        self.fetched = set(settings.preload_tools)
        for name in sorted(self.fetched - self.tools.keys()):
            hint = did_you_mean(name, self.tools) or "Offer it with > use:, or take it off the list."
            raise SharedCallError(f"preload_tools names {name}, which is no tool of this call", hint=hint)

    def remember(self, turns: Iterable[Message]) -> None:
        """A model that has schemas in its history, or in the stored turns of a stopped call, will not fetch again."""
        for turn in reversed(list(turns)):
            if turn.answers and turn.answers.name == "get_tool_schema" and turn.text.startswith("{"):
                names = [one["name"] for one in _schemas_in(turn.text) if one["name"] in self.tools]
                self.fetched.update(names[: max(self._settings.max_hydrated_tools - len(self.fetched), 0)])

    def search(self, query: str | None = None, limit: int | None = None, cursor: str | None = None) -> dict[str, Any]:
        """Names with more of the query's words come first."""
        most = self._settings.max_search_limit
        if limit is not None and limit < 1:
            raise ToolFailure(f"limit must be from 1 to {most}")
        if cursor and not re.fullmatch("[0-9]{1,9}", cursor):
            raise ToolFailure("cursor must be the next_cursor of an earlier search")
        words = set(re.findall(r"[^\W_]+", (query or "").lower()))
        scores = {name: sum(word in name.lower() for word in words) for name in self._offered()}
        found = [name for name, score in scores.items() if score or not words]
        found.sort(key=lambda name: (name != query, -scores[name], name.lower(), name))
        start = int(cursor or 0)
        end = start + min(limit or self._settings.default_search_limit, most)
        return self._bounded({"tool_names": found[start:end], "next_cursor": str(end) if end < len(found) else None})

    def fetch(self, tool_names: list[str]) -> dict[str, Any]:
        for name in tool_names:
            if name not in self.tools or not self.tools[name].is_offered:
                advice = did_you_mean(name, self._offered()) or "Find its name with search_tools."
                raise ToolFailure(f"there is no tool named {name}. {advice}")
        if len(self.fetched.union(tool_names)) > (most := self._settings.max_hydrated_tools):
            raise ToolFailure(f"at most {most} tools may be fetched, and {len(self.fetched)} have been")
        result = self._bounded({"tools": [self._described(self.tools[name]) for name in dict.fromkeys(tool_names)]})
        self.fetched.update(tool_names)
        return result

    def _offered(self) -> list[str]:
        return [name for name, tool in self.tools.items() if tool.is_offered]

    def _described(self, tool: ToolSpec) -> dict[str, Any]:
        returns = tool.return_schema or _return_schema(self._functions.get(tool.name))
        return {
            "name": tool.name,
            "callable_name": callable_name(tool.name),
            "description": tool.description,
            "input_schema": dict(tool.json_schema),
        } | ({"return_schema": dict(returns)} if returns else {})

    def _bounded(self, result: dict[str, Any]) -> dict[str, Any]:
        if len(json.dumps(result)) > (most := self._settings.max_discovery_result_bytes):
            raise ToolFailure(f"that would give more than max_discovery_result_bytes, {most:,}; ask for fewer tools")
        return result


def _schemas_in(text: str) -> list[dict[str, Any]]:
    try:
        return list(json.loads(text)["tools"])
    except (ValueError, KeyError):
        return []  # History may have been shortened.


def _return_schema(function: Callable[..., Any] | None) -> dict[str, Any] | None:
    from pydantic import PydanticUserError, TypeAdapter

    from kedi_lang.model.schema import PlainSchema

    returns = inspect.signature(function, eval_str=True).return_annotation if function else inspect.Signature.empty
    if returns is inspect.Signature.empty:
        return None
    try:
        return TypeAdapter(returns).json_schema(mode="serialization", schema_generator=PlainSchema)
    except PydanticUserError:
        return None
