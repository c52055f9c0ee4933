"""Builds nodes as the parser reduces. Each function serves the rule of its name in grammar.lark."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeVar

from kedi_lang.source import Span
from kedi_lang.syntax import embedded, nodes
from kedi_lang.syntax.faults import Fault, brief
from kedi_lang.syntax.landmarks import normalized
from kedi_lang.syntax.literals import plain_value, python_literal
from kedi_lang.syntax.nodes import Annotation, Identifier, Node, Plain, Python, Statement, Text, TextPart
from kedi_lang.syntax.tokens import Token
from kedi_lang.syntax.value_checks import directive_faults

_Function = TypeVar("_Function", bound=Callable[..., object])
_Item = TypeVar("_Item")
Body = tuple[Statement, ...]
Part = Token | nodes.Read | nodes.Call | nodes.Inline | nodes.Capture

RULES: dict[str, Callable[..., object]] = {}


def rule(function: _Function) -> _Function:
    RULES[function.__name__] = function
    return function


def _sequence(*items: _Item) -> tuple[_Item, ...]:
    return items


RULES.update(
    dict.fromkeys(
        ("start", "body", "arguments", "parameters", "type_arguments", "module_path", "names", "entries", "members"),
        _sequence,
    )
)


def _cover(first: Node | Token, *rest: Node | Token | None) -> Span:
    """From the start of `first` to the end of the last part that is there."""
    last = next((part for part in reversed(rest) if part is not None), first)
    return Span(first.span.line, first.span.column, last.span.end_line, last.span.end_column)


def _last(items: tuple[_Item, ...] | None) -> _Item | None:
    return items[-1] if items else None


# Names, Python and text


@rule
def name(token: Token) -> Identifier:
    return Identifier(token.span, normalized(token.text))


@rule
def expression(token: Token) -> Python:
    return embedded.expression(token.text, token.span)


@rule
def python_line(token: Token) -> Python:
    return embedded.statement_line(token.text, token.span)


@rule
def fence(token: Token) -> Python:
    return embedded.fence(token.text, token.span)


def _merged(parts: Iterable[Part]) -> tuple[TextPart, ...]:
    merged: list[TextPart] = []
    for is_words, run in groupby(parts, lambda part: isinstance(part, Token)):
        if not is_words:
            merged += [part for part in run if not isinstance(part, Token)]
        elif words := "".join([part.text for part in run if isinstance(part, Token)]):
            merged.append(words)
    return tuple(merged)


@rule
def text(*parts: Part) -> Text:
    return Text(_cover(parts[0], parts[-1]), _merged(parts))


@rule
def argument(start: Token, *parts: Part) -> Text:
    return text(*parts) if parts else Text(start.span, ())


@rule
def read(opener: Token, name: Identifier, closer: Token) -> nodes.Read:
    return nodes.Read(_cover(opener, closer), name)


@rule
def call(opener: Token, name: Identifier, _: Token, arguments: tuple[Text, ...] | None, *closers: Token) -> nodes.Call:
    return nodes.Call(_cover(opener, *closers), name, arguments or ())


@rule
def inline(code: Token) -> nodes.Inline:
    line, column, _, end = code.span
    return nodes.Inline(Span(line, column - 1, line, end + 1), expression(code))


@rule
def bracketed_inline(opener: Token, code: Token, closer: Token) -> nodes.Inline:
    return nodes.Inline(_cover(opener, closer), expression(code), bracketed=True)


@rule
def capture(opener: Token, name: Identifier, annotation: Annotation | None, closer: Token) -> nodes.Capture:
    return nodes.Capture(_cover(opener, closer), name, annotation)


# Model calls


class Row(NamedTuple):
    lead: Token
    """The line breaks and indentation before the row. Its span is the row's."""
    parts: tuple[Part, ...]


@rule
def row(lead: Token, *parts: Part) -> Row:
    return Row(lead, parts[:-1])


def _joined(rows: tuple[Row, ...]) -> Text:
    return Text(_cover(rows[0].lead, rows[-1].lead), _merged(part for row in rows for part in (row.lead, *row.parts)))


def _marking_whole_row(row: Row) -> Row:
    match row.parts:
        case (nodes.Inline(bracketed=False) as only,):
            return Row(row.lead, (replace(only, whole_row=True),))
    return row


@rule
def prompt_block(opener: Token, *rows: Row) -> nodes.Template:
    prompt = _joined(tuple(map(_marking_whole_row, rows)))
    return nodes.Template(_cover(opener, prompt), prompt)


@rule
def bare_template(only: Row) -> nodes.Template:
    return nodes.Template(only.lead.span, _joined((only,)))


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
    return doc and textwrap.dedent(doc.text).strip()


@rule
def procedure(
    name: Identifier,
    parameters: tuple[nodes.Parameter, ...],
    returns: Annotation | None,
    end: Token,
    doc: Token | None,
    body: Body | None,
) -> nodes.ProcedureDefinition:
    span, body, tool = _cover(end, doc, _last(body)), body or (), None
    if body and isinstance(body[0], nodes.Directive) and body[0].name == "tool":
        tool, body = body[0], body[1:]
    return nodes.ProcedureDefinition(span, name, parameters, returns, body, _docstring(doc), tool)


@rule
def type_definition(name: Identifier, fields: tuple[nodes.Parameter, ...], end: Token) -> nodes.TypeDefinition:
    return nodes.TypeDefinition(end.span, name, fields)


@rule
def parameter(name: Identifier, annotation: Annotation | None, default: Python | None) -> nodes.Parameter:
    return nodes.Parameter(_cover(name, annotation, default), name, annotation, default)


