"""Tells the cell how far a job is."""

from __future__ import annotations

import time

from kedi_lang.model.events import Progress
from kedi_lang.model.ledger import Ledger
from kedi_lang.model.usage import dollars
from kedi_lang.runtime.run import Run

_SECONDS_BETWEEN_REPORTS = 0.1


class JobProgress:
    """A context manager around all the rounds of one job. A job within a row reports nothing."""

    def __init__(self, run: Run, label: str, total: int | None, unit: str = "rows") -> None:
        self.total, self.done, self.failed = total, 0, 0
        self.ledger = Ledger()
        self._run, self._label, self._unit, self._next_report = run, label, unit, 0.0
        run.context = run.context.told(self.ledger.add)

    def __enter__(self) -> None:
        self._report()

    def __exit__(self, *_: object) -> None:
        self._report(finished=True)

    def advance(self, done: int = 1, failed: int = 0) -> None:
        self.done, self.failed = self.done + done, self.failed + failed
        if time.monotonic() >= self._next_report:
            self._report()

    def _report(self, *, finished: bool = False) -> None:
        self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        if self._run.context.row is None and self.total != 0:
            usage = self.ledger.report()
            details = (
                self.failed and f"{self.failed:,} failed",
                usage.replayed and f"{usage.replayed:,} reused",
                usage.cost and dollars(usage.cost),
            )
            detail = ", ".join(filter(None, details))  # type: ignore[arg-type]
            self._run.cell.emit(Progress(self._label, self.done, self.total, self._unit, detail, finished))
