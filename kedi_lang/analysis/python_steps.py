"""What each top-level Python statement does to the names around it, for telling which cells are stale."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

WHOLE, NO_PART = "*", ""
CONFIGURED = "kedi.configure"
"""Stands as a name for the defaults that this function sets."""

_NAME_IN_TEXT = re.compile(r"[@${]([^\W\d]\w*)")
_WORD = re.compile(r"\w+")
_MAGIC_CALLS = frozenset({"run_line_magic", "run_cell_magic"})
_FILL_IN_NAMES = _MAGIC_CALLS | {"system", "getoutput", "query", "eval", "exec"}


class Part(NamedTuple):
    """An item or attribute that a statement assigns, such as a table's column."""

    base: str
    label: str
    """As the user would write it."""
    key: str | None = None
    """`None` if the statement works it out, as in `df.loc[rows, "team"] = ...`."""


@dataclass(slots=True)
class Step:
    node: Any
    reads: dict[tuple[str, str], None] = field(default_factory=dict)
    """Each name with how much of it: `WHOLE`, `NO_PART`, `[key` or `.attribute`."""
    later: set[str] = field(default_factory=set)
    """What the functions that it makes read when they are called."""
    binds: set[str] = field(default_factory=set)
    may_bind: set[str] = field(default_factory=set)
    binds_later: set[str] = field(default_factory=set)
    changes: set[Part] = field(default_factory=set)
    is_definition: bool = False
    is_import: bool = False
    binds_unnamed: bool = False
    """As a magic or `import *` may."""


def python_steps(tree: ast.Module) -> list[Step]:
    steps = []
    for statement in tree.body:
        step = Step(statement)
        step.is_definition = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        add_python(step, statement)
        steps.append(step)
    return steps


def add_python(step: Step, node: ast.AST) -> None:
    _Reader(step).visit(node)
    step.may_bind -= step.binds


