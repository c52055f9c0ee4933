"""Finds the type names that nothing could bind, so that a typo is reported before any call is paid for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from kedi_lang.analysis.module_paths import find_module
from kedi_lang.analysis.python_flow import BINDS_UNSEEN_NAMES
from kedi_lang.model.errors import KediError
from kedi_lang.model.source import Span
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import parse
from kedi_lang.syntax.source_files import read_source

_DECLARATIONS = (
    nodes.Initialization,
    nodes.RawInvoke,
    nodes.Capture,
    nodes.Parameter,
    nodes.ProcedureDefinition,
    nodes.TypeDefinition,
)
_WORD = re.compile(r"\w+")


class _Unknowable(Exception):
    """The program can bind names that its text does not show."""


def unbindable_types(
    program: nodes.Program, directory: Path, is_known: Callable[[str], bool]
) -> list[tuple[str, Span]]:
    """`directory` is where imports start, and `is_known` tells the names that exist before the program runs."""
    suspects = [
        (node.name, node.span.shifted(offset))
        for offset, statement in program.statements()
        for node in nodes.walk(statement)
        if isinstance(node, nodes.TypeName) and not is_known(node.name)
    ]
    if not suspects:
        return []
    try:
        bindable = set(_bindable_names(program, directory, set()))
    except _Unknowable:
        return []
    return [(name, span) for name, span in suspects if name not in bindable]


def defined_types(program: nodes.Program) -> list[str]:
    found = (node for _, statement in program.statements() for node in nodes.walk(statement))
    return [node.name.text for node in found if isinstance(node, nodes.TypeDefinition)]


def _bindable_names(program: nodes.Program, directory: Path, visited: set[Path]) -> Iterator[str]:
    """May give too many names: any word of top-level Python counts."""
    for _, statement in program.statements():
        if isinstance(statement, nodes.Import):
            yield from _imported_names(statement, directory, visited)
        for python in (getattr(statement, "python", None), getattr(statement, "value", None)):
            if isinstance(python, nodes.Python):
                if BINDS_UNSEEN_NAMES.search(python.code):
                    raise _Unknowable
                yield from _WORD.findall(python.code)
        for node in nodes.walk(statement):
            if isinstance(node, _DECLARATIONS):
                yield node.name.text
            elif isinstance(node, nodes.BinderLoop):
                yield node.binder.text


def _imported_names(statement: nodes.Import, directory: Path, visited: set[Path]) -> Iterator[str]:
    if statement.names is not None:
        yield from (name.text for name in statement.names)
        return
    try:
        path = find_module(statement.path, directory)
        if path is None or (module := parse(read_source(path))).diagnostics:
            raise _Unknowable
    except (OSError, KediError):
        # The import itself will say what is wrong.
        raise _Unknowable from None
    if path.resolve() not in visited:
        visited.add(path.resolve())
        yield from _bindable_names(module, path.parent, visited)
