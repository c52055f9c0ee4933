"""Keeps the history of one shell's cells, and answers `%kedi stale`, `kedi.stale()` and the Lab extension from it."""

from __future__ import annotations

import ast
import json
import re
import threading
from contextlib import suppress
from typing import Any

from kedi_kernel.stale.recording import Recording
from kedi_kernel.stale.records import DELETED, History, Ran, Version
from kedi_kernel.stale.verdicts import Stale, stale_cells
from kedi_lang.agents.state import NO_DIRECTIVES
from kedi_lang.analysis.python_steps import WHOLE, Step, python_steps
from kedi_lang.analysis.steps import DIRECTIVES, kedi_steps
from kedi_lang.reports.figures import counted
from kedi_lang.reports.parts import Line, Part, Table
from kedi_lang.reports.text import safe
from kedi_lang.runtime.session import Session
from kedi_lang.syntax.nodes import Program

MIME_TYPE = "application/vnd.kedi.stale+json"

_RESET = re.compile(r"%reset\b")


class _Running(threading.local):
    """Each subshell runs its cells on a thread of its own."""

    recording: Recording | None = None
    depth = 0
    """Magics such as `%%capture` run a cell within the cell."""
    has_failed = False


class Tracker:
    def __init__(self, shell: Any, session: Session) -> None:
        self._shell, self._session = shell, session
        self._history, self._running, self._lock = History(), _Running(), threading.RLock()
        session.before_fragment = self.expect_kedi

    def begin_cell(self, text: str, cell_id: str | None, count: int | None) -> None:
        running = self._running
        running.depth += 1
        if running.depth == 1:
            ran = Ran(cell_id or text, text, has_id=bool(cell_id), number=count)
            running.recording, running.has_failed = Recording(self._history, ran, self._shell, self._session), False

    def end_cell(self, *, has_failed: bool) -> None:
        running = self._running
        if (recording := running.recording) is None:
            return
        running.depth -= 1
        running.has_failed |= has_failed
        if running.depth == 0:
            running.recording = None
            with self._lock:
                recording.finish(has_failed=running.has_failed)
                if recording.binds_unnamed:
                    self._follow_resets(recording.ran)

    def expect_python(self, tree: ast.AST) -> None:
        if self._running.recording is not None and isinstance(tree, ast.Module):
            # Python compiles longer chains of operators than it lets a visitor follow.
            with suppress(RecursionError):
                self._expect(python_steps(tree))

    def expect_kedi(self, program: Program) -> None:
        if self._running.recording is not None:
            with suppress(RecursionError):
                self._expect(kedi_steps(program))

    def expect_read(self, name: str) -> None:
        self._expect([Step(name, reads={(name, WHOLE): None})])

    def expect_result(self, name: str) -> None:
        """The cell's result, which may come from all that the cell has read, is about to get this name."""
        if (recording := self._running.recording) is not None:
            reads = {(key, WHOLE): None for key in recording.ran.used if isinstance(key, str)}
            self._expect([Step(recording.ran.text, reads=reads, binds={name})])

    def stale(self) -> list[Stale]:
        recording = self._running.recording
        with self._lock:
            return stale_cells(self._history, recording.ran.cell if recording else None)

    def report(self) -> list[Part]:
        if not (stale := self.stale()):
            return [Line("No cell is stale.", "quiet")]
        advice = "Run it again." if len(stale) == 1 else "Run them in this order."
        heading = f"{counted(len(stale), 'cell is', 'cells are')} stale. {advice}"
        return [Line(heading), Table(("Cell", "Why"), [(f"[{one.number}]", one.reason) for one in stale])]

    def marks(self, cells: str) -> dict[str, Any]:
        """The reply to the Lab extension, which sends the id and the execution count of each cell, top to bottom."""
        try:
            order = [(str(cell), count if isinstance(count, int) else None) for cell, count in json.loads(cells)]
        except (ValueError, TypeError):
            return {"status": "ok", "found": False, "data": {}, "metadata": {}}
        with self._lock:
            self._history.arrange(order)
            stale = [{"id": one.cell, "count": one.number, "reason": safe(one.reason)} for one in self.stale()]
        return {"status": "ok", "found": True, "data": {MIME_TYPE: {"version": 1, "cells": stale}}, "metadata": {}}

    def _expect(self, steps: list[Step]) -> None:
        if (recording := self._running.recording) is not None:
            with self._lock:
                recording.expect(steps)

    def _follow_resets(self, ran: Ran) -> None:
        history = self._history
        if _RESET.search(ran.text) and self._is_emptied():
            self._history = History(order=history.order)
        elif self._session.agent is NO_DIRECTIVES:
            for key in history.parts.get(DIRECTIVES, {}).keys() & history.held.keys():
                ran.made[key] = history.held[key] = Version(DELETED, ran.cell, ran.number)

    def _is_emptied(self) -> bool:
        """As by `%reset`, after which the notebook starts afresh, as it does after a restart."""
        return all(name.startswith("_") for name in self._shell.user_ns.keys() - self._shell.user_ns_hidden.keys())