class _Reader(ast.NodeVisitor):
    """Visits in the order of evaluation, so that a name which is bound before it is read is no read."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.declared_global: set[str] = set()

    def each(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if node is not None:
                self.visit(node)

    def read(self, name: str, how_much: str = WHOLE) -> None:
        if name not in self.step.binds:
            self.step.reads[name, how_much] = None

    def bind(self, name: str | None) -> None:
        if name:
            self.step.binds.add(name)

    def either(self, *branches: Iterable[ast.AST | None]) -> None:
        step, before, outcomes = self.step, self.step.binds, []
        for branch in branches:
            step.binds = set(before)
            self.each(branch)
            outcomes.append(step.binds)
        step.binds = set.intersection(*outcomes)
        step.may_bind.update(*outcomes)

    def visit_Constant(self, node: ast.Constant) -> None:
        pass

    def visit_Name(self, node: ast.Name) -> None:
        if type(node.ctx) is not ast.Store:
            self.read(node.id, WHOLE if type(node.ctx) is ast.Load else NO_PART)
            self.step.binds_unnamed |= node.id in ("globals", "exec")
        if type(node.ctx) is not ast.Load:
            self.bind(node.id)

    def visit_Subscript(self, node: ast.Subscript | ast.Attribute, is_also_read: bool = False) -> None:
        root: ast.expr = node
        while isinstance(root, ast.Subscript | ast.Attribute):
            root = root.value
        how_much, is_read = _how_much(node), type(node.ctx) is ast.Load
        if not isinstance(node.value, ast.Name) or how_much == WHOLE:
            self.generic_visit(node)
        else:
            self.read(node.value.id, how_much if is_read or is_also_read else NO_PART)
        if not is_read and isinstance(root, ast.Name) and root.id not in self.step.binds:
            key = how_much[1:] if root is node.value and how_much != WHOLE else None
            self.step.changes.add(Part(root.id, ast.unparse(node), key))

    visit_Attribute = visit_Subscript

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if name == "configure" and ast.unparse(node.func) in (name, CONFIGURED):
            self.bind(CONFIGURED)
        if name not in _FILL_IN_NAMES:
            return
        texts = [one.value for one in node.args if isinstance(one, ast.Constant) and isinstance(one.value, str)]
        if name in _MAGIC_CALLS and texts[:1] == ["kedi"]:
            self.step.binds_unnamed |= texts[1].startswith(("reset", "load")) if texts[1:] else False
            return
        self.step.binds_unnamed |= name in _MAGIC_CALLS
        # These run their text as a cell, which is then read for itself.
        if texts[:1] not in (["time"], ["timeit"], ["capture"]):
            for word in (_WORD if isinstance(node.func, ast.Name) else _NAME_IN_TEXT).findall(" ".join(texts)):
                self.read(word)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.each([node.value, *node.targets])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.each([node.value, node.annotation, node.value and node.target])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.each([node.value, node.target])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit(node.value)
        if isinstance(node.target, ast.Name):
            self.read(node.target.id)
            self.bind(node.target.id)
        else:
            self.visit_Subscript(node.target, is_also_read=True)

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self.each([node.iter, node.target, *node.body])
        self.either(node.orelse, ())

    visit_AsyncFor = visit_For

    def visit_If(self, node: ast.If | ast.While) -> None:
        self.visit(node.test)
        self.either(node.body, node.orelse)

    visit_While = visit_If

    def visit_Try(self, node: ast.Try | ast.TryStar) -> None:
        self.either([*node.body, *node.orelse], *([handler] for handler in node.handlers))
        self.each(node.finalbody)

    visit_TryStar = visit_Try

    def visit_Match(self, node: ast.Match) -> None:
        self.visit(node.subject)
        self.either((), *([case] for case in node.cases))

    def visit_ExceptHandler(self, node: ast.ExceptHandler | ast.MatchAs | ast.MatchStar | ast.MatchMapping) -> None:
        self.bind(node.rest if isinstance(node, ast.MatchMapping) else node.name)
        self.generic_visit(node)

    visit_MatchAs = visit_MatchStar = visit_MatchMapping = visit_ExceptHandler

    def visit_alias(self, node: ast.alias) -> None:
        self.step.is_import = True
        if node.name == "*":
            self.step.binds_unnamed = True
        else:
            self.bind(node.asname or node.name.partition(".")[0])

    def visit_Global(self, node: ast.Global) -> None:
        self.declared_global.update(node.names)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.each([*node.decorator_list, node.args, node.returns])
        self.step.later.update(name for name, _ in self.scope(node.body, _parameters(node.args)))
        self.bind(node.name)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.visit(node.args)
        self.now_or_later(self.scope([node.body], _parameters(node.args)))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.each([*node.decorator_list, *node.bases, *node.keywords])
        body = Step(node)
        _Reader(body).each(node.body)
        for name, how_much in body.reads:
            self.read(name, how_much)
        self.step.later |= body.later
        self.step.binds_later |= body.binds_later
        self.bind(node.name)

    def visit_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp) -> None:
        loops = [part for loop in node.generators for part in (loop.iter, loop.target, *loop.ifs)]
        self.visit(loops[0])
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self.now_or_later(self.scope([*loops[1:], *results], set()))

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp

    def now_or_later(self, reads: list[tuple[str, str]]) -> None:
        for name, how_much in reads:
            self.read(name, how_much)
            self.step.later.add(name)

    def scope(self, body: Iterable[ast.AST], parameters: set[str]) -> list[tuple[str, str]]:
        """What a function's body reads from outside."""
        inner = _Reader(Step(None, binds=parameters))
        inner.each(body)
        bound = inner.step.binds | inner.step.may_bind
        self.step.binds_later |= inner.step.binds_later | bound & inner.declared_global
        reads = [*inner.step.reads, *((name, WHOLE) for name in inner.step.later)]
        return [read for read in reads if read[0] not in bound or read[0] in inner.declared_global]


def _how_much(node: ast.Subscript | ast.Attribute) -> str:
    if isinstance(node, ast.Attribute):
        return f".{node.attr}"
    is_named = isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)
    return f"[{node.slice.value}" if is_named else WHOLE  # type: ignore[attr-defined]


def _parameters(arguments: ast.arguments) -> set[str]:
    every = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg]
    return {one.arg for one in every if one}
