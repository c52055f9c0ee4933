"""The rules of task groups, messages and workflows that the grammar does not express."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from kedi_lang.model.source import Diagnostic
from kedi_lang.model.workflows import CONTROL_TOOLS, NEED_WAITING
from kedi_lang.syntax import nodes
from kedi_lang.syntax.faults import brief, choose_from


def returns_in(body: Iterable[nodes.Statement]) -> Iterator[Diagnostic]:
    """A procedure may return. A map stage and a nested group report their own."""
    for statement in body:
        if isinstance(statement, nodes.Return):
            hint = "Collect results in an outer list or dict, and return that after the group."
            yield Diagnostic(statement.span, "= cannot stand in a > process: body", hint)
        elif not isinstance(statement, nodes.ProcedureDefinition | nodes.TaskGroup):
            yield from returns_in((*getattr(statement, "body", ()), *getattr(statement, "otherwise", ())))


def message_faults(message: nodes.Send) -> Iterator[Diagnostic]:
    for part in message.template.text.parts:
        if isinstance(part, nodes.Capture):
            hint = "The task keeps the captures that it started with. Write \\[ for a plain bracket."
            yield Diagnostic(part.span, "a message cannot have a capture", hint)
        elif isinstance(part, nodes.Reference):
            hint = "A message is text alone. Substitute the value with single angle brackets."
            yield Diagnostic(part.span, "a message cannot attach a value", hint)


def workflow_faults(directive: nodes.Directive) -> Iterator[Diagnostic]:
    members = {entry.key: entry for entry in directive.entries}
    if (tools := members.get("> tools")) is None:
        return
    mode = members["> mode"].value if "> mode" in members else None
    if isinstance(mode, nodes.Plain) and mode.text != "delegate":
        yield Diagnostic(tools.span, f"a {mode.text} workflow has no control tools", "Remove > tools:.")
        return
    listed = {entry.key: entry.span for entry in tools.entries}
    if isinstance(tools.value, nodes.Plain) and tools.value.text != "all":
        listed[tools.value.text] = tools.value.span
    for name, span in listed.items():
        if name not in CONTROL_TOOLS:
            yield Diagnostic(span, f"{brief(name)} is not a control tool", choose_from(name, CONTROL_TOOLS))
        elif name in NEED_WAITING and "wait_subagent" not in listed:
            yield Diagnostic(span, f"{name} needs wait_subagent", "List both, each on an indented line.")
