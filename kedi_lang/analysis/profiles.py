"""Checks the graph that `> subagent:` draws between a program's profiles."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Iterator

from kedi_lang.analysis.bundles import bundle_faults, names_in
from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.syntax import nodes


def profile_faults(program: nodes.Program, is_known: Callable[[str], bool]) -> list[Diagnostic]:
    """`is_known` tells the names that exist before the program runs."""
    children: dict[str, dict[str, Span]] = {}
    imports, faults = [], list[Diagnostic]()
    for offset, statement in program.statements():
        if isinstance(statement, nodes.Import):
            imports.append(statement)
        elif isinstance(statement, nodes.ProfileDefinition):
            faults += (fault.shifted(offset) for fault in _idle_workflows(statement))
            children[statement.name.text] = names_in(statement, "subagent", offset)
    if not children:
        return []
    faults += bundle_faults(program)

    def may_be_imported(name: str) -> bool:
        return any(one.names is None or name in (listed.text for listed in one.names) for one in imports)

    faults += [
        Diagnostic(
            span, f"there is no profile named {name}", did_you_mean(name, children) or "Declare it with > profile:."
        )
        for listed in children.values()
        for name, span in listed.items()
        if not (name in children or is_known(name) or may_be_imported(name))
    ]
    try:
        graphlib.TopologicalSorter(children).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        message = f"subagents delegate in a circle: {' -> '.join(cycle)}"
        faults.append(Diagnostic(children[cycle[0]][cycle[1]], message, "Remove one of these > subagent: lines."))
    return faults


def _idle_workflows(profile: nodes.ProfileDefinition) -> Iterator[Diagnostic]:
    """A `> use:` may bring children, which only a run can tell."""
    directives = [node for node in nodes.walk(profile) if isinstance(node, nodes.Directive)]
    if any(one.name in ("subagent", "use") for one in directives):
        return
    for workflow in (one for one in directives if one.name == "workflow"):
        if any(isinstance(node, nodes.Plain) and node.text == "dynamic" for node in nodes.walk(workflow)):
            yield Diagnostic(workflow.span, "a dynamic workflow has no subagent to run", "Add a > subagent: line.")
