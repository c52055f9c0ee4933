"""`kedi.explain` and `kedi explain`: which backend, model and tools each call would get. Nothing is run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from kedi_lang.agents.capabilities import Capability
from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import NO_DIRECTIVES, UNSET, AgentState, Profile
from kedi_lang.agents.unfolding import unfolded
from kedi_lang.analysis.call_sites import UNRESOLVED, Declared, Finder, InForce, Meaning, Need, Site
from kedi_lang.analysis.definitions import Definitions
from kedi_lang.analysis.findings import findings
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.symbols import CALLABLE
from kedi_lang.api.functions import KediFunction
from kedi_lang.calls.admission import facts_of
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.question import Backend, CallKind, Question
from kedi_lang.model.source import Source, Span
from kedi_lang.quality.variants import innermost
from kedi_lang.reports.drawing import Reportable
from kedi_lang.reports.parts import Line, Part, Table
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.types.checks import describe
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import parse

_CONFIGURES = re.compile(r"\bconfigure\(")
_LACKS = "lacks the capability"
# A remote agent has its own, and is not sent ours.
_IGNORED_BY_A2A = ("model_override", "effort", "tool_registration", "mcp", "fallback")


class SourceLocation(NamedTuple):
    """Lines and columns count from 1."""

    path: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Choice(NamedTuple):
    """A call's backend or model."""

    value: str
    """Its name, or `unresolved` if only a run can tell."""
    is_default: bool
    """No directive names it."""

    def __str__(self) -> str:
        return self.value + " (default)" * (self.is_default and self.value != UNRESOLVED)


class Requirement(NamedTuple):
    """A capability that a call needs of its backend, and what asks for it."""

    name: str
    status: Literal["satisfied", "unsatisfied", "unresolved"]
    reason: str


@dataclass(frozen=True)
class ExplainedCall:
    """One statement that calls a model: a `template`, `raw invoke`, `claim` or `task`."""

    kind: str
    source_location: SourceLocation
    procedure: str | None
    adapter: Choice
    model: Choice
    tools: tuple[str, ...]
    requirements: tuple[Requirement, ...]


class Remark(NamedTuple):
    """A fault that was found without running anything."""

    severity: Literal["error", "warning"]
    source_location: SourceLocation
    message: str
    hint: str


@dataclass(frozen=True, repr=False)
class Explanation(Reportable):
    """What `kedi.explain` gives. It shows as a table for each call, and holds no prompt."""

    calls: tuple[ExplainedCall, ...]
    diagnostics: tuple[Remark, ...]

    @property
    def has_errors(self) -> bool:
        """Whether the program is known to fail, as for a requirement that its backend does not meet."""
        return any(remark.severity == "error" for remark in self.diagnostics)

    def parts(self) -> Iterator[Part]:
        for call in self.calls:
            yield Line(
                f"{call.source_location}: {call.kind}" + f" in {call.procedure}" * bool(call.procedure), "strong"
            )
            needs = ", ".join(f"{one.name} ({one.status})" for one in call.requirements)
            rows = {"backend": call.adapter, "model": call.model, "tools": ", ".join(call.tools), "requires": needs}
            yield Table(None, [(f"  {name}", str(value)) for name, value in rows.items() if value])
        if not self.calls:
            yield Line("No statement calls a model.", "quiet")
        for severity, place, message, hint in self.diagnostics:
            yield Line(f"{place}: {severity}: {message}. {hint}", "bad" if severity == "error" else "warning")


