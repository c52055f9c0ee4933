"""What a block reads and writes. Pickling, export, suites, jobs and the static checks all ask here."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from kedi_lang.analysis.python_flow import python_reads
from kedi_lang.model.source import Span
from kedi_lang.syntax import nodes

_STRAIGHT = (
    nodes.Template,
    nodes.RawInvoke,
    nodes.Optimize,
    nodes.Evolve,
    nodes.Initialization,
    nodes.Assignment,
    nodes.Return,
    nodes.If,
    nodes.Directive,
    nodes.Instructions,
)


class Flow(NamedTuple):
    reads: tuple[str, ...]
    """From the scopes around it, in order of first use. A name that it declares before it reads it is its own."""
    writes: tuple[str, ...]
    """With the definitions that outlive its branches and loops."""
    unread: frozenset[str]
    """The parameters that it never reads."""
    asks_a_model: bool
    is_straight: bool
    """It has no loop, display, definition, Python statement or fence, so it runs no code but that of what it reads."""


def flow_of(body: Iterable[nodes.Node], parameters: Collection[str] = ()) -> Flow:
    """With the bodies of the procedures that it defines."""
    body = list(body)
    everything = [node for statement in body for node in nodes.walk(statement)]
    in_arms = {id(inner) for node in everything if isinstance(node, nodes.Arm) for inner in nodes.walk(node)}
    definitions = (node for node in everything if isinstance(node, nodes.ProcedureDefinition | nodes.TypeDefinition))
    defined = (node.name.text for node in definitions if id(node) not in in_arms)
    reads = dict.fromkeys(_reads_of_body(body, set()))
    return Flow(
        reads=tuple(name for name in reads if name not in parameters),
        unread=frozenset(parameters).difference(reads),
        writes=tuple(dict.fromkeys([*(name for statement in body for name in declared_by(statement)), *defined])),
        asks_a_model=any(map(asks_a_model, everything)),
        is_straight=all(map(_is_straight, everything)),
    )


def flow_of_call(procedure: nodes.ProcedureDefinition) -> Flow:
    """Its annotations and defaults were read when it was defined."""
    parameters = [parameter.name.text for parameter in procedure.parameters]
    return flow_of([*filter(None, [procedure.tool]), *procedure.body], parameters)


def reads_at_once(statement: nodes.Statement) -> tuple[str, ...]:
    """The bodies of procedures, profiles and suites run later."""
    if isinstance(statement, nodes.ProcedureDefinition):
        return flow_of(_header_of(statement)).reads
    is_deferred = isinstance(statement, nodes.ProfileDefinition | nodes.TestSuite | nodes.EvalSuite)
    return () if is_deferred else flow_of([statement]).reads


def named_by(node: nodes.Node) -> Iterator[tuple[str, Span]]:
    """The names that this very node reads, outside Python. Each span starts where its name does."""
    match node:
        case nodes.Read() | nodes.Call() | nodes.Assignment():
            yield node.name.text, node.name.span
        case nodes.TypeName():
            yield node.name, node.span
        case nodes.Await() | nodes.Send():
            yield node.task.text, node.task.span
        case nodes.Directive(name="use" | "subagent"):
            if isinstance(node.value, nodes.Plain):
                yield node.value.text, node.value.span
            yield from ((entry.key, entry.span) for entry in node.entries)
        case nodes.Entry(key="retry_on"):
            yield from ((entry.key, entry.span) for entry in node.entries)


def _reads_of_body(body: Iterable[nodes.Node], bound: set[str]) -> Iterator[str]:
    """Adds what the body declares to `bound`."""
    for statement in body:
        yield from (name for name in _reads(statement, bound) if name not in bound)
        bound.update(declared_by(statement))


def _reads(statement: nodes.Node, bound: set[str]) -> Iterator[str]:
    match statement:
        case nodes.ProcedureDefinition():
            yield from _reads_below(_header_of(statement))
            yield from (name for name in flow_of_call(statement).reads if name != statement.name.text)
        case nodes.If() | nodes.ConditionalLoop():
            yield from _reads_below([statement.condition])
            yield from _reads_of_body(statement.body, set(bound))
            yield from _reads_of_body(getattr(statement, "otherwise", ()), set(bound))
        case nodes.BinderLoop():
            yield from _reads_below([statement.iterable])
            yield from _reads_of_body([*statement.body, *statement.map_body], bound | {statement.binder.text})
        case nodes.TaskGroup():
            for arm in statement.body:
                yield from _reads_of_body([arm.awaited, *arm.body], set(bound))
        case _:
            yield from _reads_below([statement])


def _reads_below(roots: list[nodes.Node]) -> Iterator[str]:
    for node in (node for root in roots for node in nodes.walk(root)):
        yield from python_reads(node.code) if isinstance(node, nodes.Python) else (name for name, _ in named_by(node))


def _header_of(procedure: nodes.ProcedureDefinition) -> list[nodes.Node]:
    return [*procedure.parameters, *filter(None, [procedure.returns])]


def declared_by(statement: nodes.Node) -> Iterator[str]:
    if isinstance(statement, nodes.Template | nodes.Optimize):
        yield from (node.name.text for node in nodes.walk(statement) if isinstance(node, nodes.Capture))
    elif not isinstance(statement, nodes.Assignment | nodes.Parameter | nodes.TestSuite | nodes.EvalSuite):
        name = getattr(statement, "name", None)
        if isinstance(name, nodes.Identifier):
            yield name.text


def _is_straight(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Python):
        return not node.fenced
    return isinstance(node, _STRAIGHT) or not isinstance(node, nodes.Statement)


def asks_a_model(node: nodes.Node) -> bool:
    is_claim = isinstance(node, nodes.If | nodes.ConditionalLoop) and isinstance(node.condition, nodes.Text)
    return is_claim or isinstance(node, nodes.Template | nodes.RawInvoke | nodes.Task)
