"""Checks how a program's profiles and capabilities name each other."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator, Mapping

from kedi_lang.analysis.dataflow import named_by
from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.syntax import nodes


def names_in(definition: nodes.ProfileDefinition, directive: str, offset: int) -> dict[str, Span]:
    """What its `> use:` or its `> subagent:` lines name, in every branch."""
    members = (node for node in nodes.walk(definition) if isinstance(node, nodes.Directive) and node.name == directive)
    return {
        name: (span if one.entries else one.span).shifted(offset) for one in members for name, span in named_by(one)
    }


def bundle_faults(program: nodes.Program) -> Iterator[Diagnostic]:
    defined = {
        one.name.text: (one, offset)
        for offset, one in program.statements()
        if isinstance(one, nodes.ProfileDefinition | nodes.ProcedureDefinition)
    }
    bundles = {name: pair for name, pair in defined.items() if isinstance(pair[0], nodes.ProfileDefinition)}
    capabilities = {name for name, (one, _) in bundles.items() if isinstance(one, nodes.CapabilityDefinition)}
    if not capabilities:
        return
    reached: dict[str, dict[str, Span]] = {}
    for name, (definition, offset) in bundles.items():
        assert isinstance(definition, nodes.ProfileDefinition)
        used, children = (names_in(definition, directive, offset) for directive in ("use", "subagent"))
        for child in sorted(children.keys() & capabilities):
            hint = "Add it with > use:, or declare a > profile: that uses it."
            yield Diagnostic(children[child], f"{child} is a capability, so it cannot be a subagent", hint)
        for profile in sorted(used.keys() & (bundles.keys() - capabilities) if name in capabilities else ()):
            hint = "Apply the profile where the capability is used, or name it with > subagent:."
            yield Diagnostic(used[profile], f"a capability cannot use the profile {profile}", hint)
        reached[name] = {other: span for other, span in used.items() if other in capabilities} | children
    yield from _circle(reached, capabilities)


def _circle(reached: Mapping[str, Mapping[str, Span]], capabilities: set[str]) -> Iterator[Diagnostic]:
    try:
        graphlib.TopologicalSorter(reached).prepare()
    except graphlib.CycleError as error:
        if capabilities.intersection(cycle := error.args[1][::-1]):
            message = f"these lead to each other in a circle: {' -> '.join(cycle)}"
            yield Diagnostic(reached[cycle[0]][cycle[1]], message, "Remove one of these > use: or > subagent: lines.")