def explain(function: Callable[..., Any]) -> Explanation:
    """List the model calls of a query, a bound function or a procedure, with the configuration of this moment.

    Each has its backend, model, tools and requirements. Nothing is imported, evaluated or sent, so a value in backticks
    reads `unresolved`. The calls of other procedures that `function` calls are not listed.
    """
    inner = innermost(function) if isinstance(function, Mappable) else function
    if isinstance(inner, KediFunction):
        program, directives, names = inner.outline()
        source, statements = program.source, list(program.statements())
        meaning = _first_of(_declared_in(program, Library(inner.session.directory)), _live(names.get))
    elif isinstance(inner, Procedure):
        origin, directives = inner.definition.origin, inner.agent
        source, statements = origin.source, [(origin.offset, one) for one in inner.definition.node.body]
        meaning = _live(inner.closure.visible().get)
    else:
        hint = "Give a function of @kedi.query or @kedi.bind, or a procedure. For a file, run kedi explain FILE."
        raise ConfigurationError(f"{describe(function)} cannot be explained", hint=hint)
    sites = Finder(source, meaning).sites(statements, InForce(), inner.__name__)
    return _explained(sites, _Resolver(inner.session.configuration(), directives, inner.overrides), ())


def explain_program(program: nodes.Program, configuration: Configuration) -> Explanation:
    source, library = program.source, Library()
    remarks = [
        Remark("error" if is_error else "warning", _location(source, fault.span), fault.message, fault.hint)
        for fault, is_error in findings(program, library)
        # Each call has these, and with the default backend too.
        if _LACKS not in fault.message
    ]
    programs = _with_its_imports(program, library)
    sites = [
        site
        for one in programs
        for site in Finder(one.source, _declared_in(one, library)).sites(one.statements(), InForce())
    ]
    everything = [node for one in programs for _, statement in one.statements() for node in nodes.walk(statement)]
    resolver = _Resolver(
        configuration,
        has_unknown_defaults=any(isinstance(one, nodes.Python) and _CONFIGURES.search(one.code) for one in everything),
        may_borrow=any(isinstance(one, nodes.Directive) and one.name == "model" for one in everything),
    )
    return _explained(sites, resolver, remarks)


def _with_its_imports(program: nodes.Program, library: Library) -> list[nodes.Program]:
    """Each once. A module that is missing or broken is among the findings."""
    programs, seen = [program], {program.source.path and program.source.path.resolve()}
    for one in programs:
        for line in (node for _, statement in one.statements() for node in nodes.walk(statement)):
            module = library.module(line.path, one.source) if isinstance(line, nodes.Import) else None
            if module and (path := module.source.path) not in seen:
                seen.add(path)
                programs.append(parse(module.source))
    return programs


@dataclass(frozen=True)
class _Resolver:
    configuration: Configuration
    directives: AgentState = NO_DIRECTIVES
    """Those that were in force before the source."""
    overrides: AgentState = NO_DIRECTIVES
    has_unknown_defaults: bool = False
    """The program's own Python sets them."""
    may_borrow: bool = False
    """A procedure with no model takes its caller's."""

    def call(self, site: Site) -> ExplainedCall:
        said, child = site.in_force, site.child
        if child is not None:
            is_same = child.backend in (None, said.backend)
            said = replace(
                child, backend=child.backend or said.backend, model=child.model or (said.model if is_same else None)
            )
        named = Backend(said.backend) if said.backend and said.backend != UNRESOLVED else UNSET
        own = self.directives.overlaid(AgentState(named, said.model or UNSET)).overlaid(self.overrides)
        state = settle(self.configuration.agent, own)
        backend = state.backend or Backend()
        is_known = said.backend != UNRESOLVED and bool(own.backend or not self.has_unknown_defaults)
        model = Question(CallKind.RAW, (), backend=backend, model=state.model or None).model_name
        borrows = self.may_borrow and site.procedure is not None and not state.model
        if not own.model and (self.has_unknown_defaults or borrows or not is_known):
            model = UNRESOLVED
        if is_known and backend.name == "a2a":
            model = backend.name
        outer = InForce() if child is not None else _as_in_force(state, self.configuration)
        needs = [*{**outer.needs, **said.needs}.values()]
        if state.model:
            needs.append(Need("model_override", "> model:", model != UNRESOLVED))
        return ExplainedCall(
            site.kind,
            _location(site.source, site.span),
            site.procedure,
            Choice(backend.name if is_known else UNRESOLVED, not (own.backend or said.backend)),
            Choice(model, not own.model),
            outer.offering(*said.tools).tools,
            _requirements(needs, backend if is_known else None),
        )


