"""`--test`, `--eval` and `--optimize` for a file."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.events import Notice
from kedi_lang.reports.drawing import show
from kedi_lang.reports.parts import Line
from kedi_lang.runtime.origin import Module, Suite
from kedi_lang.runtime.prefixes import companion, prefixes_file, read_by_span, write_by_span
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.run import Run
from kedi_lang.suites import reports
from kedi_lang.suites.cases import cases_of, run_case
from kedi_lang.suites.optimization import Optimizer, OptimizerOptions, spans_of, suite_for
from kedi_lang.suites.running import evaluate, shortfall
from kedi_lang.syntax import nodes


def all_suites(top: Module) -> list[Suite]:
    """The source's own, then those that came with generated code."""
    return sorted(top.suites, key=lambda suite: suite.origin.source is not top.sources[0])


def print_tests(top: Module, run: Run) -> bool:
    print("Tests:")
    passed = True
    for suite in all_suites(top):
        for case in cases_of(suite):
            result = run_case(suite, case, run)
            _print(str(result), has_failed=result.error is not None)
            passed &= result.error is None
    return passed


def print_evals(top: Module, run: Run) -> bool:
    results = [(suite, evaluate(suite, run)) for suite in top.suites if isinstance(suite.node, nodes.EvalSuite)]
    print("Evals:", flush=True)
    for _, result in results:
        _print(str(result), has_failed=result.falls_short)
        # Programs read standard output, so the rows go with the diagnostics.
        if (report := reports.of_eval(result)).rows:
            run.cell.emit(report)
            run.cell.serve()
    failures = [failure for suite, result in results if (failure := shortfall(suite, result))]
    for failure in failures:
        run.cell.emit(Notice(failure.message, is_warning=True))
    return not failures


def _print(line: str, *, has_failed: bool) -> None:
    show(Line(line, "bad" if has_failed else "plain"), file=sys.stdout, wraps=False)


def forget_optimization(path: Path) -> None:
    prefixes_file(path).unlink(missing_ok=True)
    companion(path, "optimized_scores.json").unlink(missing_ok=True)
    shutil.rmtree(companion(path, "gepa"), ignore_errors=True)


def optimize_file(program: nodes.Program, path: Path, top: Module, run: Run, options: OptimizerOptions) -> None:
    found = (node for _, statement in program.statements() for node in nodes.walk(statement))
    spans = {
        node.name.text: names
        for node in found
        if isinstance(node, nodes.ProcedureDefinition) and (names := spans_of(node))
    }
    suites = {name: suite_for(name, top.suites) for name in spans}
    scores_file = companion(path, "optimized_scores.json")
    scores = read_by_span(scores_file, (int, float))
    for name, suite in suites.items():
        if not isinstance(procedure := top.namespace.get(name), Procedure):
            raise KediExecutionError(f"{name} cannot be optimized", hint="Define it at the top level.")
        optimizer = Optimizer(procedure, suite, run, options)
        for span in spans[name]:
            result = optimizer.optimize(span, companion(path, "gepa") / f"{name}__{span}")
            write_by_span(prefixes_file(path), top.prefixes)
            scores.setdefault(name, {})[span] = optimizer.training_score()
            write_by_span(scores_file, scores)
            run.cell.emit(Notice(f"{name}::{span}: {result.before:.4f} -> {result.after:.4f} on validation rows"))
