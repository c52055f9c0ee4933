"""Parsing and running a program directly, without the configuration of the process."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from kedi_lang.adapters.custom import AgentProfile
from kedi_lang.api.options import SubagentOptions, layer_of
from kedi_lang.api.sessions import open_session
from kedi_lang.calls.budget import RunBudget
from kedi_lang.model.backends import HARNESS
from kedi_lang.model.source import Source
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.run import Run
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.parser import parse_or_raise

if TYPE_CHECKING:
    from kedi_lang.api.subagents import Subagents
    from kedi_lang.runtime.origin import Module


def parse_program(source: str, source_path: str | os.PathLike[str] | None = None) -> Program:
    """Parse a whole program, or raise `KediParseError`. `source_path` names the file in errors."""
    if source_path is None:
        return parse_or_raise(Source(source))
    return parse_or_raise(Source(source, os.fspath(source_path), Path(source_path).absolute()))


class KediRuntime:
    """A program that is ready to run, as `compile_program` gives it."""

    def __init__(self, program: Program, configuration: Configuration, budget: RunBudget | None) -> None:
        self._program, self._budget = program, budget
        self._session = open_session(configuration=lambda: configuration)
        self._globals: dict[str, Any] = {}
        self._top: Module | None = None

    def set_initial_globals(self, values: Mapping[str, Any]) -> None:
        """Add top-level names that each later run starts with."""
        self._globals.update(values)

    def run_main(self) -> Any:
        """Run the program from its start, with a fresh budget, and give its result."""
        top = self._session.new_module(self._program.source, self._globals)
        result = self._session.run_program(self._program, top, self._new_run()).result
        self._top = top
        return result

    def subagents(self, *, parent: str) -> Subagents:
        """For `async with`: start the children of the profile `parent`, and exchange messages with them.

        Unless `run_main` has run, the program's definitions and values are loaded, without its top-level calls.
        """
        from kedi_lang.api.subagents import Subagents

        return Subagents(parent, self._new_run, self._definitions)

    def drain(self) -> None:
        """There is never anything to wait for: `run_main` returns or raises only when all its calls are over."""

    async def aclose(self) -> None:
        """Release clients and servers. An adapter that was passed in stays the caller's."""
        await asyncio.to_thread(self._session.close)

    def _new_run(self) -> Run:
        run = Run.within_current(self._session)
        run.start_afresh()
        if self._budget is not None:
            run.limit_by(self._budget)
        return run

    def _definitions(self) -> Module:
        from kedi_lang.suites.loading import load_for_suites

        if self._top is None:
            run = self._new_run()
            self._top = run.perform(load_for_suites, self._program, self._session, run, self._globals)
        return self._top


def compile_program(
    program: Program,
    adapter: Any = None,
    *,
    runtime_globals: Mapping[str, Any] | None = None,
    default_agent_profile: AgentProfile | None = None,
    run_budget: RunBudget | None = None,
    **limits: Unpack[SubagentOptions],
) -> KediRuntime:
    """Make a parsed program ready to run, without the defaults of `kedi.configure` and without loading `.env`."""
    options: dict[str, Any] = {"agent" if getattr(adapter, "kind", None) == HARNESS else "adapter": adapter, **limits}
    if default_agent_profile is not None:
        options |= {name: getattr(default_agent_profile, name) for name in default_agent_profile.__dataclass_fields__}
    runtime = KediRuntime(program, layer_of(options).over(Configuration()), run_budget)
    runtime.set_initial_globals(runtime_globals or {})
    return runtime
