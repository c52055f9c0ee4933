"""What `%kedi` shows: the settings that the next call would get, and what is defined."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict

from kedi_kernel.display.tables import table
from kedi_kernel.display.text import Bundle
from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import DeclaredCapability, Profile
from kedi_lang.model.backends import FRAMEWORK
from kedi_lang.model.question import EMBEDDED_MODEL
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.modules import short_name
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import Session, is_definition

_VALUES_NAMED = 50


def status_bundle(session: Session) -> Bundle:
    return table(None, (row for row in (*_settings(session), *_definitions(session)) if row[1]))


def _settings(session: Session) -> Iterator[tuple[str, str]]:
    configuration = session.configuration()
    state = settle(configuration.agent, session.agent)
    assert state.backend
    is_embedded = state.backend.kind == FRAMEWORK and state.backend.instance is None
    yield "backend", state.backend.name
    yield "model", state.model or (f"{EMBEDDED_MODEL} (embedded)" if is_embedded else "the backend's own")
    yield "fallback", ", ".join(state.fallback or ())
    yield "effort", state.effort or ""
    yield "instructions", state.instructions or ""
    yield "cassette", _cassette(configuration)
    budgets = [(budget.limits, "for the session") for budget in configuration.budgets]
    budgets += [(session.carried_budget, "for each run")] if session.carried_budget else []
    lines = [
        ", ".join(f"{name}: {limit}" for name, limit in asdict(limits).items() if limit is not None) + f" {reach}"
        for limits, reach in budgets
    ]
    yield "budget", "\n".join(lines) or "none"


def _cassette(configuration: Configuration) -> str:
    if (choice := configuration.cassette_choice()) is None:
        return "off"
    return f"{short_name(choice.path)} ({choice.mode})"


def _definitions(session: Session) -> Iterator[tuple[str, str]]:
    values = {name: binding.value for name, binding in session.top.declared().items()}
    definitions = {name: value for name, value in values.items() if is_definition(value)}
    yield "types", ", ".join(f"~{name}" for name, value in definitions.items() if isinstance(value, type))
    yield "procedures", "\n".join(value.header for value in definitions.values() if isinstance(value, Procedure))
    for title, kind in (("profiles", Profile), ("capabilities", DeclaredCapability)):
        yield title, ", ".join(name for name, value in definitions.items() if type(value) is kind)
    others = [name for name in values if name not in definitions]
    more = f" and {len(others) - _VALUES_NAMED:,} more" if len(others) > _VALUES_NAMED else ""
    yield "values", ", ".join(others[:_VALUES_NAMED]) + more
