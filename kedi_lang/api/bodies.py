"""The two kinds of program that can stand behind a Python function: a docstring and a file."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kedi_lang.agents.state import Addition, Profile
from kedi_lang.analysis.slips import rendered_results
from kedi_lang.api.caches import parsed
from kedi_lang.model.source import Source
from kedi_lang.model.watching import watched
from kedi_lang.runtime.compiler import compile_program
from kedi_lang.runtime.origin import ONWARD, Module, Step
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scope import PARAMETER, CallScope
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.types.names import is_type
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.parser import Mode
from kedi_lang.syntax.source_files import read_source

_log = logging.getLogger("kedi")


class Docstring:
    """Runs as a procedure's body, and is compiled once."""

    def __init__(self, source: Source, name: str) -> None:
        self._program, self._name = parsed(source, Mode.BODY), name
        self._compiled: tuple[Module, Step] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Docstring, (self._program.source, self._name)

    def program(self) -> Program:
        return self._program

    @watched("procedure", lambda self, *_: self._name)
    def perform(
        self, program: Program, session: Session, run: Run, values: dict[str, Any], parameters: Mapping[str, Any]
    ) -> Any:
        top, body = self._compiled_for(session, values)
        scope = CallScope(top, run.context.row)
        scope.update(values)
        scope.checks, scope.returns = dict.fromkeys(parameters, PARAMETER), None
        result = run.perform(body, scope, run)
        return None if result is ONWARD else result

    def warn_of_rendered_results(self, declared: str) -> None:
        """A query's annotation is not enforced, so `= <count>` would quietly give text."""
        for slip in rendered_results([statement for _, statement in self._program.statements()], declared):
            _log.warning("In %s, %s. %s", self._name, slip.message, slip.hint)

    def _compiled_for(self, session: Session, values: dict[str, Any]) -> tuple[Module, Step]:
        if self._compiled is None or self._compiled[0].session is not session:
            top = session.new_module(self._program.source)
            session.check_names(self._program, top, also_known=values)
            self._compiled = top, compile_program(self._program, top, procedure=self._name)
        return self._compiled


class BoundFile:
    """Runs as a whole program, with the arguments as top-level names."""

    def __init__(self, source: Source, reload: bool) -> None:
        self._program, self.reloads = parsed(source, Mode.FILE), reload

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundFile, (self.program().source, False)

    def program(self) -> Program:
        source = self._program.source
        return parsed(read_source(Path(str(source.path)), source.name), Mode.FILE) if self.reloads else self._program

    def perform(
        self, program: Program, session: Session, run: Run, values: dict[str, Any], parameters: Mapping[str, Any]
    ) -> Any:
        top = session.new_module(program.source, values)
        top.row = run.context.row
        return session.run_program(program, top, run).result


def definitions_named(names: frozenset[str], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The types, procedures and profiles among `names`."""
    found = {name: namespace[name] for name in names if name in namespace}
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, Procedure | Profile | Addition) or is_type(value)
    }
