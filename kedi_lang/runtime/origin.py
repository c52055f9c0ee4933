"""Where compiled code came from, and the shape of the closures that it becomes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from kedi_lang.runtime.failures import Place
from kedi_lang.source import Source, Span
from kedi_lang.trace import FrameKind

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope, TopScope
    from kedi_lang.syntax import nodes

Evaluate: TypeAlias = Callable[["Scope", "Run"], Any]

Step: TypeAlias = Callable[["Scope", "Run"], Any]
"""A statement. It gives `ONWARD`, or the value of the `=` that ends its procedure or program."""

ONWARD: Final = object()


@dataclass(frozen=True, slots=True)
class Origin:
    """What the compiler knows about a statement beside the statement itself."""

    source: Source
    top: TopScope
    compiler: Callable[[tuple[nodes.Statement, ...], Origin], Step]
    offset: int = 0
    """The number of source lines above the enclosing top-level block."""
    procedure: str | None = None
    is_top_level: bool = True
    """Not inside any procedure, branch or loop."""
    is_prelude: bool = False
    backend_selected: bool = False
    """An `> adapter:` or `> agent:` stands above in the same scope, and outranks any profile."""
    only_local: str | None = None
    """The one name in the innermost scope, where it is known that there can be no other."""

    def place(self, span: Span, kind: FrameKind | None = None) -> Place:
        kind = kind or (FrameKind.PROCEDURE if self.procedure else FrameKind.PROGRAM)
        return Place(self.source, span.shifted(self.offset), kind, self.procedure)

    def compile_body(self, body: tuple[nodes.Statement, ...], procedure: str | None = None) -> Step:
        """Compile the body of a branch or loop, or with `procedure`, of that procedure."""
        return self.compiler(body, self.nested(procedure))

    def nested(self, procedure: str | None = None) -> Origin:
        procedure = procedure or self.procedure
        return replace(self, procedure=procedure, is_top_level=False, backend_selected=False, only_local=None)
