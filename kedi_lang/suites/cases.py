"""Runs the cases of a `@test:` suite."""

from __future__ import annotations

from typing import Any, NamedTuple

from kedi_lang.agents.history import ConversationState
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.runtime.origin import Step, Suite
from kedi_lang.runtime.run import CURRENT, Run
from kedi_lang.runtime.scope import CallScope
from kedi_lang.runtime.statements.suites import as_one_piece
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.syntax import nodes


class CaseResult(NamedTuple):
    name: str
    error: KediExecutionError | None

    @property
    def cause(self) -> str:
        return "" if self.error is None else cause_of(self.error)

    def __str__(self) -> str:
        return f"- {self.name}: " + (f"FAIL | {self.cause}" if self.error else "OK")


def cause_of(error: KediExecutionError) -> str:
    """The original exception's class and message, on one line."""
    return ": ".join(filter(None, [error.cause_name, one_line(error.message)]))


def one_line(text: str) -> str:
    return " ".join(text.splitlines())


def cases_of(suite: Suite) -> tuple[nodes.Case, ...]:
    return suite.node.cases if isinstance(suite.node, nodes.TestSuite) else ()


def run_case(suite: Suite, case: nodes.Case, outer: Run) -> CaseResult:
    run = Run(outer.session, outer)
    run.context = run.context._replace(conversation=ConversationState())
    try:
        run.perform(evaluate_in, suite, suite.compile(case.label, as_one_piece(case)), {})
    except KediExecutionError as error:
        return CaseResult(f"{suite.name}::{case.label}", error)
    return CaseResult(f"{suite.name}::{case.label}", None)


def evaluate_in(suite: Suite, body: Step, values: dict[str, Any]) -> Any:
    """Run a part of `suite` as the current run, in a scope of its own that holds `values`."""
    run = CURRENT.get()
    assert run is not None
    scope = CallScope(suite.origin.top, run.context.row)
    scope.update(values)
    scope.returns, run.context = None, run.context._replace(agent=suite.agent)
    try:
        return body(scope, run)
    except (Exception, KeyboardInterrupt, RunCancelled):
        raise
    except BaseException as error:
        # Such as sys.exit(0) and a failed pytest.raises, which must not end the report or decide its status.
        raise suite.place().blame(error, run.depth) from None
