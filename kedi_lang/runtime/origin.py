"""Where compiled code came from, the module that it belongs to, and the shape of the closures that it becomes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Protocol, TypeAlias

from kedi_lang.model.source import Source, Span
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.mappable import Jobs
from kedi_lang.runtime.scope import Binding, Scope, TopScope

if TYPE_CHECKING:
    from kedi_lang.agents.state import AgentState
    from kedi_lang.runtime.mappable import Mappable
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.session_state import SessionState
    from kedi_lang.syntax import nodes

Evaluate: TypeAlias = Callable[["Scope", "Run"], Any]

Step: TypeAlias = Callable[["Scope", "Run"], Any]
"""A statement. It gives `ONWARD`, or the value of the `=` that ends its procedure or program."""

ONWARD: Final = object()


class Services(Jobs, Protocol):
    """What the packages above the runtime do for it. The API hands this to each session."""

    def default_session(self) -> SessionState:
        """The one that an unpickled procedure joins."""

    def saved_query(self, *parts: Any) -> Mappable:
        """A query or a bound function, from a saved session."""

    def run_suite(self, suite: Suite, run: Run) -> Exception | None: ...

    def generate_body(self, procedure: Mappable, specification: str, run: Run) -> None: ...


class Imports(Protocol):
    def exports(self, module: tuple[str, ...], importer: Source, run: Run) -> dict[str, Binding]: ...

    def loaded(self) -> dict[Path, dict[str, Binding]]: ...

    def running(self, path: Path | None) -> AbstractContextManager[None]: ...


class Module(TopScope):
    """A top level, with all that its code has declared beside names."""

    __slots__ = ("generated", "importer", "prefixes", "prelude", "services", "sources", "suites")
    importer: Imports
    """That of the program that this top level is part of."""

    def __init__(
        self, session: SessionState, services: Services, namespace: dict[str, Any], *, is_interactive: bool
    ) -> None:
        super().__init__(session, namespace, is_interactive=is_interactive)
        self.services, self.prelude = services, ""
        self.sources: list[Source] = []
        """Kept so that functions defined here can show their code."""
        self.suites: list[Suite] = []
        self.prefixes: dict[str, dict[str, str]] = {}
        """Those of the `> optimize:` spans, by procedure and span."""
        self.generated: dict[str, Source] = {}
        """The code that `> auto:` procedures got in this process."""


@dataclass(frozen=True, slots=True)
class Origin:
    """What the compiler knows about a statement beside the statement itself."""

    source: Source
    top: Module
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


@dataclass(frozen=True, slots=True)
class Suite:
    node: nodes.TestSuite | nodes.EvalSuite
    origin: Origin
    agent: AgentState

    @property
    def name(self) -> str:
        return self.node.name.text

    def place(self, span: Span | None = None) -> Place:
        return self.origin.place(span or self.node.span)

    def compile(self, label: str, statement: nodes.Statement) -> Step:
        """One case, dataset or metric, which is like the body of a procedure."""
        return self.origin.compile_body((statement,), f"{self.name}::{label}")
