"""Tables and reports as a display's data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kedi_kernel.display.text import Bundle, bundle_of, plain
from kedi_lang.model.events import Report
from kedi_lang.reports.parts import Line, RaggedTable


def table(header: Sequence[str] | None, rows: Iterable[Sequence[str | Line]]) -> Bundle:
    """Reads `rows` only as far as they fit in a display."""
    return bundle_of(RaggedTable(header, rows))


def report_bundles(report: Report) -> tuple[Bundle, Bundle]:
    """Its heading and its body, which may be empty."""
    heading = plain(report.heading) if report.tone == "plain" else bundle_of(Line(report.heading, report.tone))
    if not report.rows:
        return heading, {}
    return heading, table(report.columns, report.rows) if report.columns else plain(str(report.rows[0][0]))
