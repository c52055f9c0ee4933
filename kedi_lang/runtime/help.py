"""What `name?` says of Kedi's own definitions, of which Python's inspection sees only the classes behind them."""

from __future__ import annotations

import textwrap
from typing import Any

from kedi_lang.agents.state import Profile
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import is_definition
from kedi_lang.runtime.statements.definitions import TYPE_PLACES

_PROCEDURE_METHODS = "Call it, or use .map() for a table, .estimate() for the cost and .using() for another model."


def help_on(value: Any, *, has_source: bool = False) -> str | None:
    """For a procedure, a profile, a `~Type` or an instance of one. A type's help always has its source."""
    if isinstance(value, Procedure):
        heading = [source_of(value)] if has_source else [value.header, value.__doc__]
        return "\n\n".join(filter(None, [*heading, _PROCEDURE_METHODS]))
    if isinstance(value, Profile):
        return "\n\n".join(filter(None, [f"> {value.kind}: {value.name}", value.description]))
    if _is_written_in_kedi(value):
        return _type_help(value)
    return f"{value!r:.1000}\n\n{_type_help(type(value))}" if _is_written_in_kedi(type(value)) else None


def source_of(procedure: Procedure) -> str:
    return _lines_at(procedure.definition.origin.place(procedure.definition.node.span))


def _is_written_in_kedi(kind: Any) -> bool:
    """A Python class has a docstring and a source of its own, also when it inherits from a `~Type`."""
    return is_definition(kind) and kind.__module__ == "kedi"


def _type_help(record: Any) -> str:
    fields = [
        f"  {name}: {check!r}" + "".join(f" = {default!r}" for default in defaults)
        for name, check, defaults in record.__kedi_fields__
    ]
    text = "\n".join([f"Fields of {record.__name__}:", *fields])
    if (place := TYPE_PLACES.get(record)) is None:
        return text
    return f"{text}\n\nSource ({place.source.title}, line {place.span.line}):\n{_lines_at(place)}"


def _lines_at(place: Place) -> str:
    return textwrap.dedent(place.source.lines_of(place.span))
