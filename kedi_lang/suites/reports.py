"""What a suite reports. A failure has a cross, so that it stands out without colour."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kedi_lang.model.events import Report
from kedi_lang.reports.figures import counted, joined
from kedi_lang.reports.parts import Line
from kedi_lang.reports.text import brief
from kedi_lang.runtime.rendering import render
from kedi_lang.suites.cases import CaseResult
from kedi_lang.suites.evals import EvalResult, ScoredRow, split

_WORST_SHOWN = 5
_LONGEST_CELL = 300
_PASSED, _FAILED = Line("✓ OK", "good"), Line("✗ FAIL", "bad")


def of_cases(name: str, results: Sequence[CaseResult]) -> Report:
    failed = sum(result.error is not None for result in results)
    heading = f"{name}: {len(results) - failed} of {len(results)} cases passed"
    rows = [
        (one.name, "FAIL", f"{one.cause}\n{one.error.hint or ''}".strip()) if one.error else (one.name, "OK", "")
        for one in results
    ]
    unmarked = Report(heading, ("case", "result", "cause" if failed else ""), rows)
    if not failed:
        return unmarked
    marked = [(case, _FAILED if cause else _PASSED, cause) for case, _, cause in rows]
    return replace(unmarked, heading=f"✗ {heading}", rows=marked, tone="bad", compared=unmarked)


def of_eval(result: EvalResult) -> Report:
    """Lists the worst of the rows that are short of the best score, or of 1."""
    best = max([1.0, *result.scores])
    short = sorted((pair for pair in enumerate(result.scored) if pair[1].score < best), key=lambda pair: pair[1].score)
    worst, scored = short[:_WORST_SHOWN], f"{result.name}: {result.score:.4f} over"
    compared = Report(
        f"{scored} {len(result.scored):,} rows",
        ("worst rows", "score", "feedback"),
        [(render(one.row)[:_LONGEST_CELL], f"{one.score:g}", one.feedback or "") for _, one in worst],
    )
    raised = sum(one.cause is not None for one in result.scored)
    heading = joined(
        f"{'✗ ' * result.falls_short}{scored} {counted(len(result.scored), 'row')}",
        result.falls_short and f"short of {result.at_least:g}",
        short and f"{len(short):,} below {best:g}",
        raised and counted(raised, "error"),
        len(worst) < len(short) and f"the worst {len(worst)} follow",
    )
    table = [_cells(position, one) for position, one in worst]
    columns = tuple(name for name in next(iter(table), ()) if any(cells[name] for cells in table))
    rows = [tuple(cells[name] for name in columns) for cells in table]
    return Report(heading, columns, rows, tone="bad" if result.falls_short else "plain", compared=compared)


def _cells(position: int, scored: ScoredRow) -> dict[str, str | Line]:
    given, expected = split(scored.row)
    return {
        "row": Line(f"✗ {position}", "bad"),
        "input": _shown(given),
        "expected": _shown(expected),
        "answer": _shown(scored.answer),
        "score": f"{scored.score:g}",
        "reason": brief(scored.cause or scored.feedback or _plain_reason(scored, expected), _LONGEST_CELL),
    }


def _plain_reason(scored: ScoredRow, expected: Any) -> str:
    """For a metric that gives no feedback."""
    if scored.answer is None or expected is None or type(scored.answer) is type(expected):
        return f"the metric gave {scored.score:g}"
    # 3 and "3" look the same in a table.
    return f"the metric gave {scored.score:g} for {type(scored.answer).__name__} against {type(expected).__name__}"


def _shown(value: Any) -> str:
    return "" if value is None else brief(render(value), _LONGEST_CELL) or '""'
