"""The syntax tree.

Every span is relative to the top-level block that holds it (the block's first line is line 1), so an edit above a
block leaves its tree valid. `Block.offset` turns such a span into a place in the source.

Trees are cached and shared, so nothing may change a node. They are not frozen only because that doubles the time to
import and to build them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

from kedi_lang.model.source import Diagnostic, Source, Span


@dataclass(slots=True)
class Node:
    span: Span


@dataclass(slots=True)
class Identifier(Node):
    """A name where it is declared or mentioned. Normalized as Python normalizes identifiers."""

    text: str


@dataclass(slots=True)
class Python(Node):
    """Embedded code, known to compile. The span covers the code alone, without its backticks.

    A fence's code is dedented by `span.column`. Where `<name>` had to become a read, it stands as `(name)`.
    """

    code: str
    fenced: bool = False


# Annotations


@dataclass(slots=True)
class TypeName(Node):
    """`int`, or with `attributes`, `pd.DataFrame`."""

    name: str
    attributes: tuple[str, ...] = ()


@dataclass(slots=True)
class TypeConstant(Node):
    """A string, number, `True`, `False`, `None` or `...` in an annotation."""

    value: str | int | float | bool | EllipsisType | None


@dataclass(slots=True)
class TypeSubscript(Node):
    base: TypeName
    arguments: tuple[Annotation, ...]


@dataclass(slots=True)
class TypeUnion(Node):
    members: tuple[Annotation, ...]


Annotation: TypeAlias = TypeName | TypeConstant | TypeSubscript | TypeUnion | Python


# Text


@dataclass(slots=True)
class Read(Node):
    """`<name>`."""

    name: Identifier


@dataclass(slots=True)
class Call(Node):
    """`<name(a, b)>`."""

    name: Identifier
    arguments: tuple[Text, ...]


@dataclass(slots=True)
class Reference(Node):
    """`<<name>>` or `<<name(a, b)>>`."""

    value: Read | Call


@dataclass(slots=True)
class Inline(Node):
    """A Python expression in text."""

    python: Python
    bracketed: bool = False
    """Written between angle brackets, which renders it even where it stands alone."""
    whole_row: bool = False
    """A bare span that is a whole row of a template block, where a value of `None` is a mistake."""


@dataclass(slots=True)
class Capture(Node):
    """`[name]` or `[name: T]`."""

    name: Identifier
    annotation: Annotation | None = None


TextPart: TypeAlias = str | Read | Call | Reference | Inline | Capture


@dataclass(slots=True)
class Text(Node):
    """Strings are final: trimmed, unescaped, with rows and continued lines joined. None is empty or beside another."""

    parts: tuple[TextPart, ...]


# Statements. The span of a statement with a body runs from its header to the end of that body.


@dataclass(slots=True)
class Template(Node):
    """A `>>` block or a bare line: one model call."""

    text: Text


@dataclass(slots=True)
class RawInvoke(Node):
    """`[name] << text`."""

    name: Identifier
    annotation: Annotation | None
    text: Text


@dataclass(slots=True)
class Initialization(Node):
    """`[name] = value`. A `Python` value is a fence, here and in `Assignment` and `Return`."""

    name: Identifier
    annotation: Annotation | None
    value: Text | Python


@dataclass(slots=True)
class Assignment(Node):
    """`[name] := value`."""

    name: Identifier
    value: Text | Python


@dataclass(slots=True)
class Return(Node):
    value: Text | Python


@dataclass(slots=True)
class PythonStatement(Node):
    """A fence or a backtick line."""

    python: Python


@dataclass(slots=True)
class Show(Node):
    text: Text


@dataclass(slots=True)
class Parameter(Node):
    """A parameter of a procedure or a field of a type."""

    name: Identifier
    annotation: Annotation | None = None
    default: Python | None = None


@dataclass(slots=True)
class ProcedureDefinition(Node):
    name: Identifier
    parameters: tuple[Parameter, ...]
    returns: Annotation | None
    body: tuple[Statement, ...]
    doc: str | None = None
    tool: Directive | None = None
    """The `> tool:` block, which is not part of `body`."""


@dataclass(slots=True)
class TypeDefinition(Node):
    name: Identifier
    fields: tuple[Parameter, ...]


@dataclass(slots=True)
class If(Node):
    """A `Text` condition is a claim, here and in `ConditionalLoop`."""

    condition: Python | Text
    body: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()


@dataclass(slots=True)
class ConditionalLoop(Node):
    condition: Python | Text
    body: tuple[Statement, ...]


@dataclass(slots=True)
class BinderLoop(Node):
    """`> loop [binder]:`, with the body of the `> map:` below it, if any."""

    binder: Identifier
    iterable: Python
    body: tuple[Statement, ...]
    map_body: tuple[Statement, ...] = ()


@dataclass(slots=True)
class Import(Node):
    path: tuple[str, ...]
    names: tuple[Identifier, ...] | None = None
    """`None` takes every export."""


@dataclass(slots=True)
class Export(Node):
    names: tuple[Identifier, ...] | None
    """`None` stands for `*`."""


# Directives that build the agent state


@dataclass(slots=True)
class Plain(Node):
    """A directive's value as it was typed, trimmed and without its comment."""

    text: str


