"""Says whether a call's evidence is wanted. Most programs want none, and never import what gathers it."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from kedi_lang.runtime.origin import Module, Origin
from kedi_lang.syntax import nodes

COLLECTORS: ContextVar[tuple[Callable[[Any], None], ...]] = ContextVar("kedi_decision_collectors", default=())
"""Those of the `capture_decisions` blocks around the running code."""
NOTEBOOK: list[Module] = []
"""The top level that Python cells share with Kedi, if there is one."""

_ASKS_FOR_EVIDENCE = re.compile(r"kedi\.(decisions\.)?decision_info\b|from kedi\S* import .*\bdecision_info\b")


class CallSite:
    """What the evidence of a call needs of its statement."""

    def __init__(self, text: nodes.Text, origin: Origin) -> None:
        self.text, self.source, self._namespace = text, origin.source, origin.top.namespace
        source = origin.source.text
        self._is_asked_for = "decision_info" in source and bool(_ASKS_FOR_EVIDENCE.search(source))

    def is_watched(self) -> bool:
        if self._is_asked_for or COLLECTORS.get():
            return True
        imported = self._namespace.get("decision_info")
        return imported is not None and getattr(imported, "__module__", None) == "kedi_lang.runtime.evidence"
