"""The structural rules of one block that the grammar does not express."""

from __future__ import annotations

import keyword
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.syntax import nodes
from kedi_lang.syntax.directive_rules import header_span
from kedi_lang.syntax.faults import brief
from kedi_lang.syntax.member_checks import member_faults
from kedi_lang.syntax.nodes import Identifier, Statement
from kedi_lang.syntax.task_checks import message_faults, returns_in
from kedi_lang.syntax.value_checks import directive_faults

_MAY_FOLLOW_RETURN = (nodes.Export, nodes.TestSuite, nodes.EvalSuite)


def always_returns(statement: Statement) -> bool:
    if isinstance(statement, nodes.If):
        return any(map(always_returns, statement.body)) and any(map(always_returns, statement.otherwise))
    return isinstance(statement, nodes.Return)


def unreachable(following: Iterable[Statement]) -> Diagnostic | None:
    """The fault of the first of these statements that may not follow a return."""
    for statement in following:
        if not isinstance(statement, _MAY_FOLLOW_RETURN):
            hint = "Move it above the =, or write > show: to print a value and carry on."
            return Diagnostic(statement.span, "this statement never runs, because a return comes before it", hint)
    return None


def repeated_spans(
    statements: Iterable[Statement], seen: set[str], where: str = "in this procedure"
) -> Iterator[Diagnostic]:
    """The `> optimize:` spans and `> evolve:` groups of one procedure, or of the top level, whose names are taken."""
    for statement in statements:
        match statement:
            case nodes.Optimize(name=name) | nodes.Evolve(group=name):
                if name.text in seen:
                    kind = "span" if isinstance(statement, nodes.Optimize) else "group"
                    message = f"the {kind} {brief(name.text)} is declared twice {where}"
                    yield Diagnostic(name.span, message, "Give each span and each group a name of its own.")
                seen.add(name.text)
            case nodes.If(body=body, otherwise=more) | nodes.BinderLoop(body=body, map_body=more):
                yield from repeated_spans((*body, *more), seen, where)
            case nodes.ConditionalLoop(body=body):
                yield from repeated_spans(body, seen, where)
            case nodes.TaskGroup(body=arms):
                yield from repeated_spans((inner for arm in arms for inner in arm.body), seen, where)


def check(statements: Sequence[Statement], *, in_file: bool, in_fragment: bool) -> list[Diagnostic]:
    checker = _Checker(in_file, in_fragment, [])
    checker.body(statements, in_map=False)
    return sorted(checker.faults, key=lambda fault: fault.span)


