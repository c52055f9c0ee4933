"""Finds the names that a body reads from the scopes around it."""

from __future__ import annotations

import dis
import re
from collections.abc import Iterable, Iterator
from types import CodeType

from kedi_lang.runtime.origin import Origin
from kedi_lang.runtime.python.snippet import Snippet
from kedi_lang.syntax import nodes

_WORD = re.compile(r"\w+")


def free_names(body: Iterable[nodes.Node], origin: Origin, bound: Iterable[str] = ()) -> list[str]:
    """In order of first use. A name that the body declares before it reads it is not free."""
    return list(dict.fromkeys(_reads_of_body(body, origin, set(bound))))


def procedure_reads(procedure: nodes.ProcedureDefinition, origin: Origin) -> list[str]:
    """What a procedure reads when it is called. Its annotations and defaults were read when it was defined."""
    parameters = [parameter.name.text for parameter in procedure.parameters]
    return free_names([*filter(None, [procedure.tool]), *procedure.body], origin, parameters)


def names_read_by(statement: nodes.Statement, origin: Origin) -> list[str]:
    """What a statement reads when it runs. The bodies of procedures, profiles and suites run later."""
    if isinstance(statement, nodes.ProcedureDefinition):
        return free_names([*statement.parameters, *filter(None, [statement.returns])], origin)
    is_deferred = isinstance(statement, nodes.ProfileDefinition | nodes.TestSuite | nodes.EvalSuite)
    return [] if is_deferred else free_names([statement], origin)


def names_bound_by(statement: nodes.Statement) -> list[str]:
    """With the definitions that outlive its branches and loops."""
    inner = (
        node for node in nodes.walk(statement) if isinstance(node, nodes.ProcedureDefinition | nodes.TypeDefinition)
    )
    return [*_declared_by(statement), *(node.name.text for node in inner)]


def _reads_of_body(body: Iterable[nodes.Node], origin: Origin, bound: set[str]) -> Iterator[str]:
    """Adds what the body declares to `bound`."""
    for statement in body:
        yield from (name for name in _reads(statement, origin, bound) if name not in bound)
        bound.update(_declared_by(statement))


def _reads(statement: nodes.Node, origin: Origin, bound: set[str]) -> Iterator[str]:
    match statement:
        case nodes.ProcedureDefinition():
            yield from _reads_below([*statement.parameters, *filter(None, [statement.returns])], origin)
            yield from (name for name in procedure_reads(statement, origin) if name != statement.name.text)
        case nodes.If() | nodes.ConditionalLoop():
            yield from _reads_below([statement.condition], origin)
            yield from _reads_of_body(statement.body, origin, set(bound))
            yield from _reads_of_body(getattr(statement, "otherwise", ()), origin, set(bound))
        case nodes.BinderLoop():
            yield from _reads_below([statement.iterable], origin)
            yield from _reads_of_body([*statement.body, *statement.map_body], origin, bound | {statement.binder.text})
        case _:
            yield from _reads_below([statement], origin)


def _reads_below(roots: list[nodes.Node], origin: Origin) -> Iterator[str]:
    for node in (node for root in roots for node in nodes.walk(root)):
        match node:
            case nodes.Read() | nodes.Call() | nodes.Assignment():
                yield node.name.text
            case nodes.TypeName():
                yield node.name
            case nodes.Python():
                yield from _python_reads(node, origin)
            case nodes.Await():
                yield node.task.text
            case nodes.Directive(name="use" | "subagent"):
                yield from [node.value.text] if isinstance(node.value, nodes.Plain) else (e.key for e in node.entries)
            case nodes.Entry(key="retry_on"):
                yield from (entry.key for entry in node.entries)


def _declared_by(statement: nodes.Node) -> Iterator[str]:
    if isinstance(statement, nodes.Template | nodes.Optimize):
        yield from (node.name.text for node in nodes.walk(statement) if isinstance(node, nodes.Capture))
    elif not isinstance(statement, nodes.Assignment | nodes.Parameter | nodes.TestSuite | nodes.EvalSuite):
        name = getattr(statement, "name", None)
        if isinstance(name, nodes.Identifier):
            yield name.text


def _python_reads(python: nodes.Python, origin: Origin) -> Iterator[str]:
    snippet = Snippet(python.code, origin.place(python.span), is_expression=False)
    if snippet.sees_every_name:
        # As in df.query("size > @floor"), where a name hides in a string.
        yield from (word for word in _WORD.findall(python.code) if word not in snippet.mentioned)
    yield from global_reads(snippet.with_globals(), set())


def global_reads(code: CodeType, stored: set[str]) -> Iterator[str]:
    """The globals that `code` reads before it has stored them."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and instruction.argval not in stored:
            yield instruction.argval
        elif instruction.opname in ("STORE_GLOBAL", "STORE_NAME"):
            stored.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_reads(constant, set(stored))
