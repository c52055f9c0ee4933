"""Closes open sessions at exit, and hands them on to a forked child.

`import kedi` loads this, so that exit handlers registered later still have them.
"""

from __future__ import annotations

import atexit
import weakref
from typing import TYPE_CHECKING

from kedi_lang.system.forks import after_fork

if TYPE_CHECKING:
    from kedi_lang.runtime.session import Session

OPEN_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


@atexit.register
def _close_sessions() -> None:
    for session in list(OPEN_SESSIONS):
        session.close()


@after_fork
def _go_on_in_child() -> None:
    if sessions := list(OPEN_SESSIONS):
        from kedi_lang.runtime.run import CURRENT

        # Like a new thread, the child is no part of the run that started it.
        CURRENT.set(None)
        for session in sessions:
            session.go_on_in_child()
