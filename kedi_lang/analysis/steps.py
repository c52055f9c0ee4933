"""What each top-level Kedi statement does to the names around it. A directive counts as a part of the name `>`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from kedi_lang.analysis.dataflow import asks_a_model, declared_by, flow_of, flow_of_call, named_by, reads_at_once
from kedi_lang.analysis.python_flow import snippet_tree
from kedi_lang.analysis.python_steps import CONFIGURED, NO_PART, WHOLE, Part, Step, add_python, python_steps
from kedi_lang.syntax import nodes
from kedi_lang.syntax.embedded import python_tree

DIRECTIVES = ">"
MODEL = Part(DIRECTIVES, "> model:", "model")

_CHANGE_NO_ANSWER = frozenset({"budget", "requires"})
_SAME_SETTING = {"agent": "adapter"}
_HAVE_SCOPES = (nodes.If, nodes.ConditionalLoop, nodes.BinderLoop, nodes.TaskGroup, nodes.TestSuite, nodes.EvalSuite)


def kedi_steps(program: nodes.Program) -> list[Step]:
    return [step for _, statement in program.statements() for step in _steps(statement)]


def wording(node: object) -> object:
    """A statement of either language without its comments and layout."""
    if isinstance(node, ast.AST):
        return ast.dump(node)
    if isinstance(node, nodes.Node):
        members: tuple[str, ...] = node.__match_args__
        return type(node).__name__, [wording(getattr(node, name)) for name in members[1:]]
    return [wording(item) for item in node] if isinstance(node, tuple) else node


def _steps(statement: nodes.Statement) -> Iterator[Step]:
    step = Step(statement)
    match statement:
        case nodes.PythonStatement():
            if isinstance(tree := python_tree(statement.python.code, "exec"), ast.Module):
                yield from python_steps(tree)
            return
        case nodes.ProcedureDefinition():
            _add_procedure(step, statement)
        case nodes.ProfileDefinition():
            step.later.update(flow_of([statement]).reads)
        case nodes.Import():
            step.is_import, step.binds_unnamed = True, statement.names is None
            step.binds.update(name.text for name in statement.names or ())
        case nodes.Directive() | nodes.Instructions():
            for part, setting in _settings(statement):
                step = Step(setting, changes={part}, is_definition=True)
                _add_everything(step, setting)
                if isinstance(setting, nodes.Entry) and statement.name == "use":  # type: ignore[union-attr]
                    step.reads[setting.key, WHOLE] = None
                yield step
            return
        case _:
            _add_everything(step, statement)
    step.is_definition = isinstance(
        statement, nodes.ProcedureDefinition | nodes.TypeDefinition | nodes.ProfileDefinition
    )
    step.binds.update(declared_by(statement))
    yield step


def _add_procedure(step: Step, procedure: nodes.ProcedureDefinition) -> None:
    flow = flow_of_call(procedure)
    step.reads.update(dict.fromkeys((name, WHOLE) for name in reads_at_once(procedure)))
    step.later.update(flow.reads)
    if flow.asks_a_model or any(isinstance(statement, nodes.Auto) for statement in procedure.body):
        step.reads[DIRECTIVES, WHOLE] = None
        step.later.add(CONFIGURED)
    body = Step(procedure)
    _add_everything(body, procedure)
    step.binds_later = body.may_bind.intersection(flow.reads) | body.binds_later


def _add_everything(step: Step, statement: nodes.Node) -> None:
    for node in nodes.walk(statement):
        if isinstance(node, nodes.Python):
            _add_snippet(step, node.code)
            continue
        for name, _ in named_by(node):
            step.reads[name, NO_PART if isinstance(node, nodes.Assignment) else WHOLE] = None
        if isinstance(node, nodes.Assignment):
            (step.binds if node is statement else step.may_bind).add(node.name.text)
        elif asks_a_model(node):
            step.reads[DIRECTIVES, WHOLE] = step.reads[CONFIGURED, WHOLE] = None
    if isinstance(statement, _HAVE_SCOPES):
        flow = flow_of([statement])
        outer = {*flow.reads, DIRECTIVES, CONFIGURED}
        step.reads = {read: None for read in step.reads if read[0] in outer}
        step.may_bind.update(flow.writes)
    if isinstance(statement, nodes.TestSuite | nodes.EvalSuite):
        step.reads[statement.name.text, WHOLE] = None
    if isinstance(statement, nodes.TypeDefinition):
        step.reads.pop((statement.name.text, WHOLE), None)


def _add_snippet(step: Step, code: str) -> None:
    if code.isidentifier():
        step.reads[code, WHOLE] = None
    elif tree := snippet_tree(code):
        # In most places only a name that is bound already outlives the code.
        certain, step.binds = step.binds, set()
        add_python(step, tree)
        step.may_bind |= step.binds
        step.binds = certain


def _settings(statement: nodes.Directive | nodes.Instructions) -> Iterator[tuple[Part, nodes.Node]]:
    """Each thing that a directive sets, with the node that sets it. Tools, servers and settings add up."""
    found: list[tuple[str, nodes.Node]]
    if isinstance(statement, nodes.Instructions):
        found = [("system:", statement)]
    elif statement.name in ("settings", "use") and statement.entries:
        found = [(f"{statement.name}: {entry.key}", entry) for entry in statement.entries]
    elif statement.name == "hooks" and statement.entries:
        found = [(f"hooks: {entry.key}\n{wording(entry)}", entry) for entry in statement.entries]
    elif statement.name in ("use", "mcp"):
        values = [statement.value, *(entry.value for entry in statement.entries if entry.key in ("url", "command"))]
        words = [value.text if isinstance(value, nodes.Plain) else value.code for value in values if value]
        # An address or a command line may hold a token.
        found = [(f"use: {words[0]}" if statement.name == "use" else f"mcp:\n{words}", statement)]
    elif statement.name in _CHANGE_NO_ANSWER:
        found = []
    else:
        found = [(f"{_SAME_SETTING.get(statement.name, statement.name)}:", statement)]
    for key, node in found:
        yield Part(DIRECTIVES, f"> {key.splitlines()[0]}", key.removesuffix(":")), node
