"""`@test:` and `@eval:`. A file only collects its suites; a cell runs them where they stand."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from kedi_lang.runtime.origin import ONWARD, Origin, Step, Suite
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope


def compile_suite(statement: nodes.TestSuite | nodes.EvalSuite, origin: Origin) -> Step:
    top = origin.top

    def declare_suite(scope: Scope, run: Run) -> object:
        suite = Suite(statement, origin, run.context.agent)
        if top.is_interactive:
            top.suites = [
                other for other in top.suites if (type(other.node), other.name) != (type(statement), suite.name)
            ]
        top.suites.append(suite)
        if top.is_interactive and (left := run.leavings) is not None:
            run.tasks.join(0)
            left.suite_failure = top.services.run_suite(suite, run) or left.suite_failure
        return ONWARD

    return declare_suite


def as_one_piece(case: nodes.Case) -> nodes.PythonStatement:
    """A case's statements as one piece of code, each on its own line, so that they share the names they make."""
    first, *others = (statement.python for statement in case.body)
    code = first.code
    for python in others:
        code += "\n" * (python.span.line - first.span.line - code.count("\n")) + python.code
    return nodes.PythonStatement(case.span, replace(first, code=code))
