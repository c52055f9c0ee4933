"""Follows the events of one cell: draws them while it runs, and sums them up when it ends."""

from __future__ import annotations

from kedi_kernel.display import additions
from kedi_kernel.display.live import LiveView
from kedi_kernel.display.tables import report_bundles
from kedi_kernel.display.text import Bundle, warning
from kedi_kernel.display.usage import CellUsage
from kedi_kernel.frontend import Frontend
from kedi_kernel.traces import CellTrace, Traces
from kedi_lang.api.configuration import current_configuration
from kedi_lang.model.events import CallFinished, CallStarted, Caution, Event, Notice, Report
from kedi_lang.model.parked import Parked
from kedi_lang.runtime.cell import Observer


class LoggedWarning(Notice):
    """From the `kedi` logger. It is about the program, so a replay gives it again."""

    __slots__ = ()


class CellObserver(Observer):
    def __init__(self, frontend: Frontend, traces: Traces, number: int, *, is_silent: bool) -> None:
        self.number, self.is_silent = number, is_silent
        self.streaming = frontend.is_live and not is_silent
        self.can_ask = frontend.can_ask
        self._frontend, self._traces = frontend, traces
        self._publisher = frontend.shell.display_pub
        self._view = LiveView(self._publisher) if self.streaming else None
        self._usage = CellUsage()
        self._trace: CellTrace | None = None
        self.has_calls = False
        self._shows_usage = False
        self._is_finished = False

    @property
    def _is_hidden(self) -> bool:
        """`--quiet` and `%%capture` put another publisher in place while they run."""
        return self.is_silent or self._is_finished or self._frontend.shell.display_pub is not self._publisher

    def notify(self, event: Event) -> None:
        if isinstance(event, CallStarted):
            self.has_calls = True
            self._shows_usage |= not self._is_hidden
        elif isinstance(event, CallFinished) and not isinstance(event.call.error, Parked):
            self._usage.add(event.call)
            self._trace = self._trace or self._traces.begin(self.number)
            self._trace.add(event.call)

        if isinstance(event, Notice) and event.is_warning and not isinstance(event, Caution):
            self._warn(event)
        elif self._is_hidden:
            return
        elif isinstance(event, Caution):
            self._show(warning(event.text), compared={})
        elif isinstance(event, Report):
            self._show_report(event)
        elif self._view is not None:
            self._view.notify(event)
        elif isinstance(event, Notice):
            self._frontend.log(event.text)

    def ask(self, question: str) -> str | None:
        return self._frontend.ask(question)

    def clear(self) -> None:
        """Take away what was shown only for the wait."""
        if self._view is not None:
            self._view.clear()

    def finish(self) -> None:
        self.clear()
        self._is_finished = True
        if self._shows_usage and (self._usage.has_replies or (self._usage.cancelled and self.streaming)):
            self._frontend.show(self._usage.bundle(), self._usage.metadata())

    def _show_report(self, report: Report) -> None:
        self.clear()
        bundles = report_bundles(report)
        for bundle, compared in zip(
            bundles, report_bundles(report.compared) if report.compared else bundles, strict=True
        ):
            if bundle:
                self._show(bundle, compared)

    def _show(self, bundle: Bundle, compared: Bundle) -> None:
        is_headless = hasattr(self._frontend.shell, "kernel") and not self._frontend.is_live
        additions.publish(self._publisher, bundle, compared, is_headless=is_headless)

    def _warn(self, notice: Notice) -> None:
        if isinstance(notice, LoggedWarning) or current_configuration().cassette_choice() is None:
            if not self.is_silent:
                self._frontend.warn(notice.text)
        else:
            # An adapter's warning does not come again in a replay, so printing it would fail nbval.
            self._usage.add_warning(notice.text)
            self.notify(Notice(notice.text))
