"""Builds statements as the parser reduces. Each function serves the rule of its name in grammar.lark."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from typing import NamedTuple

from kedi_lang.syntax import groups, nodes
from kedi_lang.syntax.faults import Fault
from kedi_lang.syntax.form_builder import Row, joined
from kedi_lang.syntax.literals import plain_value
from kedi_lang.syntax.nodes import Annotation, Identifier, Node, Plain, Python, Statement, Text
from kedi_lang.syntax.rules import RULES, cover, last, rule
from kedi_lang.syntax.tokens import Token
from kedi_lang.syntax.value_checks import directive_faults

__all__ = ["RULES"]

Body = tuple[Statement, ...]
Members = tuple[nodes.Member, ...]

RULES.update(start=groups.statements, body=groups.statements, evolve=groups.evolve)


# Model calls


def _marking_whole_row(row: Row) -> Row:
    match row.parts:
        case (nodes.Inline(bracketed=False) as only,):
            return Row(row.lead, (replace(only, whole_row=True),))
    return row


@rule
def prompt_block(opener: Token, *rows: Row) -> nodes.Template:
    prompt = joined(tuple(map(_marking_whole_row, rows)))
    return nodes.Template(cover(opener, prompt), prompt)


@rule
def bare_template(only: Row) -> nodes.Template:
    return nodes.Template(only.lead.span, joined((only,)))


class Target(NamedTuple):
    name: Identifier
    annotation: Annotation | None


RULES["target"] = Target


@rule
def raw_invoke(target: Target, prompt: Text, end: Token) -> nodes.RawInvoke:
    return nodes.RawInvoke(end.span, *target, prompt)


# Bindings and simple statements


@rule
def initialization(target: Target, value: Text | Python, end: Token) -> nodes.Initialization:
    return nodes.Initialization(end.span, *target, value)


@rule
def assignment(target: Target, value: Text | Python, end: Token) -> nodes.Assignment:
    if target.annotation:
        hint = "The name keeps the type it was declared with. Drop the type, or declare it anew with =."
        raise Fault(target.annotation.span, ":= takes no type", hint)
    return nodes.Assignment(end.span, target.name, value)


@rule
def return_statement(value: Text | Python, end: Token) -> nodes.Return:
    return nodes.Return(end.span, value)


@rule
def python_statement(code: Python, end: Token) -> nodes.PythonStatement:
    return nodes.PythonStatement(end.span, code)


@rule
def show(shown: Text, end: Token) -> nodes.Show:
    return nodes.Show(end.span, shown)


# Procedures and types


def _docstring(doc: Token | None) -> str | None:
    return textwrap.dedent(doc.text).strip() if doc else None


@rule
def procedure(
    name: Identifier,
    parameters: tuple[nodes.Parameter, ...],
    returns: Annotation | None,
    end: Token,
    doc: Token | None,
    body: Body | None,
) -> nodes.ProcedureDefinition:
    span, body, tool = cover(end, doc, last(body)), body or (), None
    if body and isinstance(body[0], nodes.Directive) and body[0].name == "tool":
        tool, body = body[0], body[1:]
    return nodes.ProcedureDefinition(span, name, parameters, returns, body, _docstring(doc), tool)


@rule
def type_definition(name: Identifier, fields: tuple[nodes.Parameter, ...], end: Token) -> nodes.TypeDefinition:
    return nodes.TypeDefinition(end.span, name, fields)


@rule
def parameter(name: Identifier, annotation: Annotation | None, default: Python | None) -> nodes.Parameter:
    return nodes.Parameter(cover(name, annotation, default), name, annotation, default)


# Control flow and modules


@rule
def if_statement(condition: Python | Text, end: Token, body: Body, otherwise: Body | None) -> nodes.If:
    return nodes.If(cover(end, body[-1], last(otherwise)), condition, body, otherwise or ())


@rule
def conditional_loop(condition: Python | Text, end: Token, body: Body) -> nodes.ConditionalLoop:
    return nodes.ConditionalLoop(cover(end, body[-1]), condition, body)


@rule
def binder_loop(binder: Identifier, items: Python, end: Token, body: Body, stage: Body | None) -> nodes.BinderLoop:
    return nodes.BinderLoop(cover(end, body[-1], last(stage)), binder, items, body, stage or ())


@rule
def import_statement(path: tuple[Identifier, ...], end: Token, names: tuple[Identifier, ...] | None = None) -> Node:
    return nodes.Import(cover(end, last(names)), tuple(part.text for part in path), names)


@rule
def export_statement(end: Token, names: tuple[Identifier, ...] | None = None) -> nodes.Export:
    return nodes.Export(cover(end, last(names)), names)


# Directives


@rule
def plain(token: Token) -> Plain:
    return Plain(token.span, token.text)


@rule
def entry(key: Token, value: Plain | Python | None, end: Token, entries: tuple[nodes.Entry, ...] | None) -> Node:
    return nodes.Entry(cover(end, last(entries)), key.text, value, entries or ())


@rule
def directive(head: Token, value: Plain | Python | None, end: Token, entries: tuple[nodes.Entry, ...] | None) -> Node:
    return nodes.Directive(cover(end, last(entries)), head.text, value, entries or ())


@rule
def instructions(content: Text, end: Token) -> nodes.Instructions:
    return nodes.Instructions(end.span, content)


@rule
def instruction_rows(end: Token, *rows: Row) -> nodes.Instructions:
    return nodes.Instructions(cover(end, rows[-1].lead), joined(rows))


@rule
def output(annotation: Annotation, end: Token) -> nodes.Output:
    return nodes.Output(end.span, annotation)


@rule
def profile(name: Identifier, end: Token, doc: Token | None, members: Members | None) -> nodes.ProfileDefinition:
    return nodes.ProfileDefinition(cover(end, doc, last(members)), name, members or (), _docstring(doc))


@rule
def capability(name: Identifier, end: Token, doc: Token | None, members: Members | None) -> Node:
    return nodes.CapabilityDefinition(cover(end, doc, last(members)), name, members or (), _docstring(doc))


@rule
def guarded(condition: Python | Text, end: Token, body: Members, otherwise: Members | None) -> nodes.Guarded:
    if isinstance(condition, Text):
        hint = "No model is asked here. Write Python in backticks, as in > if: `condition`:"
        raise Fault(condition.span, "a claim cannot guard the members of a profile or a capability", hint)
    return nodes.Guarded(cover(end, body[-1], last(otherwise)), condition, body, otherwise or ())


@rule
def task(name: Identifier, child: Identifier, end: Token, template: nodes.Template) -> nodes.Task:
    return nodes.Task(cover(end, template), name, child, template)


@rule
def await_statement(name: Identifier | None, awaited: Identifier, end: Token) -> nodes.Await:
    return nodes.Await(end.span, name, awaited)


@rule
def send(receiver: Identifier, end: Token, template: nodes.Template) -> nodes.Send:
    return nodes.Send(cover(end, template), receiver, template, False)


@rule
def interrupt(receiver: Identifier, end: Token, template: nodes.Template) -> nodes.Send:
    return nodes.Send(cover(end, template), receiver, template, True)


@rule
def task_group(end: Token, *arms: nodes.Arm) -> nodes.TaskGroup:
    return nodes.TaskGroup(cover(end, arms[-1]), arms)


@rule
def arm(awaited: nodes.Await, body: Body | None) -> nodes.Arm:
    return nodes.Arm(cover(awaited, last(body)), awaited, body or ())


# Tests, evals, optimization and generated procedures


@rule
def test_suite(name: Identifier, end: Token, *cases: nodes.Case) -> nodes.TestSuite:
    return nodes.TestSuite(cover(end, cases[-1]), name, cases)


@rule
def case(label: Plain, end: Token, *body: nodes.PythonStatement) -> nodes.Case:
    return nodes.Case(cover(end, body[-1]), label.text, body)


@rule
def eval_suite(name: Identifier, end: Token, *members: nodes.Dataset | nodes.Metric | nodes.Directive) -> Node:
    datasets = tuple(member for member in members if isinstance(member, nodes.Dataset))
    metrics = [member for member in members if isinstance(member, nodes.Metric)]
    floors = [member for member in members if isinstance(member, nodes.Directive)]
    if len(metrics) > 1:
        raise Fault(metrics[1].name.span, "a suite has only one > metric:", "Give this metric an @eval: of its own.")
    if len(floors) > 1:
        raise Fault(floors[1].span, "a suite has only one > at_least:", "Keep one of them.")
    floor = _lowest_score(floors[0]) if floors else None
    return nodes.EvalSuite(cover(end, members[-1]), name, datasets, metrics[0] if metrics else None, floor)


def _lowest_score(at_least: nodes.Directive) -> float:
    for fault in directive_faults(at_least):
        raise Fault(fault.span, fault.message, fault.hint)
    assert isinstance(at_least.value, Plain)
    score = plain_value(at_least.value.text)
    assert isinstance(score, int | float)
    return float(score)


@rule
def dataset(name: Identifier, end: Token, result: nodes.Return) -> nodes.Dataset:
    return nodes.Dataset(cover(end, result), name, False, result)


@rule
def test_dataset(name: Identifier, end: Token, result: nodes.Return) -> nodes.Dataset:
    return nodes.Dataset(cover(end, result), name, True, result)


@rule
def metric(name: Identifier, rows: Identifier | None, end: Token, result: nodes.Return) -> nodes.Metric:
    return nodes.Metric(cover(end, result), name, rows, result)


@rule
def metric_row(name: Identifier | None) -> Identifier | None:
    return name


@rule
def optimize(name: Identifier, end: Token, template: nodes.Template) -> nodes.Optimize:
    return nodes.Optimize(cover(end, template), name, template)


@rule
def auto(end: Token, *lines: Token) -> nodes.Auto:
    return nodes.Auto(cover(end, lines[-1]), "".join(line.text for line in lines))
