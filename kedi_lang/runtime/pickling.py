"""Pickles a procedure as its definition and the values that it reads, and compiles it again on load."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from dataclasses import astuple, fields, replace
from functools import partial
from typing import Any

import cloudpickle

from kedi_lang.agents.state import AgentState, Child, Profile
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.secrets import harmless, redact, remember_environment_secrets, without_credentials
from kedi_lang.runtime.compiler import compile_body
from kedi_lang.runtime.origin import Module, Origin
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.scope import Scope
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.session_state import SessionState
from kedi_lang.runtime.statements.definitions import compile_definition


def dumps(value: object) -> bytes:
    """Like `pickle.dumps`, but takes notebook functions along, and refuses to write a key."""
    buffer = io.BytesIO()
    ProcedurePickler(buffer).dump(value)
    remember_environment_secrets()
    text = buffer.getvalue().decode("latin-1")
    if redact(text) != text:
        raise pickle.PicklingError(
            "the procedure reads a value that holds a key; "
            "read the key from os.environ where it is used, and set it on the workers"
        )
    return buffer.getvalue()


class ProcedurePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Procedure):
            # The state comes after the object, so that procedures may refer to themselves and each other.
            return object.__new__, (type(value),), _state_of(value), None, None, _restore
        if isinstance(value, AgentState):
            cleaned = replace(value, settings=without_credentials(value.settings))
            return AgentState, tuple(getattr(cleaned, member.name) for member in fields(cleaned))
        if isinstance(value, McpServerSpec):
            cleaned_server = replace(value, env=harmless(value.env), headers=harmless(value.headers))
            return McpServerSpec, astuple(cleaned_server)
        if isinstance(value, Child):
            return Child, (partial(_same, value.profile()),)
        if isinstance(value, Profile):
            return type(value), (value.name, value.description, partial(_same, value.evaluate()))
        if isinstance(value, SessionState | Scope):
            raise pickle.PicklingError(
                "a function made inside a procedure or an expression cannot be pickled; "
                "define it in the prelude or in a cell"
            )
        return super().reducer_override(value)


def _state_of(procedure: Procedure) -> dict[str, Any]:
    node, origin, scope = procedure.definition.node, procedure.definition.origin, procedure.closure
    provided = procedure.session.configuration().provided
    reads = procedure.definition.flow.reads
    owners = {name: owner for name in reads if (owner := scope.owner(name)) is not None}
    # Only the definition's own lines: the rest of its cell is none of the receiver's business.
    text = "\n" * (origin.offset + node.span.line - 1) + procedure.definition.text
    return {
        "open_session": origin.top.services.default_session,
        "node": node,
        "source": replace(origin.source, text=text),
        "offset": origin.offset,
        "is_interactive": origin.top.is_interactive,
        "prefixes": origin.top.prefixes,
        "values": {name: scope[name] for name in reads if name in owners or name in provided},
        "value_checks": {name: owner.check_of(name) for name, owner in owners.items()},
        "members": (procedure.agent, procedure.checks, procedure.defaults, procedure.returns),
        "marks": {name: vars(procedure)[name] for name in ("overrides", "__kedi_tool__") if name in vars(procedure)},
    }


def _restore(procedure: Procedure, state: dict[str, Any]) -> None:
    open_session: Callable[[], Session] = state["open_session"]
    session = open_session()
    top = Module(session, session.services, {}, is_interactive=state["is_interactive"])
    top.prefixes = state["prefixes"]
    for name, value in state["values"].items():
        top.declare(name, value, state["value_checks"].get(name))
    origin = Origin(state["source"], top, compile_body, offset=state["offset"])
    Procedure.__init__(procedure, compile_definition(state["node"], origin), top, *state["members"])
    vars(procedure).update(state["marks"])


def _same(value: Any) -> Any:
    return value
