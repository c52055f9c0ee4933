"""Decides which backend and model a call gets, from the layers that have a say."""

from __future__ import annotations

import os
from dataclasses import replace

from kedi_lang.agents.state import UNSET, AgentState
from kedi_lang.model.backends import BACKENDS, FRAMEWORK, HARNESS, BackendKind, backend_names
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.question import Backend

_DEFAULT_BACKEND = Backend()
_KIND_NAMES = {FRAMEWORK: "framework", HARNESS: "harness"}


def check_backend_name(name: str, kind: BackendKind, *, other_way: str) -> None:
    """`other_way` is how the user would select a backend of the other kind, such as `> agent:`."""
    if name not in BACKENDS:
        raise ConfigurationError(
            f"there is no {_KIND_NAMES[kind]} named {name!r}", hint=f"Choose from {', '.join(backend_names(kind))}."
        )
    if BACKENDS[name].kind != kind:
        raise ConfigurationError(
            f"{name} is a {_KIND_NAMES[BACKENDS[name].kind]}, not a {_KIND_NAMES[kind]}",
            hint=f"Select it with {other_way}",
        )


def environment_backend() -> Backend:
    adapter, agent = os.environ.get("KEDI_ADAPTER", "").strip(), os.environ.get("KEDI_AGENT", "").strip()
    if adapter and agent:
        raise ConfigurationError("KEDI_ADAPTER and KEDI_AGENT are both set", hint="Unset one of them.")
    if agent:
        check_backend_name(agent, HARNESS, other_way="KEDI_ADAPTER instead of KEDI_AGENT.")
    elif adapter:
        check_backend_name(adapter, FRAMEWORK, other_way="KEDI_AGENT instead of KEDI_ADAPTER.")
    return Backend(agent or adapter) if agent or adapter else _DEFAULT_BACKEND


def settle(defaults: AgentState, directives: AgentState, lender: AgentState | None = None) -> AgentState:
    """The state of one call, with its backend chosen and its model a name or `None`.

    `lender` is the nearest caller that named a model; a procedure that has none at all borrows that one.
    """
    if (state := defaults.overlaid(directives)).capabilities:
        from kedi_lang.agents.unfolding import unfolded

        state = unfolded(state)
    if state.backend and directives.model and not state.fallback:
        return state
    default_backend = defaults.backend or environment_backend()
    backend = state.backend or default_backend
    model = directives.model
    if not model and _default_model_follows(default_backend, backend):
        configured = defaults.model if model is UNSET else None
        model = configured or _inherited_model(default_backend, backend)
    if not model and lender and backend.instance is None and (lender.backend or backend).kind == backend.kind:
        model = lender.model
        state = replace(state, fallback=lender.fallback) if state.fallback is UNSET and lender.fallback else state
    if state.fallback and directives.fallback is UNSET and not _default_model_follows(default_backend, backend):
        state = replace(state, fallback=UNSET)
    is_settled = state.backend is backend and state.model is model and model is not UNSET
    return state if is_settled else replace(state, backend=backend, model=model or None)


def _default_model_follows(default: Backend, chosen: Backend) -> bool:
    return default.name == chosen.name or default.kind == chosen.kind == FRAMEWORK


def _inherited_model(default: Backend, chosen: Backend) -> str | None:
    """The environment's model, unless an adapter that the caller built brings its own."""
    if chosen.instance is not None and (_own_model(chosen) is not None or not hasattr(chosen.instance, "generate")):
        return None
    own = _own_model(default)
    return own if isinstance(own, str) else os.environ.get("KEDI_ADAPTER_MODEL", "").strip() or None


def _own_model(backend: Backend) -> object:
    default_model = getattr(backend.instance, "default_model", None)
    return default_model() if default_model else None
