"""What a Kedi cell leaves: its result, or else its captures and replies."""

from __future__ import annotations

import re
import sys
from typing import Any

from kedi_kernel.display.tables import table
from kedi_kernel.display.text import Bundle, note, plain, without_keys
from kedi_kernel.display.thumbnails import Thumbnails, label_of, shows_a_picture
from kedi_kernel.frontend import Frontend
from kedi_lang.reports.parts import Line
from kedi_lang.reports.text import CUT, LIMIT, size
from kedi_lang.runtime.outcome import Outcome
from kedi_lang.runtime.rendering import render

_OUTDATED_NAMED = 10
# The bytes of thumbnails and of a player's audio.
_INLINE = re.compile(r'src="data:(image|audio)/[^"]*"')


def show_outcome(frontend: Frontend, outcome: Outcome) -> None:
    """Everything but the result."""
    if not outcome.has_result:
        if outcome.captures:
            thumbnails = Thumbnails()
            rows = ((name, kind, _cell(value, thumbnails)) for name, kind, value in outcome.captures)
            frontend.show(table(("name", "type", "value"), rows))
        for reply in outcome.replies:
            frontend.show(plain(reply))
    if outcome.outdated:
        frontend.show(note(_outdated_note(outcome.outdated)))


def show_result(frontend: Frontend, value: Any) -> None:
    """Take the steps of IPython's display hook, which would quote text, skip `None` and never cut."""
    hook = frontend.shell.displayhook
    bundle, metadata = _bundle_of(value, frontend.shell)
    if sys.displayhook is not frontend.shell.displayhook:
        # `%%capture` has put its own hook in place.
        frontend.show(bundle, metadata)
        return
    hook.check_for_underscore()
    hook.start_displayhook()
    hook.write_output_prompt()
    hook.update_user_ns(value)
    hook.fill_exec_result(value)
    if bundle:
        hook.write_format_data(bundle, metadata)
        hook.log_output(bundle)
    hook.finish_displayhook()


def _bundle_of(value: Any, shell: Any) -> tuple[Bundle, dict[str, Any]]:
    if type(value) is str:
        return plain(value), {}
    if value is None or type(value) is bool or (type(value) is int and value.bit_length() <= 64):
        # These have no rich form, and asking each of IPython's formatters for one is a tenth of a short cell.
        return plain(repr(value)), {}
    if (own := _record_table(value)) is not None:
        return own, {}
    bundle, metadata = shell.display_formatter.format(value)
    if not bundle:
        return {}, {}
    bundle = without_keys(bundle)
    texts = {kind: data for kind, data in bundle.items() if kind.startswith("text/") and isinstance(data, str)}
    # Markup cannot be cut in the middle, so the plain form stands in for it.
    dropped = {kind for kind, data in texts.items() if kind != "text/plain" and size(_INLINE.sub("", data)) > LIMIT}
    text = texts.get("text/plain", type(value).__name__) + (f"\n[{CUT}]" if dropped else "")
    bundle |= plain(text)
    return {kind: data for kind, data in bundle.items() if kind not in dropped}, metadata


def _record_table(value: Any) -> Bundle | None:
    """For a `~Type`, one of its instances or a list of them."""
    if isinstance(value, type):
        rows = [(name, repr(check), "".join(map(repr, defaults))) for name, check, defaults in _fields_of(value)]
        return table((value.__name__, "type", "default"), rows) if rows else None
    thumbnails = Thumbnails()
    if names := _field_names(value):
        return table(
            (type(value).__name__, "value"), ((name, _cell(getattr(value, name), thumbnails)) for name in names)
        )
    if isinstance(value, list | tuple) and value and all(map(shows_a_picture, value)):
        return table(None, ((str(position), _cell(item, thumbnails)) for position, item in enumerate(value)))
    names = _field_names(value[0]) if isinstance(value, list | tuple) and value else []
    if names and all(type(item) is type(value[0]) or _field_names(item) == names for item in value):
        return table(names, ([_cell(getattr(item, name), thumbnails) for name in names] for item in value))
    return None


def _fields_of(kind: type) -> tuple[Any, ...]:
    return getattr(kind, "__kedi_fields__", ())


def _field_names(value: object) -> list[str]:
    return [field.name for field in _fields_of(type(value))]


def _cell(value: Any, thumbnails: Thumbnails) -> str | Line:
    return Line(label_of(value), picture=thumbnails.of(value)) if shows_a_picture(value) else _as_cell(value)


def _as_cell(value: Any) -> str:
    if _field_names(value):
        # In a list a record is written as its constructor, with its sets in order.
        return render([value])[1:-1]
    if isinstance(value, list) and value and _field_names(value[0]):
        return "\n".join(map(_as_cell, value))
    return render(value)


def _outdated_note(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - _OUTDATED_NAMED} more" if len(names) > _OUTDATED_NAMED else ""
    listed = ", ".join(names[:_OUTDATED_NAMED]) + more
    if len(names) == 1:
        return f"{listed} still uses the model and instructions it was defined with. Run its cell again to change that."
    return (
        f"{listed} still use the model and instructions they were defined with. Run their cells again to change that."
    )