@rule
def union(*members: Annotation) -> nodes.TypeUnion:
    return nodes.TypeUnion(_cover(*members), members)


@rule
def type_name(first: Identifier, *attributes: Identifier) -> nodes.TypeName:
    return nodes.TypeName(_cover(first, *attributes), first.text, tuple(attribute.text for attribute in attributes))


@rule
def subscript(base: nodes.TypeName, _: Token, arguments: tuple[Annotation, ...], closer: Token) -> nodes.TypeSubscript:
    return nodes.TypeSubscript(_cover(base, closer), base, arguments)


@rule
def constant(token: Token) -> nodes.TypeConstant:
    try:
        value = python_literal(token.text)
    except ValueError:
        hint = "Close each string with the quote that opens it, and write numbers as Python does."
        raise Fault(token.span, f"{brief(token.text)} is not a valid string or number", hint) from None
    if not (value is None or value is ... or isinstance(value, str | int | float)):
        raise Fault(token.span, f"{brief(token.text)} cannot stand in a type", "Put the value in backticks.")
    return nodes.TypeConstant(token.span, value)


# Control flow and modules


@rule
def if_statement(condition: Python | Text, end: Token, body: Body, otherwise: Body | None) -> nodes.If:
    return nodes.If(_cover(end, body[-1], _last(otherwise)), condition, body, otherwise or ())


@rule
def conditional_loop(condition: Python | Text, end: Token, body: Body) -> nodes.ConditionalLoop:
    return nodes.ConditionalLoop(_cover(end, body[-1]), condition, body)


@rule
def binder_loop(binder: Identifier, items: Python, end: Token, body: Body, stage: Body | None) -> nodes.BinderLoop:
    return nodes.BinderLoop(_cover(end, body[-1], _last(stage)), binder, items, body, stage or ())


@rule
def import_statement(path: tuple[Identifier, ...], end: Token, names: tuple[Identifier, ...] | None = None) -> Node:
    return nodes.Import(_cover(end, _last(names)), tuple(part.text for part in path), names)


@rule
def export_statement(end: Token, names: tuple[Identifier, ...] | None = None) -> nodes.Export:
    return nodes.Export(_cover(end, _last(names)), names)


# Directives


@rule
def plain(token: Token) -> Plain:
    return Plain(token.span, token.text)


@rule
def entry(key: Token, value: Plain | Python | None, end: Token, entries: tuple[nodes.Entry, ...] | None) -> Node:
    return nodes.Entry(_cover(end, _last(entries)), key.text, value, entries or ())


@rule
def directive(head: Token, value: Plain | Python | None, end: Token, entries: tuple[nodes.Entry, ...] | None) -> Node:
    return nodes.Directive(_cover(end, _last(entries)), head.text, value, entries or ())


@rule
def instructions(content: Text, end: Token) -> nodes.Instructions:
    return nodes.Instructions(end.span, content)


@rule
def instruction_rows(end: Token, *rows: Row) -> nodes.Instructions:
    return nodes.Instructions(_cover(end, rows[-1].lead), _joined(rows))


@rule
def output(annotation: Annotation, end: Token) -> nodes.Output:
    return nodes.Output(end.span, annotation)


@rule
def profile(
    name: Identifier,
    end: Token,
    doc: Token | None,
    members: tuple[nodes.Directive | nodes.Instructions | nodes.Output, ...] | None,
) -> nodes.ProfileDefinition:
    return nodes.ProfileDefinition(_cover(end, doc, _last(members)), name, members or (), _docstring(doc))


@rule
def task(name: Identifier, child: Identifier, end: Token, template: nodes.Template) -> nodes.Task:
    return nodes.Task(_cover(end, template), name, child, template)


@rule
def await_statement(name: Identifier | None, awaited: Identifier, end: Token) -> nodes.Await:
    return nodes.Await(end.span, name, awaited)


# Tests, evals, optimization and generated procedures


@rule
def test_suite(name: Identifier, end: Token, *cases: nodes.Case) -> nodes.TestSuite:
    return nodes.TestSuite(_cover(end, cases[-1]), name, cases)


@rule
def case(label: Plain, end: Token, *body: nodes.PythonStatement) -> nodes.Case:
    return nodes.Case(_cover(end, body[-1]), label.text, body)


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
    return nodes.EvalSuite(_cover(end, members[-1]), name, datasets, metrics[0] if metrics else None, floor)


def _lowest_score(at_least: nodes.Directive) -> float:
    for fault in directive_faults(at_least):
        raise Fault(fault.span, fault.message, fault.hint)
    assert isinstance(at_least.value, Plain)
    score = plain_value(at_least.value.text)
    assert isinstance(score, int | float)
    return float(score)


@rule
def dataset(name: Identifier, end: Token, result: nodes.Return) -> nodes.Dataset:
    return nodes.Dataset(_cover(end, result), name, False, result)


@rule
def test_dataset(name: Identifier, end: Token, result: nodes.Return) -> nodes.Dataset:
    return nodes.Dataset(_cover(end, result), name, True, result)


@rule
def metric(name: Identifier, rows: Identifier | None, end: Token, result: nodes.Return) -> nodes.Metric:
    return nodes.Metric(_cover(end, result), name, rows, result)


@rule
def metric_row(name: Identifier | None) -> Identifier | None:
    return name


@rule
def optimize(name: Identifier, end: Token, template: nodes.Template) -> nodes.Optimize:
    return nodes.Optimize(_cover(end, template), name, template)


@rule
def auto(end: Token, *lines: Token) -> nodes.Auto:
    return nodes.Auto(_cover(end, lines[-1]), "".join(line.text for line in lines))
