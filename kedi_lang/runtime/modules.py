"""Finds, runs and remembers the modules of one program or notebook."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kedi_lang.agents.state import NO_DIRECTIVES
from kedi_lang.analysis.module_paths import find_module, import_cycle, not_found
from kedi_lang.model.errors import KediExecutionError, KediNameError
from kedi_lang.model.source import Source
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import Module, Step
from kedi_lang.runtime.scope import Binding, advice_on
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import parse_or_raise
from kedi_lang.syntax.source_files import read_source

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run


class Importer:
    def __init__(
        self, new_module: Callable[[Source], Module], prepare: Callable[[nodes.Program, Module, int], Step]
    ) -> None:
        self._new_module, self._prepare = new_module, prepare
        self._loaded: dict[Path, tuple[str, dict[str, Binding]]] = {}
        self._running: list[Path] = []

    def exports(self, module: tuple[str, ...], importer: Source, run: Run) -> dict[str, Binding]:
        """A module runs once, and again only if its file has changed, as it may between two cells."""
        directory = run.session.directory_of(importer).absolute()
        if (found := find_module(module, directory)) is None:
            message, hint = not_found(module, directory)
            raise KediExecutionError(message, hint=hint, original=ModuleNotFoundError(message))
        path, source = found.resolve(), read_source(found, short_name(found))
        if path in self._running:
            message, hint = import_cycle([*self._running[self._running.index(path) :], path])
            raise KediExecutionError(message, hint=hint, original=ImportError(message))
        if path not in self._loaded or self._loaded[path][0] != source.text:
            with self.running(path):
                self._loaded[path] = source.text, self._run(parse_or_raise(source), run)
        return self._loaded[path][1]

    def loaded(self) -> dict[Path, dict[str, Binding]]:
        """The exports of each module that has run."""
        return {path: exports for path, (_, exports) in self._loaded.items()}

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
        top = self._new_module(program.source)
        top.importer = self
        depth, context, mark = run.depth, run.context, len(run.tasks.started)
        body = self._prepare(program, top, depth + 1)
        run.depth, run.context = depth + 1, context.called(NO_DIRECTIVES)
        try:
            body(top, run)
        except BaseException as error:
            raise run.tasks.unwind(mark, error) from None
        finally:
            run.depth, run.context = depth, context
        run.tasks.join(mark)
        top.bind_arrived()
        return read_exports(program, top, depth + 1)


def read_exports(program: nodes.Program, top: Module, depth: int = 0) -> dict[str, Binding]:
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


def short_name(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
