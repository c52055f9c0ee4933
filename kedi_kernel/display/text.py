"""Text as a display's data."""

from __future__ import annotations

from typing import Any, TypeAlias

from kedi_lang.model.secrets import redact_abridged, redact_within
from kedi_lang.reports.text import CUT, QUIET, ROOM, block, escaped, head

Bundle: TypeAlias = dict[str, Any]


def without_keys(bundle: Bundle) -> Bundle:
    """For what IPython's formatters have made of a value."""

    def hidden(kind: str, data: Any) -> Any:
        if isinstance(data, str):
            return redact_abridged(data) if kind.startswith("text/") or kind.endswith("+xml") else data
        return redact_within(data) if kind.endswith("json") else data

    return {kind: hidden(kind, data) for kind, data in bundle.items()}


def plain(text: str) -> Bundle:
    shown, is_whole = head(text, ROOM)
    return {"text/plain": shown if is_whole else f"{shown}\n[{CUT}]"}


def note(text: str) -> Bundle:
    shown, _ = head(text, ROOM // 8)
    return {"text/plain": shown, "text/html": block(escaped(shown), QUIET)}
