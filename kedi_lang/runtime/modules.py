"""Finds, runs and remembers the modules of one program or notebook."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kedi_lang.agents.state import NO_DIRECTIVES
from kedi_lang.analysis.module_paths import candidate_files, find_module
from kedi_lang.errors import KediExecutionError, KediNameError
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import Step
from kedi_lang.runtime.scope import Binding, TopScope, advice_on
from kedi_lang.source import Source
from kedi_lang.source_files import read_source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.directives import UNSUPPORTED_MODULES
from kedi_lang.syntax.parser import parse_or_raise
from kedi_lang.trace import FrameKind

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.session import Session


class Modules:
    def __init__(self, session: Session, prepare: Callable[[nodes.Program, TopScope, int], Step]) -> None:
        self._session, self._prepare = session, prepare
        self._loaded: dict[Path, tuple[str, dict[str, Binding]]] = {}
        self._running: list[Path] = []

    def exports(self, module: tuple[str, ...], importer: Source, run: Run) -> dict[str, Binding]:
        """A module runs once, and again only if its file has changed, as it may between two cells."""
        directory = self._session.directory_of(importer).absolute()
        if (found := find_module(module, directory)) is None:
            if module[0] in UNSUPPORTED_MODULES:
                message = f"the module {module[0]} is an upstream feature that is not supported"
                raise KediExecutionError(message, hint="Remove the import.", original=ModuleNotFoundError(message))
            message = f"there is no module {'/'.join(module)}"
            tried = ", ".join(map(str, candidate_files(module, directory)))
            raise KediExecutionError(message, hint=f"Looked for {tried}.", original=ModuleNotFoundError(message))
        path, source = found.resolve(), read_source(found, _short_name(found))
        if path in self._running:
            chain = " -> ".join(link.stem for link in [*self._running[self._running.index(path) :], path])
            message = f"modules import each other: {chain}"
            hint = "Move what they share to a module of its own."
            raise KediExecutionError(message, hint=hint, original=ImportError(message))
        if path not in self._loaded or self._loaded[path][0] != source.text:
            with self.running(path):
                self._loaded[path] = source.text, self._run(parse_or_raise(source), run)
        return self._loaded[path][1]

    @contextmanager
    def running(self, path: Path | None) -> Iterator[None]:
        """Marks a file as being run, so that an import of it is known for a cycle."""
        links = [] if path is None else [path.resolve()]
        self._running += links
        try:
            yield
        finally:
            for link in links:
                self._running.remove(link)

    def _run(self, program: nodes.Program, run: Run) -> dict[str, Binding]:
        top = self._session.new_module(program.source)
        top.modules = self
        depth, agent, lender, budgets, mark = run.depth, run.agent, run.lender, run.budgets, len(run.started)
        body = self._prepare(program, top, depth + 1)
        run.depth, run.agent, run.lender = depth + 1, NO_DIRECTIVES, agent if agent.model else lender
        try:
            body(top, run)
        except BaseException as error:
            raise run.unwind(mark, error) from None
        finally:
            run.depth, run.agent, run.lender, run.budgets = depth, agent, lender, budgets
        run.join(mark)
        top.bind_arrived()
        return read_exports(program, top, depth + 1)


def read_exports(program: nodes.Program, top: TopScope, depth: int = 0) -> dict[str, Binding]:
    """What a program that has run in `top` exports."""
    exports: dict[str, Binding] = {}
    for offset, statement in program.statements():
        if not isinstance(statement, nodes.Export):
            continue
        if statement.names is None:
            exports |= {name: binding for name, binding in top.declared().items() if not name.startswith("_")}
        for name in statement.names or ():
            if name.text not in top.namespace or name.text == "args":
                message = f"there is no {name.text} to export"
                error = KediNameError(message, hint=advice_on(name.text, top), original=NameError(message))
                raise Place(program.source, name.span.shifted(offset), FrameKind.PROGRAM, None).blame(error, depth)
            exports[name.text] = Binding(top.namespace[name.text], top.check_of(name.text))
    return exports


def _short_name(path: Path) -> str:
    here = Path(os.getcwd())
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
