"""Closes open sessions at exit. `import kedi` loads this, so that exit handlers registered later still have them."""

from __future__ import annotations

import atexit
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kedi_lang.runtime.session import Session

OPEN_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


@atexit.register
def _close_sessions() -> None:
    for session in list(OPEN_SESSIONS):
        session.close()
