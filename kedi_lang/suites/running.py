"""Runs a suite where it stands in a cell or fragment, and reports it."""

from __future__ import annotations

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import Report
from kedi_lang.runtime import latest
from kedi_lang.runtime.origin import Suite
from kedi_lang.runtime.run import Run
from kedi_lang.suites import reports
from kedi_lang.suites.cases import cases_of, run_case
from kedi_lang.suites.evals import EvalResult, Evaluation
from kedi_lang.syntax import nodes


def run_suite(suite: Suite, run: Run) -> KediExecutionError | None:
    """Gives the error that the fragment must end with, if the suite failed."""
    report, failure = (_tested if isinstance(suite.node, nodes.TestSuite) else _evaluated)(suite, run)
    run.cell.emit(report)
    run.cell.serve()
    return failure


def evaluate(suite: Suite, run: Run) -> EvalResult:
    latest.last_eval = result = Evaluation(suite, run).result()
    return result


def shortfall(suite: Suite, result: EvalResult) -> KediExecutionError | None:
    if not result.falls_short:
        return None
    message = f"{result.name} scored {result.score:.4f}, below its at_least of {result.at_least}"
    error = KediExecutionError(message, hint="See the rows in kedi.last_eval.", original=AssertionError(message))
    return suite.place().blame(error, 0)


def _tested(suite: Suite, run: Run) -> tuple[Report, KediExecutionError | None]:
    results = [run_case(suite, case, run) for case in cases_of(suite)]
    return reports.of_cases(suite.name, results), next((result.error for result in results if result.error), None)


def _evaluated(suite: Suite, run: Run) -> tuple[Report, KediExecutionError | None]:
    result = evaluate(suite, run)
    return reports.of_eval(result), shortfall(suite, result)
