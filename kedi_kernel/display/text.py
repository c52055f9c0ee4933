"""Text as a display's data."""

from __future__ import annotations

from typing import Any, TypeAlias

from kedi_lang.model.secrets import redact_abridged, redact_within
from kedi_lang.reports.drawing import UNWRAPPED, as_html, as_text
from kedi_lang.reports.parts import Part
from kedi_lang.reports.text import AMBER, CUT, QUIET, ROOM, block, escaped, head

Bundle: TypeAlias = dict[str, Any]


def without_keys(bundle: Bundle) -> Bundle:
    """For what IPython's formatters have made of a value."""

    def hidden(kind: str, data: Any) -> Any:
        if isinstance(data, str):
            return redact_abridged(data) if kind.startswith("text/") or kind.endswith("+xml") else data
        return redact_within(data) if kind.endswith("json") else data

    return {kind: hidden(kind, data) for kind, data in bundle.items()}


def bundle_of(*parts: Part) -> Bundle:
    return {"text/plain": as_text(*parts, width=UNWRAPPED), "text/html": as_html(*parts)}


def plain(text: str) -> Bundle:
    shown, is_whole = head(text, ROOM)
    return {"text/plain": shown if is_whole else f"{shown}\n[{CUT}]"}


def note(text: str) -> Bundle:
    shown, _ = head(text, ROOM // 8)
    return {"text/plain": shown, "text/html": block(escaped(shown), QUIET)}


def warning(text: str) -> Bundle:
    shown, _ = head(f"Warning: {text}", ROOM // 8)
    style = f"border-left:3px solid {AMBER};padding-left:0.6em;margin:0.2em 0;white-space:pre-wrap"
    return {"text/plain": shown, "text/html": block(escaped(shown), style)}
