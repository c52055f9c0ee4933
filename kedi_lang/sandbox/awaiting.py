"""Finds a forgotten `await` before anything runs. Monty starts such a call, and the code then loses its result."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Collection

from kedi_lang.sandbox.limits import CodeError

_USES_THE_VALUE = (
    ast.Attribute,
    ast.BinOp,
    ast.Compare,
    ast.Expr,
    ast.For,
    ast.FormattedValue,
    ast.If,
    ast.Subscript,
    ast.UnaryOp,
    ast.While,
    ast.comprehension,
)


def check_awaits(code: str, asynchronous: Collection[str]) -> None:
    """A call that is stored or passed on is let through if the code awaits something else, such as a `gather`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # Monty words the fault.
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}

    def called(node: ast.AST) -> str | None:
        name = node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None
        return name if name in asynchronous and name not in own else None

    awaits_others = any(isinstance(node, ast.Await) and not called(node.value) for node in nodes)
    for parent in nodes:
        if isinstance(parent, ast.Await | ast.Return | ast.Lambda):
            continue
        for child in ast.iter_child_nodes(parent):
            if (name := called(child)) and (isinstance(parent, _USES_THE_VALUE) or not awaits_others):
                line = getattr(child, "lineno", 1)
                raise CodeError(f"line {line}: {name} is async, so write `await {name}(...)`. Nothing was run.")
