"""Shows a run's notices and progress on standard error, for scripts and the command line."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from kedi_lang.model.events import Event, Notice, Progress, Report
from kedi_lang.model.secrets import redact
from kedi_lang.model.trace import printable
from kedi_lang.runtime.cell import Observer
from kedi_lang.system.keyboard import ask_on_terminal

if TYPE_CHECKING:
    from tqdm import tqdm


class TerminalObserver(Observer):
    def __init__(self, *, quiet: bool = False, may_ask: bool = False) -> None:
        self._quiet = quiet
        self._bars: dict[str, tqdm[Any]] = {}
        self.can_ask = may_ask and all(
            stream and not stream.closed and stream.isatty() for stream in (sys.stdin, sys.stderr)
        )

    def notify(self, event: Event) -> None:
        if isinstance(event, Notice) and (event.is_warning or not self._quiet):
            print(printable(redact(event.text)), file=sys.stderr)
        elif isinstance(event, Report) and not self._quiet:
            print(
                printable(redact("\n".join([event.heading, *("  ".join(row).rstrip() for row in event.rows)]))),
                file=sys.stderr,
            )
        elif isinstance(event, Progress) and not self._quiet and sys.stderr.isatty():
            self._advance(event)

    def ask(self, question: str) -> str | None:
        return ask_on_terminal(printable(question))

    def _advance(self, progress: Progress) -> None:
        from tqdm import tqdm

        if (bar := self._bars.get(progress.label)) is None:
            in_bytes = progress.unit == "bytes"
            unit = "B" if in_bytes else f" {progress.unit}"
            bar = self._bars[progress.label] = tqdm(
                desc=progress.label, initial=progress.done, unit=unit, unit_scale=in_bytes, leave=False
            )
        bar.total = progress.total
        bar.set_postfix_str(progress.detail, refresh=False)
        bar.update(progress.done - bar.n)
        if progress.finished:
            self._bars.pop(progress.label).close()
