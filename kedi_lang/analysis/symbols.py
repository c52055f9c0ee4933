"""What a name stands for, and the scopes in which names are looked up."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum

from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.shapes import Place


class SymbolKind(Enum):
    VALUE = "value"
    PARAMETER = "parameter"
    FIELD = "field"
    PROCEDURE = "procedure"
    FUNCTION = "function"
    TYPE = "type"
    PROFILE = "profile"
    CAPABILITY = "capability"
    TASK = "task"
    FOREIGN = "import"
    """Imported by Python, so it may be anything."""
    MODULE = "module"
    KEYWORD = "keyword"


CALLABLE = frozenset({SymbolKind.PROCEDURE, SymbolKind.FUNCTION, SymbolKind.FOREIGN})


@dataclass(eq=False, slots=True)
class Symbol:
    name: str
    kind: SymbolKind
    signature: str = ""
    doc: str = ""
    parameters: tuple[Symbol, ...] = ()
    """Those of a callable, or the fields of a type."""
    declaration: Declaration | None = None
    """Built-in names and the values of a running session have none."""

    @property
    def identity(self) -> object:
        """The same for every declaration of one name in one scope, since they all bind one variable."""
        if (at := self.declaration) is None:
            return self.name
        return at.source.name, at.scope.first, self.name


@dataclass(slots=True)
class Declaration:
    source: Source
    scope: StaticScope
    span: Span
    """The name alone."""
    first: int
    last: int
    """The lines of the whole statement, with its body."""


@dataclass(eq=False, slots=True)
class StaticScope:
    place: Place
    parent: StaticScope | None = None
    first: int = 0
    runs_later: bool = False
    """The body of a procedure, profile or suite, which also sees the names that are bound below it."""
    bindings: dict[str, list[tuple[int, Symbol]]] = field(default_factory=dict)
    """Each with the first line that can read it."""
    keeps_definitions: bool = False
    """An arm of a task group, whose procedures and types end with it."""

    def bind(self, symbol: Symbol, visible_from: int) -> None:
        self.bindings.setdefault(symbol.name, []).append((visible_from, symbol))

    def home(self) -> StaticScope:
        """The scope that keeps the procedures and types which are defined in this one."""
        return self if self.runs_later or self.keeps_definitions or self.parent is None else self.parent.home()

    def find(self, name: str, line: int) -> Symbol | None:
        sees_below = False
        for scope in self._outward():
            if bound := scope.bindings.get(name):
                above = next((symbol for start, symbol in reversed(bound) if start <= line), None)
                if above or sees_below:
                    return above or bound[0][1]
            sees_below |= scope.runs_later
        return None

    def visible(self, line: int, prefix: str = "") -> Iterator[Symbol]:
        """Innermost first."""
        names = dict.fromkeys(name for scope in self._outward() for name in scope.bindings if name.startswith(prefix))
        return filter(None, (self.find(name, line) for name in names))

    def _outward(self) -> Iterator[StaticScope]:
        scope: StaticScope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent
