"""Runs a suite where it stands in a cell or fragment, and reports it."""

from __future__ import annotations

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import Report
from kedi_lang.runtime import latest
from kedi_lang.runtime.origin import Suite
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.run import Run
from kedi_lang.suites.cases import cases_of, run_case
from kedi_lang.suites.evals import EvalResult, Evaluation
from kedi_lang.syntax import nodes

_WORST_SHOWN = 5
_LONGEST_ROW = 300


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
    errors = [result.error for result in results if result.error]
    rows = [
        (result.name, "FAIL", f"{result.cause}\n{result.error.hint or ''}".strip())
        if result.error
        else (result.name, "OK", "")
        for result in results
    ]
    heading = f"{suite.name}: {len(results) - len(errors)} of {len(results)} cases passed"
    return Report(heading, ("case", "result", "cause" if errors else ""), rows), next(iter(errors), None)


def _evaluated(suite: Suite, run: Run) -> tuple[Report, KediExecutionError | None]:
    result = evaluate(suite, run)
    bar = max([1.0, *result.scores])
    worst = sorted((one for one in result.scored if one.score < bar), key=lambda one: one.score)[:_WORST_SHOWN]
    rows = [(render(one.row)[:_LONGEST_ROW], f"{one.score:g}", one.feedback or "") for one in worst]
    heading = f"{result.name}: {result.score:.4f} over {len(result.scored):,} rows"
    return Report(heading, ("worst rows", "score", "feedback"), rows), shortfall(suite, result)
