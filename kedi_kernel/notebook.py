"""One shell's Kedi session, and the cell that it is running."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from IPython.utils.capture import capture_output

from kedi_kernel.display.outcomes import show_outcome, show_result
from kedi_kernel.frontend import Frontend
from kedi_kernel.observer import CellObserver, LoggedWarning
from kedi_kernel.options import NO_OPTIONS, CellOptions
from kedi_kernel.pieces import run_cell_text
from kedi_kernel.python_help import extend_python
from kedi_kernel.stale.tracker import Tracker
from kedi_kernel.tracebacks import show_error
from kedi_kernel.traces import Traces
from kedi_lang.api.configuration import load_dotenv_once
from kedi_lang.api.sessions import open_session, use_as_default
from kedi_lang.model.secrets import remember_environment_secrets
from kedi_lang.model.source import Source
from kedi_lang.runtime import latest
from kedi_lang.runtime.cell import Cell, entered_cell
from kedi_lang.runtime.run import CURRENT
from kedi_lang.tables.errors import BatchError

_NAMES_SWEPT_PER_CELL = 10
_DEFINES = re.compile(r"^@\w+\(", re.MULTILINE)


@dataclass(slots=True)
class _OpenCell:
    cell: Cell
    observer: CellObserver
    id: str | None
    earlier_map: int = field(default_factory=lambda: id(latest.last_map))
    depth: int = 1
    """Magics such as `%%capture` run a cell within the cell."""


class _Running(threading.local):
    """Each subshell runs its cells on a thread of its own."""

    cell: _OpenCell | None = None


class Notebook:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.frontend = Frontend(shell)
        self.session = open_session(namespace=shell.user_ns)
        self.traces = Traces()
        self.tracker = Tracker(shell, self.session)
        self._running = _Running()
        self._cells_since_sweep = 0
        use_as_default(self.session)
        extend_python(shell)
        remember_environment_secrets()
        # The model hub's client imports tqdm, which would leave this under the first cell that calls a local model.
        warnings.filterwarnings("ignore", "IProgress not found", module="tqdm")

    def begin_cell(self, *, is_numbered: bool, is_silent: bool = False, cell_id: str | None = None) -> None:
        if (current := self._running.cell) is not None:
            current.depth += 1
            return
        number = self.shell.displayhook.prompt_count if is_numbered else self.shell.execution_count
        observer = CellObserver(self.frontend, self.traces, number, is_silent=is_silent)
        self._running.cell = _OpenCell(Cell(observer).__enter__(), observer, cell_id)

    def end_cell(self) -> None:
        if (current := self._running.cell) is None:
            return
        current.depth -= 1
        if current.depth == 0:
            self._running.cell = None
            try:
                current.cell.__exit__()
            finally:
                current.observer.finish()
            self._release_deleted_values()

    def run(self, text: str, options: CellOptions = NO_OPTIONS) -> None:
        """Run a Kedi cell and show what it leaves."""
        load_dotenv_once()
        with self._cell() as current:
            source = Source(text, name=f"In[{current.observer.number}]", is_cell=True, cell_id=current.id)
            with capture_output() if options.is_quiet else nullcontext():
                try:
                    outcome = run_cell_text(source, self.session, self.shell, options.overrides, self.tracker)
                finally:
                    current.cell.serve()
                    current.observer.clear()
            if options.result_name:
                self.tracker.expect_result(options.result_name)
                self.session.top.declare(options.result_name, outcome.result)
                if not outcome.has_result:
                    self.warn(f"The cell has no = line, so {options.result_name} is None.")
            if options.overrides != NO_OPTIONS.overrides and not current.observer.has_calls and _DEFINES.search(text):
                self.warn("--model and --adapter hold for this cell's calls only. To keep one, write > model: above.")
            if current.observer.is_silent:
                return
            if not options.is_quiet:
                show_outcome(self.frontend, outcome)
            if outcome.has_result:
                show_result(self.frontend, outcome.result)

    def warn(self, text: str) -> None:
        """From any thread. The warning goes to the cell whose work caused it, or nowhere if that cell has ended."""
        run = CURRENT.get()
        if (cell := entered_cell() if run is None else run.cell) is None:
            self.frontend.warn(text)
        else:
            cell.emit(LoggedWarning(text, is_warning=True))
            cell.serve()

    def point_to_last_map(self, error: BaseException) -> None:
        """Not every answer is reused, so running the cell again may pay for the rows again."""
        current = self._running.cell
        is_new = current is not None and current.observer.has_calls and current.earlier_map != id(latest.last_map)
        if is_new and isinstance(error, Exception) and not isinstance(error, BatchError):
            self.warn("The result of this cell's .map is in kedi.last_map, so you need not run it again.")

    def show_error(self, error: BaseException) -> bool:
        """Show `error` if it is Kedi's, and say whether it was."""
        return show_error(self.shell, error)

    @contextmanager
    def _cell(self) -> Iterator[_OpenCell]:
        # IPython announces every cell but that of a silent request.
        self.begin_cell(is_numbered=False, is_silent=self.frontend.is_silent)
        try:
            assert self._running.cell is not None
            yield self._running.cell
        finally:
            self.end_cell()

    def _release_deleted_values(self) -> None:
        # A sweep visits every name, so the more names there are, the rarer it is.
        self._cells_since_sweep += 1
        if self._cells_since_sweep * _NAMES_SWEPT_PER_CELL >= len(self.session.top.bindings):
            self._cells_since_sweep = 0
            self.session.top.release_rebound()
