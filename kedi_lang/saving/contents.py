"""What a session consists of, as items that are each kept or left out, and how they go into another session."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.calls.budget import RunBudget
from kedi_lang.model.hooks import without_replaced
from kedi_lang.model.source import Source
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.mappable import REGISTERED_TYPES
from kedi_lang.runtime.origin import Suite
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.saving.declarations import Written
from kedi_lang.syntax import nodes

_DECLARATIONS = (
    nodes.ProcedureDefinition,
    nodes.TypeDefinition,
    nodes.ProfileDefinition,
    nodes.Directive,
    nodes.Instructions,
    nodes.Import,
)
_TITLES = {
    "directive": "the directive for {}",
    "default": "{} of kedi.configure",
    "option": "{} of kedi.configure",
    "env": "env[{!r}] of kedi.configure",
    "tool": "the tool {} of kedi.configure",
    "suite": "the suite {}",
    "budget": "the budget",
    "prefixes": "the optimized prefixes of {}",
    "generated": "the generated code of {}",
    "history": "the history",
    "artifacts": "the artifacts",
}
_SHAPES: dict[str, Any] = {
    **dict.fromkeys(("python", "kedi", "option", "env", "tool", "artifacts"), object),
    **dict.fromkeys(("directive", "default"), AgentState),
    "registered": type,
    "suite": Suite,
    "budget": RunBudget,
    "prefixes": dict,
    "generated": Source,
    "history": list,
    "statement": Written,
}


class Item(NamedTuple):
    section: str
    """`python` and `kedi` are the names that each language bound."""
    name: str
    value: Any
    check: TypeCheck | None = None

    @property
    def title(self) -> str:
        return _TITLES.get(self.section, "{}").format(self.name)

    @property
    def is_name(self) -> bool:
        return self.section in ("python", "kedi")

    @property
    def is_echo(self) -> bool:
        """What it declares or registers is an item too, and is counted and reported as that."""
        return self.section in ("statement", "registered")


def items_of(session: Session, is_foreign: Callable[[str], bool], defaults: Configuration | None) -> Iterator[Item]:
    """`is_foreign` tells the names that the front end keeps for itself."""
    top = session.top
    declared = top.declared()
    for name, value in list(top.namespace.items()):
        if name in declared:
            yield Item("kedi", name, value, declared[name].check)
        elif not (_is_special(name) or is_foreign(name)):
            yield Item("python", name, value)
    yield from (Item("registered", name, kind) for name, kind in top.namespace.get(REGISTERED_TYPES, {}).items())
    yield from _layers("directive", session.agent)
    if session.carried_budget is not None:
        yield Item("budget", "", session.carried_budget)
    yield from (Item("suite", suite.name, suite) for suite in top.suites)
    yield from (Item("prefixes", name, spans) for name, spans in top.prefixes.items())
    yield from (Item("generated", name, source) for name, source in top.generated.items())
    if lanes := session.conversation.finished_lanes():
        yield Item("history", "", lanes)
    if (holdings := session.conversation.artifacts) is not None and holdings.live():
        yield Item("artifacts", "", holdings)
    if defaults is not None:
        yield from _configured(defaults)
    yield from (Item("statement", "", written) for written in _statements(session))


def _layers(section: str, state: AgentState) -> Iterator[Item]:
    """A layer for each member and each tool, so that one tool that cannot be kept does not take the model along."""
    for member in fields(state):
        if (value := getattr(state, member.name)) != getattr(NO_DIRECTIVES, member.name):
            if member.name == "tools":
                yield from (Item(section, f"the tool {name}", AgentState(tools={name: value[name]})) for name in value)
            else:
                yield Item(section, member.name, AgentState(**{member.name: value}))


def _configured(defaults: Configuration) -> Iterator[Item]:
    yield from _layers("default", defaults.agent)
    yield from (Item("env", name, value) for name, value in defaults.env.items())
    yield from (Item("tool", name, value) for name, value in defaults.tools.items())
    for member in fields(defaults):
        is_set = (value := getattr(defaults, member.name)) != getattr(Configuration(), member.name)
        if member.name not in ("agent", "env", "tools") and is_set:
            yield Item("option", member.name, value)


def _statements(session: Session) -> list[Written]:
    """The last of each declaration, in order, from which `%kedi export` writes a module."""
    latest: dict[object, Written] = {}
    for program in session.fragments:
        for offset, statement in program.statements():
            if isinstance(statement, _DECLARATIONS):
                written, name = Written.of(statement, program.source, offset), getattr(statement, "name", None)
                identity = name.text if isinstance(name, nodes.Identifier) else written.text
                latest.pop(identity, None)
                latest[identity] = written
    return list(latest.values())


def _joined(earlier: AgentState, later: AgentState) -> AgentState:
    """Loading twice must not pile up servers and hooks."""
    if earlier.mcp_servers or earlier.hooks:
        servers = tuple(server for server in earlier.mcp_servers if server not in later.mcp_servers)
        earlier = replace(earlier, mcp_servers=servers, hooks=without_replaced(earlier.hooks, later.hooks))
    return earlier.overlaid(later)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


@dataclass
class Contents:
    """Items that were read and checked, so that installing them cannot fail half way."""

    items: list[Item]
    agent: AgentState = field(init=False)
    defaults: Configuration = field(init=False)
    """Those of `kedi.configure`, if a notebook saved them."""

    def __post_init__(self) -> None:
        for item in self.items:
            is_sound = isinstance(item.value, _SHAPES[item.section]) and isinstance(item.check, TypeCheck | None)
            if not (is_sound and isinstance(item.name, str)) or (item.section == "python" and _is_special(item.name)):
                raise ValueError(f"{item.title} is not what it should be")
        self._programs = [written.program for written in self._values("statement")]
        self.agent, agent = (self._merged(section) for section in ("directive", "default"))
        self.defaults = Configuration(agent, self._named("env"), self._named("tool"), **self._named("option"))

    def install(self, session: Session) -> None:
        """As if the cells had just run again: saved names and directives replace those that the session has."""
        top = session.top
        session.keep_directives(_joined(session.agent, self.agent), tuple(self._values("budget")))
        for item in self.items:
            if item.section == "kedi":
                top.declare(item.name, item.value, item.check)
            elif item.section == "python":
                top.namespace[item.name] = item.value
                top.bindings.pop(item.name, None)
        if registered := self._named("registered"):
            top.namespace.setdefault(REGISTERED_TYPES, {}).update(registered)
        suites = {(type(suite.node), suite.name): suite for suite in (*top.suites, *self._values("suite"))}
        top.suites = list(suites.values())
        top.prefixes |= self._named("prefixes")
        top.generated |= self._named("generated")
        session.fragments += self._programs
        for lanes in self._values("history"):
            session.conversation.go_on_from(lanes)
        for holdings in self._values("artifacts"):
            session.conversation.artifacts = holdings

    def under(self, current: Configuration) -> Configuration:
        """What is configured already wins, so that loading cannot undo a cassette or a budget set for this run."""
        saved, unset = self.defaults, Configuration()
        options = {name: getattr(saved, name) for name in self._named("option")}
        return replace(
            current,
            agent=_joined(saved.agent, current.agent),
            env={**saved.env, **current.env},
            tools={**saved.tools, **current.tools},
            **{name: value for name, value in options.items() if getattr(current, name) == getattr(unset, name)},
        )

    def _values(self, section: str) -> list[Any]:
        return [item.value for item in self.items if item.section == section]

    def _named(self, section: str) -> Mapping[str, Any]:
        return {item.name: item.value for item in self.items if item.section == section}

    def _merged(self, section: str) -> AgentState:
        state = NO_DIRECTIVES
        for layer in self._values(section):
            state = state.overlaid(layer)
        return state
