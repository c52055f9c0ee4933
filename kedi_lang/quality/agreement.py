"""`.map(rows, agreement=0.95)`: the model labels some rows, and a student that it has taught labels the rest."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
from threadpoolctl import ThreadpoolController

from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.events import Report
from kedi_lang.quality.audit import CONFIDENCE
from kedi_lang.quality.student import Ints
from kedi_lang.quality.teaching import FIRST_ROUND, NO_LABEL, Certified, Teaching
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.types.names import type_text
from kedi_lang.tables.choices import fingerprint, recorded_choice
from kedi_lang.tables.equal_rows import first_equals
from kedi_lang.tables.inputs import library_of
from kedi_lang.tables.mapping import Plan, TableJob
from kedi_lang.tables.outputs import check_room_for
from kedi_lang.tables.similarity import Vectors, text_of, vectors
from kedi_lang.tables.survey import Survey

# A provider may take hours over each batch, so fewer rounds are worth some more calls.
_GROWTH, _GROWTH_IN_BATCHES = 0.25, 1.0
_CHOICE_IN_SOURCE = re.compile(r"\b(Literal|bool)\b")


def with_a_student(function: Mappable, source: Any, options: MapOptions) -> Plan:
    check_for_a_student(function, source, options)
    return lambda job: _JobAsTable(job).perform()


def check_for_a_student(function: Mappable, source: Any, options: MapOptions) -> None:
    if options.confidence:
        message = "agreement= cannot go with confidence=True, since the model is not asked about the student's rows"
        raise ConfigurationError(message, hint="Leave one of them out.")
    _check_for_choices(function)
    if library_of(source):
        check_room_for("source", "agreement=", function, source)


class _Halted(Exception):
    """The job knows why."""


class _JobAsTable:
    """The `Table` of a `Teaching`. Its rows are those that could have a result of their own."""

    def __init__(self, job: TableJob) -> None:
        self._job, self._pools = job, ThreadpoolController()
        assert job.options.agreement is not None
        self._agreement = job.options.agreement
        self._sources: list[Any] = job.columns.setdefault("source", [None] * len(job.rows))
        firsts = first_equals(job.rows) if job.options.unique else range(len(job.rows))
        self._gaps: list[int] = []
        groups: dict[int, list[int]] = {}
        for position, row in enumerate(job.rows):
            is_refused = any(
                cell is None and check is not None and check.fault_in(None)
                for cell, check in zip(row, job.rows.caller.checks, strict=True)
            )
            (self._gaps if is_refused else groups.setdefault(firsts[position], [])).append(position)
        # In the order of their keys, so that a cassette's numbers mean the same rows after sorting.
        self._groups = sorted(groups.values(), key=lambda group: job.keys[group[0]])
        self._keys = [job.keys[group[0]] for group in self._groups]
        self._numbers: dict[tuple[type, Any], int] = {}

    def perform(self) -> None:
        job, weights = self._job, np.array([len(group) for group in self._groups], np.int64)
        growth = _GROWTH_IN_BATCHES if job.options.batch else _GROWTH
        self._facts = [self._agreement, growth, fingerprint(self._keys), fingerprint(map(str, weights))]
        with suppress(_Halted):
            # They fail without a call, as in any `.map`.
            self._ask_model(self._gaps)
            if len(self._groups) <= FIRST_ROUND:
                self._ask_model(sorted(position for group in self._groups for position in group))
                self._report(0, 0)
            else:
                self._fill_in(Teaching(self, self._keys, weights, self._agreement, growth).perform())

    def vectors(self) -> Vectors:
        return self._vectors

    def ask(self, rows: Ints) -> Ints:
        self._ask_model([position for row in rows for position in self._groups[row]])
        return np.array([self._label_at(self._groups[row][0]) for row in rows], np.int64)

    def choose(self, labels: Ints, choose: Callable[[], Any]) -> Any:
        def on_one_thread() -> Any:
            self.vectors()
            # More threads would add up in another order, and mostly wait for each other.
            with self._pools.limit(limits=1, user_api="blas"):
                return choose()

        facts = [*self._facts, fingerprint(map(str, labels.tolist())), self._job.progress.done - len(self._gaps)]
        return recorded_choice(self._job.run, "student", facts, on_one_thread)

    @cached_property
    def _vectors(self) -> Vectors:
        return vectors(self._job.run, list(map(text_of, self._job.rows.at([group[0] for group in self._groups]))))

    def _ask_model(self, positions: list[int]) -> None:
        job = self._job
        try:
            may_go_on = not positions or job.ask(positions)
        finally:
            for position in positions:
                if job.collected.has_ended[position] and position not in job.collected.errors:
                    self._sources[position] = "model"
        # Going on without a row that a second run then gets would send that run to other rows, at a price.
        if not may_go_on or (job.collected.errors and job.options.errors == "raise"):
            raise _Halted

    def _label_at(self, position: int) -> int:
        result = self._job.collected.results[position]
        if position in self._job.collected.errors or not isinstance(result, str | int | float | Enum | NoneType):
            return NO_LABEL
        return self._numbers.setdefault((type(result), result), len(self._numbers))

    def _fill_in(self, certified: Certified) -> None:
        job, results = self._job, [result for _, result in self._numbers]
        for row, label in zip(certified.rows.tolist(), certified.labels.tolist(), strict=True):
            for position in self._groups[row]:
                job.collected.put(position, results[label], None)
                self._sources[position] = "student"
        job.progress.advance(self._sources.count("student"))
        self._report(len(certified.rows), certified.most_wrong)

    def _report(self, saved: int, most_wrong: int) -> None:
        job, count = self._job, len(self._groups)
        if job.run.context.row is not None or not count:
            return
        name, kind = job.rows.caller.function.__name__, "distinct rows" if job.options.unique else "rows"
        if saved:
            certified = math.floor(1000 - 1000 * most_wrong / (len(job.rows) - len(self._gaps))) / 10
            bound = max(certified, 100 * self._agreement)
            text = (
                f"{name}: the model was asked about {count - saved:,} of {count:,} {kind}, and the student saved "
                f"{saved:,} calls ({saved / count:.0%}). With probability {CONFIDENCE:.0%}, at least {bound:g}% of "
                "the results are what the model would have said."
            )
        else:
            cause = "they are too few for a student" if count <= FIRST_ROUND else "no student could be certified"
            text = f"{name}: the model was asked about all {count:,} {kind}, since {cause}."
            text = text if count > 1 else f"{name}: the model was asked about the only {kind[:-1]}."
        job.run.cell.emit(Report(text))


def _check_for_choices(function: Mappable) -> None:
    """A procedure often returns its choice as a `str`, so then its templates are looked at."""
    returns = function.__signature__.return_annotation
    if _is_choice(returns):
        return
    if returns in (str, int, str | None, int | None, Any, inspect.Signature.empty) or isinstance(returns, str):
        for _, workings in Survey([function], function.session).functions:
            if _CHOICE_IN_SOURCE.search(workings.text) or any(map(_is_choice, workings.values)):
                return
    shown = "free text" if returns in (str, inspect.Signature.empty) else type_text(returns)
    message = f"agreement= is for choices and booleans, and {function.__name__} returns {shown}"
    raise ConfigurationError(message, hint='Give its result a type such as Literal["a", "b"] or bool.')


def _is_choice(kind: Any) -> bool:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _is_choice(arguments[0])
    if origin in (Union, UnionType):
        return all(one is NoneType or _is_choice(one) for one in arguments)
    return origin is Literal or kind is bool or (isinstance(kind, type) and issubclass(kind, Enum))
