"""Finds each statement that calls a model, with what its directives say as far as the source tells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kedi_lang.model.source import Source, Span
from kedi_lang.syntax import nodes
from kedi_lang.syntax.directives import DIRECTIVES

UNRESOLVED = "unresolved"
"""Stands for what only a run can tell."""

_SWITCHED_OFF = ("disabled", "false")
_NO_FALLBACK = ("[]", "()")


class Need(NamedTuple):
    capability: str
    reason: str
    is_certain: bool = True


@dataclass(frozen=True, slots=True)
class InForce:
    """`None` leaves the backend or the model to the defaults."""

    backend: str | None = None
    model: str | None = None
    tools: tuple[str, ...] = ()
    needs: Mapping[str, Need] = field(default_factory=dict)
    """By what a later directive would replace."""
    is_selected_here: bool = False
    """The backend, by a directive of this very scope, which outranks a profile."""

    def needing(self, key: str, need: Need | None) -> InForce:
        others = {name: other for name, other in self.needs.items() if name != key}
        return replace(self, needs=others if need is None else {**others, key: need})

    def offering(self, *tools: str) -> InForce:
        return replace(self, tools=tuple(dict.fromkeys((*self.tools, *tools))))


class Site(NamedTuple):
    kind: str
    source: Source
    span: Span
    procedure: str | None
    in_force: InForce
    child: InForce | None = None
    """For a task, what its profile says. The child takes the rest of its backend and model from `in_force`."""


class Declared(NamedTuple):
    node: nodes.ProfileDefinition
    source: Source


Meaning = Callable[[str, Source], Declared | InForce | bool]
"""What a name in `> use:` stands for: a profile, what a capability object adds, or else whether it is surely a tool."""


class Finder:
    def __init__(self, source: Source, meaning: Meaning) -> None:
        self._source, self._meaning = source, meaning
        self._declared: dict[str, Declared | bool] = {}
        self._applying: list[nodes.ProfileDefinition] = []

    def sites(
        self, statements: Iterable[tuple[int, nodes.Node]], state: InForce, procedure: str | None = None
    ) -> Iterator[Site]:
        state = replace(state, is_selected_here=False)
        for offset, statement in statements:
            span, inner = statement.span.shifted(offset), procedure
            match statement:
                case nodes.Directive():
                    state = self._applied(statement, state, self._source)
                case nodes.ProfileDefinition():
                    self._declared[statement.name.text] = Declared(statement, self._source)
                case nodes.ProcedureDefinition():
                    inner = statement.name.text
                    self._declared[inner] = True
                case nodes.Template() | nodes.Optimize():
                    yield Site("template", self._source, span, procedure, _typed(state, _has_captures(statement)))
                case nodes.RawInvoke(annotation=annotation):
                    is_text = annotation is None or getattr(annotation, "name", None) == "str"
                    yield Site("raw invoke", self._source, span, procedure, _typed(state, not is_text))
                case nodes.If(condition=nodes.Text()) | nodes.ConditionalLoop(condition=nodes.Text()):
                    yield Site("claim", self._source, span, procedure, _typed(state, True))
                case nodes.Task():
                    child = self._used(statement.child.text, InForce(), self._source)
                    yield Site("task", self._source, span, procedure, state, _typed(child, _has_captures(statement)))
            for body in nodes.bodies_of(statement):
                yield from self.sites(((offset, one) for one in body), state, inner)

    def _applied(self, directive: nodes.Directive, state: InForce, source: Source) -> InForce:
        name, value = directive.name, directive.value
        literal = value.text if isinstance(value, nodes.Plain) else UNRESOLVED
        listed = [entry.key for entry in directive.entries] or [literal]
        given = {entry.key: entry.value for entry in directive.entries}
        match name:
            case "adapter" | "agent":
                return replace(state, backend=literal, is_selected_here=True)
            case "model":
                return replace(state, model=literal)
            case "use" if not directive.entries:
                return self._used(literal, state, source)
            case "use":
                for one in listed:
                    state = self._used(one, state, source, is_listed=True)
                return state
            case "requires":
                return replace(state, needs={**state.needs, **{f"> {one}": Need(one, "> requires:") for one in listed}})
            case "budget":
                for limit in given:
                    capability = "tool_attempt_budget" if limit == "tool_attempt_limit" else "request_budget"
                    state = state.needing(capability, Need(capability, "> budget:"))
                return state
            case "mcp":
                server = given.get("name")
                state = state.offering(f"MCP server {server.text if isinstance(server, nodes.Plain) else UNRESOLVED}")
            case "subagent":
                state = state.offering(f"subagent {literal}")
        # A backend drops the settings that it does not take.
        if (capability_of := DIRECTIVES[name].capability) is None or name == "settings":
            return state
        switch = given.get("enabled", value)
        is_off = getattr(switch, "text", "").lower() in _SWITCHED_OFF or getattr(switch, "code", "") in _NO_FALLBACK
        if name == "skills":
            state = replace(state, tools=tuple(tool for tool in state.tools if tool != "skills"))
            state = state if is_off else state.offering("skills")
        need = Need(capability_of, f"> {name}:", not isinstance(switch, nodes.Python))
        # One capability's `> defer: false` says nothing about another's.
        return state if is_off and name == "defer" else state.needing(name, None if is_off else need)

    def _used(self, name: str, state: InForce, source: Source, *, is_listed: bool = False) -> InForce:
        """A list of names cannot hold a profile."""
        found = (source is self._source and self._declared.get(name)) or self._meaning(name, source)
        if found is True or (found is False and is_listed):
            return _with_tools(state, [name])
        if found is False or (isinstance(found, Declared) and any(found.node is outer for outer in self._applying)):
            backend = state.backend if state.is_selected_here else UNRESOLVED
            return replace(state, backend=backend, model=UNRESOLVED).offering(f"{name} ({UNRESOLVED})")
        if isinstance(found, InForce):
            return replace(state, needs={**state.needs, **found.needs}).offering(*found.tools)
        if isinstance(found.node, nodes.CapabilityDefinition):
            state = state.needing("capability", Need("capabilities", "a capability"))
        self._applying.append(found.node)
        after = self._members(found.node.members, replace(state, is_selected_here=False), found.source)
        self._applying.pop()
        backend = state.backend if state.is_selected_here else after.backend
        return replace(after, backend=backend, is_selected_here=state.is_selected_here)

    def _members(self, members: Iterable[nodes.Node], state: InForce, source: Source) -> InForce:
        for member in members:
            if isinstance(member, nodes.Directive):
                # Within a profile the later member wins, whether it is a selection or another profile.
                state = replace(self._applied(member, state, source), is_selected_here=False)
            elif isinstance(member, nodes.Guarded):
                state = _either(*(self._members(body, state, source) for body in (member.body, member.otherwise)))
        return state


def _either(one: InForce, other: InForce) -> InForce:
    """After a condition that only a run can decide."""
    shared = [tool for tool in one.tools if tool in other.tools]
    doubtful = [f"{tool} ({UNRESOLVED})" for tool in (*one.tools, *other.tools) if tool not in shared]
    needs = {
        key: need if one.needs.get(key) == other.needs.get(key) else need._replace(is_certain=False)
        for key, need in {**one.needs, **other.needs}.items()
    }
    backend = one.backend if one.backend == other.backend else UNRESOLVED
    return InForce(backend, one.model if one.model == other.model else UNRESOLVED, (*shared, *doubtful), needs)


def _with_tools(state: InForce, names: Iterable[str]) -> InForce:
    return state.offering(*names).needing("use", Need("tool_registration", "> use:"))


def _typed(state: InForce, is_typed: bool) -> InForce:
    return state.needing("capture", Need("structured_output", "a capture or claim")) if is_typed else state


def _has_captures(statement: nodes.Node) -> bool:
    return any(isinstance(node, nodes.Capture) for node in nodes.walk(statement))