@dataclass(slots=True)
class _Checker:
    in_file: bool
    in_fragment: bool
    faults: list[Diagnostic]

    def report(self, span: Span, message: str, hint: str) -> None:
        self.faults.append(Diagnostic(span, message, hint))

    def body(self, statements: Sequence[Statement], in_map: bool) -> None:
        for statement in statements:
            self.statement(statement, in_map)
        for position, statement in enumerate(statements[:-1]):
            if always_returns(statement):
                self.faults += filter(None, [unreachable(statements[position + 1 :])])
                break

    def statement(self, statement: Statement, in_map: bool) -> None:
        match statement:
            case nodes.Template():
                self.template(statement)
            case nodes.Initialization() | nodes.Assignment() | nodes.RawInvoke() | nodes.Await():
                self.binds(statement.name)
            case nodes.Return() if in_map:
                hint = "Collect results in an outer list or dict, and return that after the map."
                self.report(statement.span, "= cannot stand in a > map: body", hint)
            case nodes.ProcedureDefinition():
                self.procedure(statement)
            case nodes.TypeDefinition():
                self.type_definition(statement)
            case nodes.If():
                self.body(statement.body, in_map)
                self.body(statement.otherwise, in_map)
            case nodes.ConditionalLoop():
                self.body(statement.body, in_map)
            case nodes.BinderLoop():
                self.binds(statement.binder)
                self.body(statement.body, in_map)
                self.body(statement.map_body, in_map=True)
            case nodes.Import(names=tuple(names)):
                self.distinct(names, "the name {} is imported twice", "List it once.")
                self.binds(*names)
            case nodes.Export() if self.in_fragment:
                hint = "A cell's names are already visible to later cells. Exports belong in a .kedi file."
                self.report(statement.span, "> export: cannot stand in a cell", hint)
            case nodes.Directive(name="tool"):
                hint = "A procedure takes one > tool: block, after its docstring and before any statement."
                self.report(header_span(statement), "> tool: must come first in a procedure", hint)
            case nodes.Directive():
                self.faults += directive_faults(statement)
            case nodes.ProfileDefinition():
                self.binds(statement.name)
                self.faults += member_faults(statement)
            case nodes.Task():
                self.binds(statement.name)
                self.template(statement.template, binding=False)
            case nodes.Send():
                self.faults += message_faults(statement)
            case nodes.TaskGroup():
                for arm in statement.body:
                    self.binds(arm.awaited.name)
                    self.body(arm.body, in_map=False)
                    self.faults += returns_in(arm.body)
            case nodes.Optimize():
                self.template(statement.template)
            case nodes.Auto():
                hint = "Give it a procedure of its own, with nothing else in the body."
                self.report(statement.span, "> auto: must be the whole body of a procedure", hint)
            case nodes.TestSuite():
                labels = [Identifier(case.span, case.label) for case in statement.cases]
                self.distinct(labels, "the case {} is declared twice in this suite", "Give each case its own label.")
            case nodes.EvalSuite():
                self.eval_suite(statement)

    def binds(self, *names: Identifier | None) -> None:
        for name in names:
            if self.in_file and name and name.text == "args":
                self.report(name.span, "the name args is reserved for command-line options", "Choose another name.")

    def distinct(self, names: Iterable[Identifier], message: str, hint: str) -> None:
        seen: set[str] = set()
        for name in names:
            if name.text in seen:
                self.report(name.span, message.format(brief(name.text)), hint)
            seen.add(name.text)

    def template(self, template: nodes.Template, binding: bool = True) -> None:
        names = [part.name for part in template.text.parts if isinstance(part, nodes.Capture)]
        hint = "Give each capture its own name. To use an answer, read it with <name> in a later >> block."
        self.distinct(names, "{} is captured twice in this template", hint)
        if binding:
            self.binds(*names)

    def signature(self, parameters: Sequence[nodes.Parameter], what: str) -> None:
        self.distinct((each.name for each in parameters), f"the {what} {{}} is declared twice", "Rename one of them.")
        has_default = False
        for parameter in parameters:
            name = brief(parameter.name.text)
            if keyword.iskeyword(name):
                message = f"{name} is a Python keyword, so it cannot name a {what}"
                self.report(parameter.name.span, message, f"Choose another name, such as {name}_.")
            if has_default and not parameter.default:
                message = f"the required {what} {name} follows one with a default"
                self.report(parameter.span, message, "Move it ahead of the defaults, or give it one.")
            has_default = has_default or parameter.default is not None

    def procedure(self, procedure: nodes.ProcedureDefinition) -> None:
        self.binds(procedure.name, *(parameter.name for parameter in procedure.parameters))
        self.signature(procedure.parameters, "parameter")
        if procedure.tool:
            self.faults += directive_faults(procedure.tool)
        if len(procedure.body) != 1 or not isinstance(procedure.body[0], nodes.Auto):
            self.body(procedure.body, in_map=False)
        self.faults += repeated_spans(procedure.body, set())

    def type_definition(self, definition: nodes.TypeDefinition) -> None:
        self.binds(definition.name)
        self.signature(definition.fields, "field")
        for field in definition.fields:
            if field.default and not field.annotation:
                name = brief(field.name.text)
                self.report(field.span, f"the field {name} has a default but no type", f"Write {name}: Type = `...`.")

    def eval_suite(self, suite: nodes.EvalSuite) -> None:
        for held_out, what in ((False, "data"), (True, "test_data")):
            names = (dataset.name for dataset in suite.datasets if dataset.held_out == held_out)
            self.distinct(names, f"> {what}: {{}} is declared twice in this suite", "Rename one of them.")
        results = [dataset.result for dataset in suite.datasets] + ([suite.metric.result] if suite.metric else [])
        for result in results:
            match result.value:
                case nodes.Python() | nodes.Text(parts=(nodes.Inline(bracketed=False),)):
                    pass
                case value:
                    hint = "Write = `expression`, or = ``` above a fence that returns."
                    self.report(value.span, "a dataset or metric returns Python, not text", hint)
