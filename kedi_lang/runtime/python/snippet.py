"""Compiles one piece of embedded code, with the line and column numbers that it has in the Kedi source."""

from __future__ import annotations
import __future__

import ast
import warnings
from types import CodeType
from typing import Any

from kedi_lang.analysis.python_flow import PythonFlow
from kedi_lang.runtime.failures import SNIPPET_NAME, Place, compared_names
from kedi_lang.runtime.source_registry import filename_of

_SCOPE, _VALUE = "<scope>", "<value>"


class Snippet(PythonFlow):
    """Parsed code, whose flow decides how it runs."""

    def __init__(self, code: str, place: Place, *, is_expression: bool) -> None:
        self._filename = filename_of(place.source)
        self._flags = 0
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code, self._filename, "eval" if is_expression else "exec")
        everything = list(ast.walk(tree))
        _move(everything, place)
        self._body: list[ast.stmt] = [_at(ast.Return(tree.body), tree.body)] if is_expression else tree.body  # type: ignore[attr-defined]
        self._is_expression = is_expression
        super().__init__(everything)

    def with_globals(self) -> CodeType:
        """A function of no arguments in which every name is a global. It gives `(value,)` if a `return` ran."""
        rewriter = _AsFunctionBody()
        body = [rewriter.visit(statement) for statement in self._body]
        self._flags = rewriter.future_flags
        return self._function([], [ast.Global(sorted(self.mentioned))] * bool(self.mentioned) + body)

    def with_scope(self) -> tuple[CodeType, str | None] | None:
        """The quick form, if there is one: a function of the scope that gives a value, and the name to assign it to.

        It serves a lone expression or assignment that has no scopes of its own, which is most embedded code.
        """
        if not self.is_flat or len(self._body) != 1:
            return None
        reads, statement = _ReadsFromScope(), self._body[0]
        body: list[ast.stmt]
        match statement:
            case ast.Return(value=ast.expr() as value) if self._is_expression:
                body, target = [ast.Return(reads.visit(value))], None
            case ast.Expr(value=value):
                body, target = [ast.Return(reads.visit(value))], None
            case ast.Assign(targets=[ast.Name(id=target)], value=value):
                body = [ast.Return(reads.visit(value))]
            case ast.AugAssign(target=ast.Name(id=target) as name, op=operator, value=value):
                body = [
                    ast.Assign([ast.Name(_VALUE, ast.Store())], reads.visit(name)),
                    ast.AugAssign(ast.Name(_VALUE, ast.Store()), operator, reads.visit(value)),
                    ast.Return(ast.Name(_VALUE, ast.Load())),
                ]
            case _:
                return None
        return self._function([_SCOPE], [_at(line, statement) for line in body]), target

    def _function(self, parameters: list[str], body: list[ast.stmt]) -> CodeType:
        module = ast.parse("def function(): pass")
        function: Any = module.body[0]
        function.name, function.args.args = SNIPPET_NAME, [ast.arg(name) for name in parameters]
        function.body = body or function.body
        with warnings.catch_warnings(action="ignore"):
            code = compile(ast.fix_missing_locations(module), self._filename, "exec", self._flags, dont_inherit=True)
        return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


class _AsFunctionBody(ast.NodeTransformer):
    """Rewrites what Python allows in a module but not in a function. Nested definitions stay as they are."""

    future_flags = 0

    def visit(self, node: ast.AST) -> Any:
        return (
            node
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr)
            else super().visit(node)
        )

    def visit_Return(self, node: ast.Return) -> ast.Return:
        return _at(ast.Return(ast.Tuple([node.value or ast.Constant(None)], ast.Load())), node)

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        """Keeps both sides of a comparison in locals, where the error finds them."""
        if isinstance(test := node.test, ast.Compare) and len(test.ops) == 1:
            left, right = (ast.Name(name, ast.Store()) for name in compared_names(node.lineno))
            test.left, test.comparators = ast.NamedExpr(left, test.left), [ast.NamedExpr(right, test.comparators[0])]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AnnAssign:
        # A simple annotated name cannot be global.
        node.simple = 0
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.module == "__future__":
            for feature in node.names:
                self.future_flags |= getattr(__future__, feature.name).compiler_flag
            return _at(ast.Pass(), node)
        if node.names[0].name != "*":
            return node
        call = ast.parse(f"exec({ast.unparse(node)!r}, globals())").body[0]
        for part in ast.walk(call):
            _at(part, node)
        return call


class _ReadsFromScope(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.Subscript:
        return _at(ast.Subscript(ast.Name(_SCOPE, ast.Load()), ast.Constant(node.id), ast.Load()), node)


_at = ast.copy_location


def _move(nodes: list[Any], place: Place) -> None:
    span = place.span
    columns = len(place.source.line(span.line)[: span.column].encode(errors="replace"))
    for node in nodes:
        if hasattr(node, "lineno"):
            node.lineno += span.line - 1
            node.end_lineno += span.line - 1
            node.col_offset += columns
            node.end_col_offset += columns
