"""`kedi.review`: the rows in the order of the model's doubt, and the decisions on them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from kedi_lang.model.errors import ConfigurationError, KediValueExecutionError
from kedi_lang.model.events import Caution, Notice
from kedi_lang.model.limits import DEFAULT_WORKERS
from kedi_lang.quality.answers import Answers, answers_for, require_procedure
from kedi_lang.quality.expected import refuse_lazy
from kedi_lang.quality.kinds import Kind, Misfit
from kedi_lang.quality.result_kinds import kind_of_result
from kedi_lang.quality.review_file import EXPECTED, KEY, VERSION, Sheet, cell_of, read_sheet, value_in, write_sheet
from kedi_lang.quality.review_form import NO_ANSWER, Form, as_words
from kedi_lang.reports.drawing import Reportable
from kedi_lang.reports.figures import counted, share
from kedi_lang.reports.parts import Line, Part, Table
from kedi_lang.reports.text import brief, safe, shortened
from kedi_lang.runtime import columns as tabular
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables.inputs import Rows
from kedi_lang.tables.keys import RowKeys

if TYPE_CHECKING:
    from kedi_lang.quality.review_widget import ReviewWidget

_ROWS_LISTED, _LONGEST_SHOWN = 5, 20_000
_NO_NOTEBOOK = "kedi.review takes decisions only in a notebook. Print its result to see the least confident rows."


def review(
    function: Mappable,
    rows: Any,
    path: str | os.PathLike[str],
    /,
    *,
    concurrency: int = DEFAULT_WORKERS,
    rpm: float | None = None,
    tpm: float | None = None,
    **constants: Any,
) -> Review:
    """A notebook widget in which to accept or correct the results for `rows`, the least confident first.

    Each decision is saved at once in the CSV file `path`, which then serves as `rows` with `expected="expected"`.
    """
    refuse_lazy(rows)
    given = Rows(require_procedure(function, "what is reviewed"), rows, constants)
    options = MapOptions(concurrency, "keep", rpm, tpm, confidence=True)
    for name in sorted({KEY, EXPECTED} & {*given.caller.names, *_other_columns(given)}):
        message = f"the review's file gets a column named {name}, and the rows have one already"
        raise KediValueExecutionError(message, hint=f"Rename or drop the rows' {name}.")
    _decisions_in(file := _checked(path), given)
    kind, run = kind_of_result(given), Run.within_current(function.session)

    def ask() -> Review:
        if "ipykernel" not in sys.modules:
            run.cell.emit(Notice(_NO_NOTEBOOK))
        made = Review(given, kind, answers_for(given, options), file, os.fspath(path))
        if made.misfits:
            labels = counted(made.misfits, "label")
            text = f"{os.fspath(path)} has {labels} that {function.__name__} cannot return, which a decision replaces."
            run.cell.emit(Caution(f"{text} If they are for another task, name another file."))
        return made

    return run.perform(ask)


class Review(Reportable):
    """What `kedi.review` gives. A notebook shows it as a widget.

    Where no widget can be drawn it lists the least confident rows, which no decision changes, for nbval's sake.
    """

    def __init__(self, rows: Rows, kind: Kind, answers: Answers, path: Path, title: str) -> None:
        self.path, self._title, self._rows, self._errors = path, title, rows, answers.errors
        self._results = [NO_ANSWER if rated is None else rated.value for rated in answers.results]
        self._confidences = [None if rated is None else rated.confidence for rated in answers.results]
        self.order = sorted(range(len(rows)), key=lambda at: (at not in self._errors, self._confidences[at] or 0))
        """The rows' positions, the least confident first."""
        kinds = {type(result) for result in self._results if result is not NO_ANSWER}
        if kind.annotation is Any and len(kinds - {type(None)}) == 1:
            kind = Kind(Union[tuple(kinds)])  # noqa: UP007
        self._kind, self.form = kind, Form(rows.caller.function.__name__, kind)
        self._keys, self._others = RowKeys(rows), _other_columns(rows)
        self._positions = {VERSION + self._keys[at]: at for at in range(len(rows))}
        self._decisions: dict[int, Any] = {}
        self._known: dict[str, Any] = {}
        self.refresh()

    @property
    def decided(self) -> int:
        """How many of these rows have a decision."""
        return len(self._decisions)

    def refresh(self, sheet: Sheet | None = None) -> None:
        """Takes the decisions from the file. A label that is no result of the function's is no decision."""
        self._decisions, self.misfits = {}, 0
        for line in (sheet or _decisions_in(self.path, self._rows)).lines:
            if (position := self._positions.get(line[KEY].strip())) is not None:
                try:
                    if (cell := line[EXPECTED]) not in self._known:
                        self._known[cell] = self._kind.value_of(value_in(cell, self._kind))
                    self._decisions[position] = self._known[cell]
                except Misfit:
                    self.misfits += bool(cell.strip())

    def next_open(self, start: int = 0) -> int:
        """The first place in `order` from `start` on without a decision, or else its length."""
        places = range(start, len(self.order))
        return next((place for place in places if self.order[place] not in self._decisions), len(self.order))

    def card(self, position: int) -> dict[str, Any]:
        """What the widget shows of a row."""
        error, confidence = self._errors.get(position), self._confidences[position]
        cells = zip(self._rows.caller.names, self._rows[position], strict=True)
        return {
            "cells": [[name, safe(shortened(as_words(cell), _LONGEST_SHOWN))] for name, cell in cells],
            "confidence": None if confidence is None else share(confidence, 0),
            "failure": error and safe(brief(error.summary, 500)),
            "suggested": self.form.entries(self._results[position]),
            "entries": self.form.entries(self._shown(position)),
            "isDecided": position in self._decisions,
        }

    def decide(self, position: int, entries: Sequence[Any] | None) -> None:
        """Saves what the form's entries say or, without them, takes the row's decision back."""
        # Read again, or a change made meanwhile in a spreadsheet or another review would be overwritten.
        sheet, key = _decisions_in(self.path, self._rows), VERSION + self._keys[position]
        names, lines = sheet.names, [line for line in sheet.lines if line[KEY].strip() != key]
        if entries is not None:
            label = self.form.result(entries, self._shown(position))
            if isinstance(label, str) and not label.strip() and label not in self._kind.choices:
                raise Misfit("the text is empty", "")
            cells = dict(zip(self._rows.caller.names, self._rows[position], strict=True)) | self._beside(position)
            earlier = next((line for line in sheet.lines if line[KEY].strip() == key), None)
            written = {name: cell_of(cell) for name, cell in cells.items()} | {KEY: key, EXPECTED: cell_of(label)}
            lines.insert(sheet.lines.index(earlier) if earlier else len(lines), (earlier or {}) | written)
            names = list(dict.fromkeys([*names, KEY, *cells, EXPECTED]))
        if names:
            write_sheet(self.path, names, lines)
        self.refresh(Sheet(names, lines))

    def parts(self) -> Iterable[Part]:
        caller = self._rows.caller
        yield Line(f"Review of {caller.function.__name__} on {counted(len(self.order), 'row')}", "strong")
        if self.order:
            heads = ["position", *caller.names, caller.function.__name__, "confidence"]
            yield Table(heads, map(self._listed, self.order[:_ROWS_LISTED]), numbers=(0, len(heads) - 1))
            text = "The least confident come first. Run this in a notebook to accept or correct them"
            yield Line(f"{text}; decisions go to {self._title}.", "quiet")

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = self._widget._repr_mimebundle_(**options) or ({}, {})
        return data | {"text/plain": repr(self), "text/html": self._repr_html_()}, metadata

    @cached_property
    def _widget(self) -> ReviewWidget:
        from kedi_lang.quality.review_widget import ReviewWidget

        return ReviewWidget(self, safe(self._title))

    def _shown(self, position: int) -> Any:
        return self._decisions.get(position, self._results[position])

    def _beside(self, position: int) -> dict[str, Any]:
        """The row's other cells, such as its id."""
        return {
            name: tabular.cells_of(tabular.stretch_of(column, position, position + 1))[0]
            for name, column in self._others.items()
        }

    def _listed(self, position: int) -> list[str]:
        result, confidence = self._results[position], self._confidences[position]
        cells = (*self._rows[position], "(failed)" if result is NO_ANSWER else result)
        return [
            str(position),
            *(brief(as_words(cell), 70) for cell in cells),
            "-" if confidence is None else share(confidence, 0),
        ]


def _other_columns(rows: Rows) -> Mapping[str, Any]:
    columns = tabular.columns_of(rows.source) if tabular.is_frame(rows.source) else ()
    return {
        str(name).strip(): column for name, column in columns if name not in rows.caller.names and str(name).strip()
    }


def _checked(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".csv":
        raise ConfigurationError(f"the review's file cannot be {path!r:.200}", hint='Name one such as "labels.csv".')
    file = Path(path).expanduser().resolve()
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise ConfigurationError(f"cannot write to the folder {file.parent}", hint="Create it, or choose another.")
    return file


def _decisions_in(path: Path, rows: Rows) -> Sheet:
    sheet = read_sheet(path) if path.exists() else Sheet([], [])
    missing = [name for name in (KEY, EXPECTED, *rows.caller.names) if name not in sheet.names]
    if sheet.names and missing:
        message = f"{path} is no review of {rows.caller.function.__name__}: it has no column named {missing[0]}"
        raise KediValueExecutionError(message, hint="Name another file, or put the column back.")
    return sheet
