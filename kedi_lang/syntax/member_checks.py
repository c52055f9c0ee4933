"""The rules for the members of a profile or a capability, on every way through its guards."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator

from kedi_lang.model.backends import PROMPT_EVENT
from kedi_lang.model.source import Diagnostic
from kedi_lang.syntax import nodes
from kedi_lang.syntax.directive_rules import key_span
from kedi_lang.syntax.value_checks import directive_faults

_SINGLE = ("output", "workflow", "defer")


def member_faults(definition: nodes.ProfileDefinition) -> Iterator[Diagnostic]:
    kind = "capability" if isinstance(definition, nodes.CapabilityDefinition) else "profile"
    yield from _faults(definition.members, kind, frozenset())


def _faults(
    members: Iterable[nodes.Member], kind: str, seen: frozenset[str]
) -> Generator[Diagnostic, None, frozenset[str]]:
    """Returns the names of the members that may have been met by the end."""
    for member in members:
        if isinstance(member, nodes.Guarded):
            seen = (yield from _faults(member.body, kind, seen)) | (yield from _faults(member.otherwise, kind, seen))
        elif not isinstance(member, nodes.Instructions):
            name = member.name if isinstance(member, nodes.Directive) else "output"
            if isinstance(member, nodes.Directive):
                yield from directive_faults(member)
                if kind == "capability" and name == "hooks":
                    yield from _prompt_hooks(member)
            if name in _SINGLE and name in seen:
                yield Diagnostic(member.span, f"a {kind} has only one > {name}:", "Keep one of them.")
            seen |= {name}
            if name in ("adapter", "agent") and {"adapter", "agent"} <= seen:
                hint = "A profile describes one backend. Make a second profile for the other."
                yield Diagnostic(member.span, "a profile cannot hold both > adapter: and > agent:", hint)
    return seen


def _prompt_hooks(hooks: nodes.Directive) -> Iterator[Diagnostic]:
    for entry in hooks.entries:
        if entry.key == PROMPT_EVENT:
            hint = "Its hooks cover only its own tools. Put this one in a profile, or where the capability is used."
            yield Diagnostic(key_span(entry), f"a capability cannot have a {PROMPT_EVENT} hook", hint)
