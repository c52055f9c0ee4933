"""The part of the dataflow analysis that reads Python, as source or compiled."""

from __future__ import annotations

import ast
import dis
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from kedi_lang.syntax.embedded import python_tree

BINDS_UNSEEN_NAMES = re.compile(r"\bimport\s*\*|\b(globals|exec|get_ipython)\s*\(")
_SEES_EVERY_NAME = frozenset({"globals", "locals", "vars", "dir", "eval", "exec", "get_ipython"})
# pandas' `query` and `eval` read their caller's globals.
_METHODS_THAT_SEE_EVERY_NAME = frozenset({"query", "eval"})
_DEFERRED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
_NAMING = {*_DEFERRED, ast.alias, ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping}
_NAME_FIELDS = ("asname", "name", "rest")
_WORD = re.compile(r"\w+")


class PythonFlow:
    """Sets of names may hold too many, never too few."""

    def __init__(self, everything: Iterable[ast.AST]) -> None:
        by_kind: dict[type, list[Any]] = defaultdict(list)
        for node in everything:
            by_kind[type(node)].append(node)
        kinds, names = set(by_kind), by_kind[ast.Name]
        self.bound = frozenset(
            [name.id for name in names if type(name.ctx) is not ast.Load]
            + [name for kind in kinds & _NAMING for node in by_kind[kind] if (name := _defined_by(node))]
        )
        self.mentioned = self.bound.union([name.id for name in names])
        self.declared_global = frozenset([name for node in by_kind[ast.Global] for name in node.names])
        self.sees_every_name = (
            not _SEES_EVERY_NAME.isdisjoint(self.mentioned)
            or not _METHODS_THAT_SEE_EVERY_NAME.isdisjoint([node.attr for node in by_kind[ast.Attribute]])
            or "*" in [node.name for node in by_kind[ast.alias]]
        )
        self.defers = not kinds.isdisjoint(_DEFERRED)
        """Some of the code may run after the snippet has ended."""
        self.needs_real_globals = not kinds.isdisjoint((ast.ClassDef, ast.Delete))
        """A class body and `del` go to the globals' own items and never ask `__missing__`."""
        self.is_flat = not (self.defers or self.sees_every_name or kinds & {ast.comprehension, ast.NamedExpr})
        """It has no scopes of its own, and no way to keep the one that it runs in."""


def snippet_tree(code: str) -> ast.AST | None:
    """Of statements, or of an expression that could not stand as one."""
    return python_tree(code, "exec") or python_tree(f"({code}\n)", "exec")


@lru_cache(maxsize=1024)
def python_reads(code: str) -> tuple[str, ...]:
    """The globals that `code`, which may `return`, reads before it has stored them."""
    if (tree := snippet_tree(code)) is None:
        return ()
    flow = PythonFlow(ast.walk(tree))
    # As in df.query("size > @floor"), where a name hides in a string.
    hidden = [word for word in _WORD.findall(code) if word not in flow.mentioned] if flow.sees_every_name else []
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(ast.fix_missing_locations(_WithoutReturns().visit(tree)), "", "exec", dont_inherit=True)
    except SyntaxError:
        return (*hidden, *flow.mentioned)
    return (*hidden, *global_reads(compiled))


def global_reads(code: CodeType, stored: Iterable[str] = ()) -> Iterator[str]:
    """The globals that `code` reads before it has stored them."""
    stored = set(stored)
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and instruction.argval not in stored:
            yield instruction.argval
        elif instruction.opname in ("STORE_GLOBAL", "STORE_NAME"):
            stored.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_reads(constant, stored)


def may_mention(code: CodeType) -> set[str] | None:
    """Quickly, and so with its attributes. `None` if it can reach any global by a name that it works out."""
    names = set(code.co_names)
    for inner in (may_mention(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        if inner is None:
            return None
        names |= inner
    return names if names.isdisjoint(_SEES_EVERY_NAME - {"locals", "dir"} | _METHODS_THAT_SEE_EVERY_NAME) else None


class _WithoutReturns(ast.NodeTransformer):
    def visit_Return(self, node: ast.Return) -> ast.Expr:
        return ast.Expr(node.value or ast.Constant(None))


def _defined_by(node: ast.AST) -> str | None:
    name = next((name for field in _NAME_FIELDS if isinstance(name := getattr(node, field, None), str)), None)
    return name.partition(".")[0] if name and name != "*" else None
