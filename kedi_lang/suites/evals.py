"""Scores the rows of an `@eval:` suite."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kedi_lang.calls.allotment import Allotment
from kedi_lang.calls.throttle import Throttle
from kedi_lang.model.errors import KediExecutionError, wrong_type
from kedi_lang.model.events import CallRecord
from kedi_lang.runtime.columns import cells_of, is_arrow_scalar, is_column, is_frame, is_gap, plain, records_of
from kedi_lang.runtime.origin import Suite
from kedi_lang.runtime.run import CURRENT, Run
from kedi_lang.runtime.types.checks import describe
from kedi_lang.suites.cases import cause_of, evaluate_in, one_line
from kedi_lang.syntax import nodes
from kedi_lang.tables.job import Collected, Job
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.mapping import key_prefix
from kedi_lang.tables.progress import JobProgress


@dataclass(frozen=True, slots=True)
class ScoredRow:
    row: Any
    score: float
    feedback: str | None
    calls: Sequence[CallRecord] = field(default=(), repr=False, compare=False)
    answer: Any = field(default=None, repr=False, compare=False)
    """The last result of the suite's procedure in this row, or else the model's last reply."""
    cause: str | None = field(default=None, repr=False, compare=False)
    """The class and message of the error, if the row raised one."""

    def __setstate__(self, state: list[Any]) -> None:
        # The first release pickled fewer fields.
        ScoredRow.__init__(self, *state)


@dataclass(frozen=True, slots=True)
class EvalResult:
    name: str
    scored: Sequence[ScoredRow]
    at_least: float | None = None

    @property
    def rows(self) -> list[Any]:
        return [one.row for one in self.scored]

    @property
    def scores(self) -> list[float]:
        return [one.score for one in self.scored]

    @property
    def feedback(self) -> list[str | None]:
        return [one.feedback for one in self.scored]

    @property
    def answers(self) -> list[Any]:
        return [one.answer for one in self.scored]

    @property
    def score(self) -> float:
        return statistics.fmean(self.scores) if self.scored else 0.0

    @property
    def falls_short(self) -> bool:
        return self.at_least is not None and self.score < self.at_least and not math.isclose(self.score, self.at_least)

    def __str__(self) -> str:
        notes = "; ".join(map(one_line, filter(None, self.feedback))) if self.scored else "no examples"
        return f"- {self.name}: {self.score:.4f}" + (f" | {notes}" if notes else "")


class Evaluation:
    def __init__(self, suite: Suite, run: Run) -> None:
        assert isinstance(suite.node, nodes.EvalSuite)
        self._suite, self._node, self._run = suite, suite.node, run
        if suite.node.metric is None:
            raise self._located(KediExecutionError(f"@eval: {suite.name} has no metric", hint="Add a > metric: block."))
        self.metric = suite.node.metric
        self._body = suite.compile(self.metric.name.text, self.metric.result)

    def result(self) -> EvalResult:
        if self.metric.dataset is None:
            rows: list[Any] | None = [None]
        elif (rows := self.dataset(held_out=True)) is None and (rows := self.dataset(held_out=False)) is None:
            message = f"the metric reads the dataset {self.metric.dataset.text}, which is not declared"
            raise self._located(KediExecutionError(message, hint="Add a > data: block of that name."), self.metric)
        return EvalResult(f"{self._suite.name}::{self.metric.name.text}", self.score(rows or []), self._node.at_least)

    def dataset(self, *, held_out: bool) -> list[Any] | None:
        wanted = self.metric.dataset and self.metric.dataset.text
        for dataset in self._node.datasets:
            if (dataset.name.text, dataset.held_out) == (wanted, held_out):
                body = self._suite.compile(dataset.name.text, dataset.result)
                given = Run(self._run.session, self._run).perform(evaluate_in, self._suite, body, {})
                try:
                    return _rows_of(given)
                except Exception as error:
                    raise self._located(error, dataset) from None
        return None

    def score(self, rows: Sequence[Any], parameters: Sequence[str] = ()) -> list[ScoredRow]:
        """`parameters` are names that a row's input is bound to as well."""
        run, scheduling = Run(self._run.session, self._run), self._run.configured().scheduling()
        workers = scheduling.workers if scheduling.is_parallel else 1
        run.context = run.context._replace(throttle=Throttle(workers))
        keys, scored = RowKeys(rows, key_prefix(run)), Collected(len(rows))
        allotment = run.samples.allotment if run.context.store else Allotment(keys.has)
        answers: dict[int | None, Any] = {}
        work = partial(self._scored, parameters=parameters, answers=answers)
        progress = JobProgress(run, self._suite.name, len(keys))
        job = Job(run, work, rows, keys, scored, progress=progress, allotment=allotment)
        with progress:
            run.perform(job.perform, workers)
        if job.stopped_by is not None:
            raise job.stopped_by
        for position, error in scored.errors.items():
            feedback, answer = f"error: {error.message}", answers.get(position)
            scored.results[position] = ScoredRow(rows[position], 0.0, feedback, (), answer, cause_of(error))
        return scored.results

    def _scored(self, row: Any, parameters: Sequence[str], answers: dict[int | None, Any]) -> ScoredRow:
        """Notes the row's answer in `answers` by its position, also when the metric raises."""
        given, expected = split(row)
        is_spread = len(parameters) > 1 and isinstance(given, tuple)
        values = dict(zip(parameters, given if is_spread else [given], strict=False))
        values |= {self.metric.dataset.text: given} if self.metric.dataset else {}
        values |= {} if expected is None else {"expected": expected}
        run, calls, results = CURRENT.get(), list[CallRecord](), dict[str, Any]()
        assert run is not None
        run.context, position = (
            run.context.told(calls.append)._replace(on_result=results.__setitem__),
            run.samples.position,
        )
        try:
            verdict = evaluate_in(self._suite, self._body, values)
        finally:
            reply = next((call.exchange[-1].text for call in reversed(calls) if call.exchange), None)
            answers[position] = answer = results.get(self._suite.name, reply)
        score, feedback = verdict if isinstance(verdict, tuple) and len(verdict) == 2 else (verdict, None)
        if not hasattr(score, "__float__") or not math.isfinite(score):
            raise TypeError(f"the metric gave {describe(score)}, not a bool, a number or (score, feedback)")
        return ScoredRow(
            row, float(score), None if feedback is None else str(feedback), calls if parameters else (), answer
        )

    def _located(self, error: Exception, node: nodes.Node | None = None) -> KediExecutionError:
        return self._suite.place(node.span if node else None).blame(error, self._run.depth)


def split(row: Any) -> tuple[Any, Any]:
    """A row's input, and what is expected of it."""
    return row if isinstance(row, tuple) and len(row) == 2 else (row, None)


def _rows_of(given: Any) -> list[Any]:
    if is_frame(given):
        return records_of(given)
    if is_column(given):
        return cells_of(given)
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        message = f"a dataset must be rows, not {describe(given)}"
        raise wrong_type(message, "Give a list, a dict or a DataFrame.")
    rows = given.items() if isinstance(given, Mapping) else given
    # A pair is often what zip() makes of two columns.
    return [(_item(row[0]), row[1]) if type(row) is tuple and len(row) == 2 else _item(row) for row in rows]


def _item(value: Any) -> Any:
    return plain(value) if is_gap(value) or is_arrow_scalar(value) else value
