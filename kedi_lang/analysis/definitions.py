"""The trees of the types and profiles that a top-level name stands for, in its own file or an imported one."""

from __future__ import annotations

from collections.abc import Iterator

from kedi_lang.analysis.library import Library
from kedi_lang.analysis.outline import Outline
from kedi_lang.model.source import Source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import parse

Definition = nodes.TypeDefinition | nodes.ProfileDefinition


class Definitions:
    def __init__(self, program: nodes.Program, outline: Outline, library: Library) -> None:
        self._outline, self._library, self._start = outline, library, program.source
        self._by_source = {program.source: _definitions_in(program)}

    def find(self, name: str, source: Source) -> tuple[Definition | None, Source]:
        """With the source that holds it."""
        outline = self._outline if source is self._start else self._library.outline(source)
        bound = outline.top.bindings.get(name)
        if not bound or (declaration := bound[-1][1].declaration) is None:
            return None, source
        if (home := declaration.source) not in self._by_source:
            self._by_source[home] = _definitions_in(parse(home))
        return self._by_source[home].get(name), home

    def built_in_types(self, annotation: nodes.Annotation, source: Source) -> Iterator[str]:
        """The names in `annotation` that no `~Type` defines, and those in the fields of the ones that do."""
        waiting, seen = [(annotation, source)], set()
        for inner, home in waiting:
            names = (
                node.name for node in nodes.walk(inner) if isinstance(node, nodes.TypeName) and not node.attributes
            )
            for name in names:
                definition, its_home = self.find(name, home)
                if not isinstance(definition, nodes.TypeDefinition):
                    yield name
                elif (name, its_home) not in seen:
                    seen.add((name, its_home))
                    waiting += [(field.annotation, its_home) for field in definition.fields if field.annotation]


def _definitions_in(program: nodes.Program) -> dict[str, Definition]:
    return {one.name.text: one for _, one in program.statements() if isinstance(one, Definition)}
