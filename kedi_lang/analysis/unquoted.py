"""Text that was meant as code. Only the names around it tell: `age + 1` is a fair prompt where there is no `age`."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from kedi_lang.model.source import Diagnostic, Source, Span
from kedi_lang.syntax import nodes
from kedi_lang.syntax.embedded import may_be_python, python_tree
from kedi_lang.syntax.indentation import misindented_return, stray_return
from kedi_lang.syntax.mistakes import python_hint

_LONGEST_LINE = 200
_BINDERS = nodes.RawInvoke | nodes.Initialization | nodes.ProcedureDefinition | nodes.TypeDefinition
_BLOCKS = nodes.If | nodes.ConditionalLoop | nodes.BinderLoop
_SWALLOWED_RETURN = re.compile(r"\s+= *[<`].*")
_IPYTHONS = ("In", "Out")


class Unquoted(NamedTuple):
    slip: Diagnostic
    refusal: Diagnostic | None = None
    """What a cell fails with, for a line at its top level that would be paid for as a prompt."""


def unquoted(program: nodes.Program, is_variable: Callable[[str], bool] = lambda name: False) -> list[Unquoted]:
    names = _Names(lambda name: name not in _IPYTHONS and not hasattr(builtins, name) and is_variable(name))
    statements = list(program.statements())
    return list(_Search(program.source).body(statements, names, procedure=None))


class _Names:
    """The variables so far. Few lines ask, so the statements above are read only when one does."""

    def __init__(self, outer: Callable[[str], bool], own: Sequence[str] = ()) -> None:
        self._outer, self._own = outer, set(own)
        self.unread: list[nodes.Statement] = []

    def is_own(self, name: str) -> bool:
        while self.unread:
            self._own.update(_bound_by(self.unread.pop()))
        return name in self._own

    def __call__(self, name: str) -> bool:
        return self._outer(name) or self.is_own(name)


class _Search:
    def __init__(self, source: Source) -> None:
        self._source = source

    def body(
        self, body: Sequence[tuple[int, nodes.Statement]], names: _Names, procedure: nodes.ProcedureDefinition | None
    ) -> Iterator[Unquoted]:
        above: nodes.Statement | None = None
        for offset, statement in body:
            yield from self._statement(statement, offset, names, is_top=procedure is None)
            if above and (hint := stray_return(above, statement)):
                message = "the procedure above ends without a result"
                yield Unquoted(Diagnostic(statement.span.shifted(offset), message, hint))
            elif slip := _text_for_value(statement, (one for _, one in body), names, procedure):
                yield Unquoted(slip.shifted(offset))
            names.unread.append(above := statement)

    def _statement(self, statement: nodes.Statement, offset: int, names: _Names, *, is_top: bool) -> Iterator[Unquoted]:
        if isinstance(statement, nodes.Template):
            span = statement.span.shifted(offset)
            code = self._source.line(span.line)[span.column : span.end_column]
            if span.line == span.end_line and _is_code(code, names):
                slip = Diagnostic(span, "this line is Python, and is sent as a prompt", python_hint(code))
                refusal = Diagnostic(span, "this line is Python, so it is not sent as a prompt", slip.hint)
                yield Unquoted(slip, refusal if is_top else None)
        elif isinstance(statement, nodes.Instructions):
            span = statement.span.shifted(offset)
            last = self._source.line(span.end_line)
            if _SWALLOWED_RETURN.fullmatch(last) and (hint := misindented_return(last.lstrip())):
                span = Span(span.end_line, last.index("="), span.end_line, len(last))
                yield Unquoted(Diagnostic(span, "this line is part of the instructions above it", hint))
        elif isinstance(statement, nodes.ProcedureDefinition):
            inner = _Names(names, [parameter.name.text for parameter in statement.parameters])
            yield from self.body([(offset, one) for one in statement.body], inner, statement)
        elif isinstance(statement, nodes.TaskGroup):
            for arm in statement.body:
                yield from self._inside(arm, arm.awaited.name, offset, names, is_top=is_top)
        elif isinstance(statement, _BLOCKS):
            yield from self._inside(statement, getattr(statement, "binder", None), offset, names, is_top=is_top)

    def _inside(
        self, block: nodes.Node, binder: nodes.Identifier | None, offset: int, names: _Names, *, is_top: bool
    ) -> Iterator[Unquoted]:
        inner = _Names(names, [binder.text] if binder else ())
        for one in chain.from_iterable(nodes.bodies_of(block)):
            yield from self._statement(one, offset, inner, is_top=is_top)
            inner.unread.append(one)


def _text_for_value(
    statement: nodes.Statement,
    siblings: Iterator[nodes.Statement],
    names: _Names,
    procedure: nodes.ProcedureDefinition | None,
) -> Diagnostic | None:
    match statement:
        case nodes.Return(value=nodes.Text(parts=(str(text),))):
            start = "="
        case nodes.Show(text=nodes.Text(parts=(str(text),))):
            start = "> show:"
        case _:
            return None
    if not _is_code(text, names):
        return None
    # Among several results, a word may be a label: `= spam` or `= ham`.
    if start == "=" and any(isinstance(one, _BLOCKS) and _returns(one) for one in siblings):
        return None
    if not text.isidentifier():
        return Diagnostic(
            statement.span, f"this gives the text {text} itself", f"For its value, write {start} `{text}`"
        )
    # A procedure's word for an answer has a warning of its own.
    if procedure and (not names.is_own(text) or (start == "=" and text in _answers(procedure))):
        return None
    hint = f"For the variable's text write {start} <{text}>" + f", and for its value = `{text}`" * (start == "=")
    return Diagnostic(statement.span, f"this gives the word {text} itself", hint)


def _is_code(text: str, is_variable: Callable[[str], bool]) -> bool:
    """Whether `text` is Python whose every name is bound, and not only by Python itself."""
    if text.isidentifier():
        return is_variable(text)
    if len(text) > _LONGEST_LINE or not may_be_python(text) or (tree := python_tree(text, "exec")) is None:
        return False
    found = list(ast.walk(tree))
    # These are also a capture, `[age]`, and a label, `Summary: text`.
    if any(isinstance(node, ast.AnnAssign) or _is_capture(node) for node in found):
        return False
    stored = {node.id for node in found if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    read = {node.id for node in found if isinstance(node, ast.Name)} - stored
    return any(map(is_variable, read)) and all(is_variable(name) or hasattr(builtins, name) for name in read)


def _is_capture(node: ast.AST) -> bool:
    return isinstance(node, ast.List) and len(node.elts) == 1 and isinstance(node.elts[0], ast.Name)


def _returns(block: nodes.Statement) -> bool:
    return any(isinstance(node, nodes.Return) for node in nodes.walk(block))


def _answers(procedure: nodes.ProcedureDefinition) -> set[str]:
    return {node.name.text for node in nodes.walk(procedure) if isinstance(node, nodes.Capture | nodes.RawInvoke)}


def _bound_by(statement: nodes.Statement) -> Iterator[str]:
    if isinstance(statement, _BINDERS):
        yield statement.name.text
    elif isinstance(statement, nodes.Template | nodes.Optimize):
        yield from (node.name.text for node in nodes.walk(statement) if isinstance(node, nodes.Capture))
    elif isinstance(statement, nodes.PythonStatement):
        for line in getattr(python_tree(statement.python.code, "exec"), "body", ()):
            for target in getattr(line, "targets", ()):
                yield from (node.id for node in ast.walk(target) if isinstance(node, ast.Name))
