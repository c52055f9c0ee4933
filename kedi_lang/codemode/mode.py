"""The handler that puts three tools in the place of a call's own."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, ClassVar

from kedi_lang.agents.tools import Tool
from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.codemode.catalogue import Catalogue
from kedi_lang.codemode.execution import Interpreter
from kedi_lang.model.call_errors import InvalidReplyError, SharedCallError, ToolFailure
from kedi_lang.model.codemode_settings import CodeModeSettings
from kedi_lang.model.question import Answer, Question, ToolSpec
from kedi_lang.model.watching import watched
from kedi_lang.sandbox import Variables, require_sandbox

_INSTRUCTIONS = (
    "Your tools are used from Python code. Find their names with search_tools, read the ones you need with "
    "get_tool_schema, and then call them in execute_code. Do the filtering and the arithmetic in the code, and "
    "return only what you need."
)


# What the model is told of the three. `_Session` has their bodies.
def search_tools(*, query: str | None = None, limit: int | None = None, cursor: str | None = None) -> None:
    """List the tools whose names have words of the query, or all of them. Pass next_cursor to get the next page."""


def get_tool_schema(*, tool_names: list[str]) -> None:
    """Get the descriptions, schemas and callable names of tools. Code can call only tools that were fetched so."""


def execute_code(*, code: str, restart: bool = False) -> None:
    """Run Python in a sandbox, and get what it printed and the value of its last expression.

    Tools are async and take keywords: `rows = await find(city="Oban")`. To call several at once, import asyncio and
    use asyncio.gather. There are no files, network, packages or generators. Variables last until you answer;
    restart clears them.
    """


@dataclass(frozen=True, eq=False)
class CodeMode:
    name: ClassVar[str] = "codemode"
    settings: CodeModeSettings
    functions: Mapping[str, Callable[..., Any]]
    variables: Variables = field(default_factory=Variables)
    """Held here, because a subagent's call passes this handler anew after each message that it gets."""

    def identity(self) -> dict[str, Any]:
        """The settings that are not the default, so that a new key changes no identity."""
        usual = asdict(CodeModeSettings())
        return {key: value for key, value in asdict(self.settings).items() if value != usual[key]}

    async def __call__(self, question: Question, context: CallContext, ask: Ask) -> Answer:
        require_sandbox("> codemode:")
        hidden = (*question.tools, *(await context.mcp_tools(question) if question.mcp_servers else ()))
        catalogue = Catalogue(hidden, self.settings, self.functions)
        instructions = [question.instructions, _INSTRUCTIONS, _preloaded(catalogue)]
        catalogue.remember((*(question.history or ()), *question.follow_up))
        has_run_code = any(turn.answers and turn.answers.name == "execute_code" for turn in question.follow_up)
        interpreter = Interpreter(catalogue, self.settings, context.channel, self.variables, has_run_code=has_run_code)
        session = _Session(catalogue, interpreter)
        question = replace(
            question, tools=session.tools(), mcp_servers=(), instructions="\n\n".join(filter(None, instructions))
        )
        may_go_on = context.attempt is not None
        try:
            answer = await ask(question, context)
            may_go_on = False
            return answer
        finally:
            session.close()
            if not may_go_on:
                self.variables.dump = None


class _Session:
    """The three tools. They need no approval and spend no budget, since each tool that the code calls does."""

    def __init__(self, catalogue: Catalogue, interpreter: Interpreter) -> None:
        self._catalogue, self._interpreter, self._loop = catalogue, interpreter, asyncio.get_running_loop()
        self._ended: Future[None] = Future()

    def tools(self) -> tuple[ToolSpec, ...]:
        hidden = self._catalogue.tools.values()
        metadata = {
            "is_unsettled": lambda: any(tool.metadata.get("is_unsettled", bool)() for tool in hidden),
            "is_always_inline": True,
        }
        return (
            _spec(search_tools, self._catalogue.search, metadata),
            _spec(get_tool_schema, self._catalogue.fetch, metadata),
            _spec(execute_code, self._execute, {"stands_for": frozenset(self._catalogue.tools)}),
        )

    def close(self) -> None:
        self._ended.set_result(None)

    def _execute(self, **keywords: Any) -> dict[str, Any]:
        running = asyncio.run_coroutine_threadsafe(self._interpreter.execute(**keywords), self._loop)
        self._ended.add_done_callback(lambda _: running.cancel())
        try:
            return running.result()
        except CancelledError:
            raise self._interpreter.stopped() from None


def _spec(declared: Callable[..., None], body: Callable[..., Any], metadata: Mapping[str, Any]) -> ToolSpec:
    tool = _tool(declared)

    @watched("tool", lambda **arguments: (tool.name, arguments))
    def call(**arguments: Any) -> Any:
        try:
            keywords = tool.decode(json.dumps(arguments, default=float))
        except InvalidReplyError as error:
            raise ToolFailure(f"the arguments do not fit: {error.message}") from None
        return body(**keywords)

    return ToolSpec(tool.name, tool.description, tool.json_schema, call, risk="read_only", metadata=metadata)


@cache
def _tool(declared: Callable[..., None]) -> Tool:
    return Tool.of(declared)


def _preloaded(catalogue: Catalogue) -> str | None:
    if not catalogue.fetched:
        return None
    try:
        return f"These tools are fetched already: {json.dumps(catalogue.fetch(sorted(catalogue.fetched))['tools'])}"
    except ToolFailure as failure:
        hint = "Preload fewer tools, and none of a deferred capability."
        raise SharedCallError(f"preload_tools cannot be fetched: {failure.message}", hint=hint) from None
