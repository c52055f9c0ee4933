"""Branches, loops and the map stage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kedi_lang.model.errors import LoopIterationLimitError, wrong_type
from kedi_lang.runtime.context import Context
from kedi_lang.runtime.origin import ONWARD, Evaluate, Origin, Step
from kedi_lang.runtime.python.execution import compile_expression
from kedi_lang.runtime.python.snippet import Snippet
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scope import Scope
from kedi_lang.runtime.statements.model_calls import compile_claim
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.runtime.types.checks import describe
from kedi_lang.syntax import nodes

_Iteration = tuple[Scope, Context]


def compile_if(statement: nodes.If, origin: Origin) -> Step:
    holds = compile_condition(statement, origin)
    body, otherwise = origin.compile_body(statement.body), origin.compile_body(statement.otherwise)

    def branch(scope: Scope, run: Run) -> Any:
        taken = body if holds(scope, run) else otherwise
        context = run.context
        try:
            return taken(Scope(scope, run.context.row), run)
        finally:
            run.context = context

    return branch


def compile_conditional_loop(statement: nodes.ConditionalLoop, origin: Origin) -> Step:
    holds, body = compile_condition(statement, origin), origin.compile_body(statement.body)

    def repeat(scope: Scope, run: Run) -> Any:
        limit, completed = run.configured().loop_iteration_limit, 0
        context = run.context
        while holds(scope, run):
            if type(run.tasks.stopped) is RunCancelled:
                raise run.tasks.stopped
            if completed == limit:
                raise LoopIterationLimitError(
                    f"the condition still holds after {limit:,} iterations",
                    hint="Make the body change the condition, or raise loop_iteration_limit in kedi.configure().",
                )
            try:
                if (result := body(Scope(scope, run.context.row), run)) is not ONWARD:
                    return result
            finally:
                run.context = context
            completed += 1
        return ONWARD

    return repeat


def compile_binder_loop(statement: nodes.BinderLoop, origin: Origin) -> Step:
    binder, evaluate = statement.binder.text, compile_expression(statement.iterable, origin)
    shares_one_scope = not statement.map_body and all(_leaves_scope_alone(line, origin) for line in statement.body)
    body = origin.compiler(statement.body, replace(origin.nested(), only_local=binder if shares_one_scope else None))
    map_body = origin.compile_body(statement.map_body) if statement.map_body else None

    def visit(scope: Scope, run: Run) -> Any:
        items = _iterator(evaluate(scope, run))
        context, row, mark = run.context, run.context.row, len(run.tasks.started)
        iterations: list[_Iteration] = []
        tasks = run.tasks
        inner = Scope(scope, row)
        try:
            for item in items:
                if tasks.stopped is not None and type(tasks.stopped) is RunCancelled:
                    raise tasks.stopped
                inner[binder] = item
                if (result := body(inner, run)) is not ONWARD:
                    return result
                if shares_one_scope:
                    continue
                if map_body is not None:
                    iterations.append((inner, run.context))
                inner, run.context = Scope(scope, row), context
        finally:
            run.context = context
            if callable(close := getattr(items, "close", None)):
                close()
        if map_body is not None:
            _map(map_body, iterations, run)
            run.tasks.join(mark)
        return ONWARD

    return visit


def _leaves_scope_alone(statement: nodes.Statement, origin: Origin) -> bool:
    """Whether it declares nothing and keeps no hold on its scope, so that a loop's iterations can share one."""
    if not isinstance(statement, nodes.PythonStatement):
        return False
    return Snippet(statement.python.code, origin.place(statement.python.span), is_expression=False).is_flat


def _map(body: Step, iterations: list[_Iteration], run: Run) -> None:
    context = run.context
    try:
        for scope, run.context in iterations:
            try:
                body(scope, run)
            except Exception as error:
                if getattr(error, "is_runaway", False):
                    raise
                run.tasks.add(error)
    finally:
        run.context = context


def _iterator(iterable: Any) -> Iterator[Any]:
    if not hasattr(iterable, "__iter__") and not hasattr(iterable, "__getitem__"):
        message = f"a loop cannot walk {describe(iterable)}"
        count = iterable if type(iterable) is int and 0 <= iterable < 10**9 else "n"
        hint = f"Give it a list or another iterable; to count, use `range({count})`."
        raise wrong_type(message, hint)
    iterator: Iterator[Any] = iter(iterable)
    return iterator


def compile_condition(statement: nodes.If | nodes.ConditionalLoop | nodes.Guarded, origin: Origin) -> Evaluate:
    condition = statement.condition
    if isinstance(condition, nodes.Text):
        return compile_claim(condition, origin)
    evaluate, place = compile_expression(condition, origin), origin.place(condition.span)

    def holds(scope: Scope, run: Run) -> bool:
        value = evaluate(scope, run)
        if type(value) is not bool:
            message = f"a condition must be True or False, but is {describe(value)}"
            hint = "Compare explicitly, or wrap the expression in bool()."
            raise place.blame(wrong_type(message, hint), run.depth)
        return value

    return holds
