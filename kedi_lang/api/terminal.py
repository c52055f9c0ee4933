"""Shows a run's notices, reports and progress on standard error, for scripts and the command line."""

from __future__ import annotations

import sys
import time
from typing import IO

from kedi_lang.model.events import Event, Notice, Report
from kedi_lang.model.trace import printable
from kedi_lang.reports.activity import Activity
from kedi_lang.reports.drawing import LastLines, show
from kedi_lang.reports.parts import Line
from kedi_lang.runtime.cell import Observer
from kedi_lang.system.keyboard import ask_on_terminal

_SECONDS_BEFORE_FIRST = 0.2
_SECONDS_BETWEEN = 0.09


class TerminalObserver(Observer):
    def __init__(self, *, quiet: bool = False, may_ask: bool = False) -> None:
        self._quiet = quiet
        self.can_ask = may_ask and _is_terminal(sys.stdin) and _is_terminal(sys.stderr)
        self._activity = Activity()
        self._bars: LastLines | None = None
        self._due = 0.0

    def notify(self, event: Event) -> None:
        if isinstance(event, Notice) and (event.is_warning or not self._quiet):
            self._erase_bars()
            show(Line(event.text, "warning" if event.is_warning else "plain"), file=sys.stderr, wraps=False)
        elif isinstance(event, Report) and not self._quiet:
            self._erase_bars()
            show(*event.parts(), file=sys.stderr, wraps=bool(event.columns))
        elif not self._quiet:
            self._advance(event, time.monotonic())

    def ask(self, question: str) -> str | None:
        self._erase_bars()
        return ask_on_terminal(printable(question))

    def _advance(self, event: Event, now: float) -> None:
        had_jobs = bool(self._activity.jobs)
        self._activity.notify(event, now)
        if not self._activity.jobs:
            self._erase_bars()
        elif not had_jobs:
            self._due = now + _SECONDS_BEFORE_FIRST
        elif now >= self._due:
            self._due = now + _SECONDS_BETWEEN
            if _is_terminal(sys.stderr):
                self._bars = self._bars or LastLines(sys.stderr)
                self._bars.draw(*self._activity.job_bars(now))

    def _erase_bars(self) -> None:
        if self._bars is not None:
            self._bars.erase()
            self._bars = None


def _is_terminal(stream: IO[str] | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()
