"""Finds what a literal backend cannot do, by following directives through their scopes as a run would."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kedi_lang.analysis.definitions import Definitions
from kedi_lang.model.backends import BACKENDS
from kedi_lang.model.source import Diagnostic, Source, Span
from kedi_lang.syntax import nodes
from kedi_lang.syntax.directives import DIRECTIVES

_SWITCHED_OFF = ("disabled", "false")
# A backend drops the settings that it does not take.
_NEVER_REFUSED = ("settings",)


class Need(NamedTuple):
    capability: str
    span: Span
    is_required: bool
    """Asked for by `> requires:` or a capture, as opposed to implied by another directive."""


@dataclass(frozen=True, slots=True)
class _State:
    backend: str | None = None
    """`None` if only a run can tell."""
    has_selection: bool = False
    is_selected_here: bool = False
    """By a directive of this very scope, which outranks a profile."""
    needs: Mapping[object, Need] = field(default_factory=dict)


def unmet_needs(
    program: nodes.Program, is_profile: Mapping[str, bool], definitions: Definitions
) -> Iterator[tuple[Diagnostic, bool]]:
    """Each with whether it is an error. `is_profile` tells the kind of the top-level names."""
    tracker = _Tracker(program.source, is_profile, definitions)
    tracker.run(program.statements(), _State())
    for need, backend in tracker.unmet:
        able = ", ".join(name for name, facts in BACKENDS.items() if need.capability in facts.capabilities)
        hint = f"These backends have it: {able}." if able else "No built-in backend has it."
        yield Diagnostic(need.span, f"{backend} lacks the capability {need.capability}", hint), need.is_required
    yield from ((fault, True) for fault in tracker.refused)


def _start_of(definition: nodes.ProfileDefinition, offset: int) -> _State:
    need = Need("capabilities", definition.name.span.shifted(offset), False)
    return _State(needs={need: need} if isinstance(definition, nodes.CapabilityDefinition) else {})


class _Tracker:
    def __init__(self, source: Source, is_profile: Mapping[str, bool], definitions: Definitions) -> None:
        self.refused: list[Diagnostic] = []
        self._source, self._definitions = source, definitions
        self.unmet: dict[tuple[Need, str], None] = {}
        self._is_profile = is_profile
        self._profiles: dict[str, _State] = {}

    def run(self, statements: Iterable[tuple[int, nodes.Node]], state: _State) -> _State:
        state = replace(state, is_selected_here=False)
        for offset, statement in statements:
            match statement:
                case nodes.Directive():
                    state = self._applied(statement, offset, state)
                case nodes.ProfileDefinition():
                    members = ((offset, member) for member in statement.members)
                    self._profiles[statement.name.text] = self.run(members, _start_of(statement, offset))
                case nodes.Guarded():
                    for branch in (statement.body, statement.otherwise):
                        if self.run(
                            ((offset, one) for one in branch), replace(state, has_selection=False)
                        ).has_selection:
                            # Only a run can tell which branch is taken.
                            state = replace(state, backend=None, has_selection=True)
                    continue
                case nodes.Template() | nodes.Optimize():
                    captures = [node for node in nodes.walk(statement) if isinstance(node, nodes.Capture)]
                    self._check(state, offset, captures)
                    self._check_types(state, offset, (capture.annotation for capture in captures))
                case nodes.RawInvoke(annotation=annotation):
                    is_text = annotation is None or getattr(annotation, "name", None) == "str"
                    self._check(state, offset, [] if is_text else [statement.name])
                    self._check_types(state, offset, [annotation])
                case nodes.If(condition=nodes.Text() as claim) | nodes.ConditionalLoop(condition=nodes.Text() as claim):
                    self._check(state, offset, [claim])
            for body in nodes.bodies_of(statement):
                self.run(((offset, inner) for inner in body), state)
        # A contract that cannot be met is worth knowing before the first call is written.
        self._check(state, 0, ())
        return state

    def _check(self, state: _State, offset: int, typed: Iterable[nodes.Node]) -> None:
        if state.backend is not None:
            typed_needs = (Need("structured_output", node.span.shifted(offset), True) for node in typed)
            for need in (*state.needs.values(), *typed_needs):
                if need.capability not in BACKENDS[state.backend].capabilities:
                    self.unmet[need, state.backend] = None

    def _check_types(self, state: _State, offset: int, annotations: Iterable[nodes.Annotation | None]) -> None:
        if state.backend is None or not (refused := BACKENDS[state.backend].refused_types):
            return
        for annotation in filter(None, annotations):
            if found := refused.intersection(self._definitions.built_in_types(annotation, self._source)):
                message = f"{state.backend} cannot answer in the schema of {min(found)}"
                hint = "Capture a str and check it afterwards. In place of a dict, capture a list of a ~Type."
                self.refused.append(Diagnostic(annotation.span.shifted(offset), message, hint))

    def _imported_profile(self, name: str, use: Span) -> _State:
        definition, source = self._definitions.find(name, self._source)
        if not isinstance(definition, nodes.ProfileDefinition) or source is self._source:
            return _State(has_selection=True)
        # A profile that builds on another is left to the run, which also finds a cycle among them.
        state = _start_of(definition, 0)
        for member in definition.members:
            is_use = isinstance(member, nodes.Directive) and member.name == "use" and member.value is not None
            if is_use or isinstance(member, nodes.Guarded):
                return _State(has_selection=True)
            state = self._applied(member, 0, state) if isinstance(member, nodes.Directive) else state
        return replace(state, needs={key: need._replace(span=use) for key, need in state.needs.items()})

    def _applied(self, directive: nodes.Directive, offset: int, state: _State) -> _State:
        name, value = directive.name, directive.value
        literal = value.text if isinstance(value, nodes.Plain) else None
        if name in ("adapter", "agent"):
            return _State(literal if literal in BACKENDS else None, True, True, state.needs)
        if name == "use" and literal and self._is_profile.get(literal, True):
            # A name that only a run can tell may select any backend.
            profile = self._profiles.get(literal) or self._imported_profile(literal, directive.span.shifted(offset))
            if profile.has_selection and not state.is_selected_here:
                state = replace(state, backend=profile.backend, has_selection=True)
            return replace(state, needs={**state.needs, **profile.needs})
        needs = dict(state.needs)
        if name == "requires":
            listed = [(literal, value.span)] if literal and value else [(e.key, e.span) for e in directive.entries]
            needs |= {(word, span, offset): Need(word, span.shifted(offset), True) for word, span in listed}
        elif (capability := DIRECTIVES[name].capability) and name not in _NEVER_REFUSED:
            key = (directive.span, offset) if name in ("use", "mcp") else name
            needs[key] = Need(capability, directive.span.shifted(offset), False)
            switch = next((entry.value for entry in directive.entries if entry.key in ("enabled", "")), value)
            if isinstance(switch, nodes.Python) or (switch and switch.text.lower() in _SWITCHED_OFF):
                del needs[key]
        return replace(state, needs=needs)