@dataclass(slots=True)
class Entry(Node):
    """`key: value`, `key:` above indented entries, or one line of a list, which is then the `key`."""

    key: str
    value: Plain | Python | None = None
    entries: tuple[Entry, ...] = ()


@dataclass(slots=True)
class Directive(Node):
    """A directive that is a value, entries or both, such as `> model:`, `> settings:` and `> agent: acp:`."""

    name: str
    value: Plain | Python | None = None
    entries: tuple[Entry, ...] = ()


@dataclass(slots=True)
class Instructions(Node):
    """`> system:` or `> instructions:`."""

    text: Text


@dataclass(slots=True)
class Output(Node):
    """`> output: T` in a profile."""

    annotation: Annotation


@dataclass(slots=True)
class Guarded(Node):
    """`> if:` among the members of a profile or a capability."""

    condition: Python
    body: tuple[Member, ...]
    otherwise: tuple[Member, ...] = ()


Member: TypeAlias = Directive | Instructions | Output | Guarded


@dataclass(slots=True)
class ProfileDefinition(Node):
    name: Identifier
    members: tuple[Member, ...]
    doc: str | None = None


@dataclass(slots=True)
class CapabilityDefinition(ProfileDefinition):
    """It is declared, exported and applied as a profile is."""


@dataclass(slots=True)
class Task(Node):
    """`> task [name]: child:` and its one template."""

    name: Identifier
    child: Identifier
    template: Template


@dataclass(slots=True)
class Await(Node):
    """`> await [name]: task` or `> await: task`."""

    name: Identifier | None
    task: Identifier


@dataclass(slots=True)
class Send(Node):
    """`> send: task:` or `> interrupt: task:`, and its one template."""

    task: Identifier
    template: Template
    interrupts: bool


@dataclass(slots=True)
class Arm(Node):
    """An `> await` in a task group, with the body of the `> process:` below it, if any."""

    awaited: Await
    body: tuple[Statement, ...]


@dataclass(slots=True)
class TaskGroup(Node):
    body: tuple[Arm, ...]


# Tests, evals, optimization and generated procedures


@dataclass(slots=True)
class Case(Node):
    label: str
    body: tuple[PythonStatement, ...]


@dataclass(slots=True)
class TestSuite(Node):
    name: Identifier
    cases: tuple[Case, ...]


@dataclass(slots=True)
class Dataset(Node):
    """`> data:`, or when `held_out`, `> test_data:`."""

    name: Identifier
    held_out: bool
    result: Return


@dataclass(slots=True)
class Metric(Node):
    name: Identifier
    dataset: Identifier | None
    result: Return


@dataclass(slots=True)
class EvalSuite(Node):
    name: Identifier
    datasets: tuple[Dataset, ...]
    metric: Metric | None
    at_least: float | None = None


@dataclass(slots=True)
class Optimize(Node):
    name: Identifier
    template: Template


@dataclass(slots=True)
class Evolve(Node):
    """The header of an `> evolve:` group. Its statements come after it, in the same body."""

    group: Identifier


@dataclass(slots=True)
class Auto(Node):
    """`> auto:`, the only statement of its procedure's body."""

    specification: str


Statement: TypeAlias = (
    Template
    | RawInvoke
    | Initialization
    | Assignment
    | Return
    | PythonStatement
    | Show
    | ProcedureDefinition
    | TypeDefinition
    | If
    | ConditionalLoop
    | BinderLoop
    | Import
    | Export
    | Directive
    | Instructions
    | ProfileDefinition
    | Task
    | Await
    | Send
    | TaskGroup
    | TestSuite
    | EvalSuite
    | Optimize
    | Evolve
    | Auto
)


@dataclass(slots=True)
class Block:
    """One top-level block. A broken one has diagnostics and no statements."""

    offset: int
    """The number of source lines above the block."""
    statements: tuple[Statement, ...]
    diagnostics: tuple[Diagnostic, ...] = ()
    returns: bool = False
    """Whether every path through the block ends at a `=`."""


@dataclass(slots=True)
class Program:
    source: Source
    blocks: tuple[Block, ...]
    diagnostics: tuple[Diagnostic, ...] = ()
    """Every fault, in source order, with spans that are places in `source`."""

    def statements(self) -> Iterator[tuple[int, Statement]]:
        """Each top-level statement, after the offset of its block."""
        return ((block.offset, statement) for block in self.blocks for statement in block.statements)


def bodies_of(node: Node) -> list[tuple[Any, ...]]:
    """Its body and its `> else:` or `> map:` body, as far as it has them."""
    return [body for part in ("body", "otherwise", "map_body") if (body := getattr(node, part, ()))]


def walk(node: Node) -> Iterator[Node]:
    """`node` and every node below it, parents first."""
    waiting: list[object] = [node]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Node):
            yield item
            members: tuple[str, ...] = item.__match_args__
            waiting += [getattr(item, name) for name in members[:0:-1]]
        elif isinstance(item, tuple):
            waiting += reversed(item)
