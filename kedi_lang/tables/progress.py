"""Tells the cell how far a job is."""

from __future__ import annotations

import time

from kedi_lang.model.events import Progress
from kedi_lang.model.ledger import Ledger
from kedi_lang.reports.figures import dollars, joined
from kedi_lang.runtime.run import Run

_SECONDS_BETWEEN_REPORTS = 0.1


class JobProgress:
    """A context manager around all the rounds of one job. A job within a row reports nothing."""

    def __init__(self, run: Run, label: str, total: int | None, unit: str = "rows") -> None:
        self.total, self.done, self.failed = total, 0, 0
        self.ledger = Ledger()
        self._run, self.label, self._unit, self._next_report = run, label, unit, 0.0
        self._awaited: str | None = None
        self._is_finished = False
        run.context = run.context.told(self.ledger.add)

    def __enter__(self) -> None:
        self._is_finished = False
        self._report()

    def __exit__(self, *_: object) -> None:
        self._is_finished = True
        self._report()

    def advance(self, done: int = 1, failed: int = 0) -> None:
        self.done, self.failed = self.done + done, self.failed + failed
        if time.monotonic() >= self._next_report:
            self._report()

    def wait_for(self, what: str | None) -> None:
        """The bar says "waiting for `what`" until this is called again. Nothing, or no text, takes that away."""
        self._awaited = what
        self._report()

    def _report(self) -> None:
        self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        if self._run.context.row is None and self.total != 0:
            self._run.cell.emit(self._now())

    def _now(self) -> Progress:
        usage = self.ledger.report()
        detail = joined(
            self.failed and f"{self.failed:,} failed",
            usage.replayed and f"{usage.replayed:,} reused",
            usage.cost and dollars(usage.cost),
            self._awaited and f"waiting for {self._awaited}",
        )
        return Progress(self.label, self.done, self.total, self._unit, detail, self._is_finished, self._now)