def _as_in_force(state: AgentState, configuration: Configuration) -> InForce:
    """What was configured or defined before the source, under the keys by which its directives replace that."""
    implied = {
        "use": (state.tools, "tool_registration"),
        "skills": (state.skills, "tool_registration"),
        "mcp": (state.mcp_servers, "mcp"),
        "subagent": (state.children, "subagents"),
        "capability": (state.capabilities or state.owners, "capabilities"),
        "effort": (state.effort, "effort"),
        "fallback": (state.fallback, "fallback"),
        "history": (state.history, "stateful_history"),
    }
    needs = {name: Need(capability, f"> {name}:") for name, (value, capability) in implied.items() if value}
    needs |= {f"> {name}": Need(name, "> requires:") for name in sorted(state.requires)}
    for budget in configuration.budgets:
        for dimension, limit in budget.ceilings.items():
            if limit is not None:
                capability = "tool_attempt_budget" if dimension == "tool_attempt" else "request_budget"
                needs[capability] = Need(capability, "a budget")
    servers = (f"MCP server {server.name or UNRESOLVED}" for server in state.mcp_servers)
    tools = (*state.tools, *servers, *(f"subagent {name}" for name in state.children), *["skills"] * bool(state.skills))
    return InForce(tools=tools, needs=needs)


def _requirements(needs: Iterable[Need], backend: Backend | None) -> tuple[Requirement, ...]:
    found: dict[str, Requirement] = {}
    for name, reason, is_certain in sorted(needs, key=lambda need: not need.is_certain):
        if backend is None:
            found.setdefault(name, Requirement(name, "unresolved", reason))
        elif name in facts_of(backend).capabilities:
            found.setdefault(name, Requirement(name, "satisfied", reason))
        elif not (backend.name == "a2a" and name in _IGNORED_BY_A2A and reason != "> requires:"):
            found.setdefault(name, Requirement(name, "unsatisfied" if is_certain else "unresolved", reason))
    return tuple(found.values())


def _explained(sites: Iterable[Site], resolver: _Resolver, remarks: Iterable[Remark]) -> Explanation:
    calls = tuple(resolver.call(site) for site in sites)
    unmet = (
        Remark(
            "error",
            call.source_location,
            f"{call.adapter.value} {_LACKS} {one.name}",
            f"It is needed by {one.reason.rstrip(':')}. Remove that, or choose another backend.",
        )
        for call in calls
        for one in call.requirements
        if one.status == "unsatisfied"
    )
    return Explanation(calls, tuple(sorted((*remarks, *unmet), key=lambda remark: remark.source_location)))


def _location(source: Source, span: Span) -> SourceLocation:
    return SourceLocation(source.name, span.line, span.column + 1)


def _declared_in(program: nodes.Program, library: Library) -> Meaning:
    outline = library.outline(program.source)
    definitions = Definitions(program, outline, library)

    def meaning(name: str, source: Source) -> Declared | bool:
        definition, home = definitions.find(name, source)
        if isinstance(definition, nodes.ProfileDefinition):
            return Declared(definition, home)
        bound = (outline if source is program.source else library.outline(source)).top.bindings.get(name)
        return bool(bound and bound[-1][1].kind in CALLABLE)

    return meaning


def _live(look_up: Callable[[str], object]) -> Meaning:
    """By the values that a session holds. A profile's members are read in the top level that declared it."""
    homes: dict[int, Mapping[str, object]] = {}

    def meaning(name: str, source: Source) -> Declared | InForce | bool:
        value = homes[id(source)].get(name) if id(source) in homes else None
        value = look_up(name) if value is None else value
        if isinstance(value, Profile) and (declaration := getattr(value.evaluate, "declaration", None)):
            statement, origin = declaration
            homes[id(origin.source)] = origin.top.namespace
            return Declared(statement, origin.source)
        if isinstance(value, Capability):
            return _as_in_force(unfolded(value.effect().state), Configuration())
        return callable(value)

    return meaning


def _first_of(one: Meaning, other: Meaning) -> Meaning:
    return lambda name, source: one(name, source) or other(name, source)
