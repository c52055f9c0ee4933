"""Valid programs that hardly do what their author meant. Each slip would show only after calls were paid for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from kedi_lang.model.source import Diagnostic, Source, Span
from kedi_lang.syntax import nodes
from kedi_lang.syntax.embedded import python_tree
from kedi_lang.syntax.landmarks import text_comment

_HASHTAG = re.compile(r"(?<=\S)[ \t]+#[^\W\d]")
_PYTHON_RETURN = re.compile(r"(\s*)return\s+[<`]?(\w+)[>`]?\s*")
_NEVER_TEXT = frozenset({"int", "float", "bool", "list", "dict", "set", "tuple", "date", "datetime", "time"})


def slips(program: nodes.Program) -> list[Diagnostic]:
    source = program.source
    found: set[Diagnostic] = set()
    has_hashtag = _HASHTAG.search(source.text) is not None
    if has_hashtag or "@" in source.text:
        for offset, statement in program.statements():
            for node in nodes.walk(statement):
                if isinstance(node, nodes.Text) and has_hashtag:
                    found.update(_cut_at_hashtags(node.span.shifted(offset), source))
                elif isinstance(node, nodes.ProcedureDefinition):
                    found.update(_in_procedure(node, offset, source))
                elif isinstance(node, nodes.Case):
                    found.update(slip.shifted(offset) for slip in _idle_comparisons(node))
    return sorted(found, key=lambda slip: slip.span)


def rendered_results(statements: Sequence[nodes.Statement], declared: str) -> Iterator[Diagnostic]:
    """Each `= <name>` of a body whose result is to be of the type `declared`, if no text is of that type."""
    if declared.partition("[")[0] in _NEVER_TEXT and "|" not in declared:
        for node in _own_nodes(statements):
            match node:
                case nodes.Return(value=nodes.Text(parts=(nodes.Read(name=name),))):
                    message = f"<{name.text}> gives text, and the result is declared as {declared}"
                    yield Diagnostic(node.span, message, f"For the value itself, write = `{name.text}`")


def _cut_at_hashtags(text: Span, source: Source) -> Iterator[Diagnostic]:
    for number in range(text.line, text.end_line + 1):
        line = source.line(number)
        at = text_comment(line, len(line) - len(line.lstrip()))
        if line[at + 1 : at + 2].isidentifier() and not line.lstrip().startswith("#"):
            message = f"the # in column {at + 1} starts a comment, so the text ends before it"
            hint = "Write \\# to keep it. If it is a comment, put a space after the #."
            yield Diagnostic(Span(number, at, number, len(line)), message, hint)


def _in_procedure(procedure: nodes.ProcedureDefinition, offset: int, source: Source) -> Iterator[Diagnostic]:
    own = list(_own_nodes(procedure.body))
    bound = (node for node in own if isinstance(node, nodes.Capture | nodes.RawInvoke))
    answers = {node.name.text for node in bound}
    results = [node for node in own if isinstance(node, nodes.Return)]
    if isinstance(returns := getattr(procedure.returns, "base", procedure.returns), nodes.TypeName):
        yield from (slip.shifted(offset) for slip in rendered_results(procedure.body, returns.name))
    # Among several results, such a word may be a label: `= spam` or `= ham`.
    match results:
        case [nodes.Return(value=nodes.Text(parts=(str(word),))) as result] if word in answers:
            hint = f"For what the model gave, write = `{word}`"
            yield Diagnostic(result.span.shifted(offset), f"the result is the word {word} itself", hint)
    if answers and not results:
        yield from _missing_result(procedure, own, answers, offset, source)


def _missing_result(
    procedure: nodes.ProcedureDefinition, own: list[nodes.Node], answers: set[str], offset: int, source: Source
) -> Iterator[Diagnostic]:
    prompts = (node.span.shifted(offset) for node in own if isinstance(node, nodes.Template))
    for number in (number for span in prompts for number in range(span.line, span.end_line + 1)):
        if (row := _PYTHON_RETURN.fullmatch(source.line(number))) and row[2] in answers:
            span = Span(number, row.end(1), number, row.end())
            yield Diagnostic(span, "this return is sent to the model as text", f"Write = `{row[2]}`")
            return
    if all(map(_only_asks, procedure.body)):
        message = f"{procedure.name.text} has no = line, so what the model gives is lost"
        last = next(node.name.text for node in reversed(own) if isinstance(node, nodes.Capture | nodes.RawInvoke))
        yield Diagnostic(procedure.name.span.shifted(offset), message, f"End it with = `{last}`")


def _only_asks(statement: nodes.Statement) -> bool:
    """Any other statement may put an answer to use, or give the model tools that are the point of the call."""
    if isinstance(statement, nodes.Directive):
        return statement.name not in ("use", "mcp", "agent")
    return isinstance(statement, nodes.Template | nodes.RawInvoke | nodes.Instructions)


def _idle_comparisons(case: nodes.Case) -> Iterator[Diagnostic]:
    for statement in case.body:
        if isinstance(getattr(python_tree(statement.python.code, "eval"), "body", None), ast.Compare):
            yield Diagnostic(statement.span, "this comparison fails no case", "Put assert in front of it.")


def _own_nodes(statements: Sequence[nodes.Node]) -> Iterator[nodes.Node]:
    """Without those of the procedures that are defined inside."""
    for statement in statements:
        if isinstance(statement, nodes.If | nodes.ConditionalLoop | nodes.BinderLoop | nodes.TaskGroup | nodes.Arm):
            for body in nodes.bodies_of(statement):
                yield from _own_nodes(body)
        elif not isinstance(statement, nodes.ProcedureDefinition):
            yield from nodes.walk(statement)
