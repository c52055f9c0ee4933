"""Finds the type of a function's result without a call, also where only its capture declares one."""

from __future__ import annotations

import textwrap
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from kedi_lang.analysis.dataflow import flow_of
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.question import Question
from kedi_lang.model.source import Source
from kedi_lang.quality.kinds import Kind
from kedi_lang.quality.variants import innermost
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.wishes import Wishes
from kedi_lang.syntax import nodes
from kedi_lang.syntax.blocks import Mode
from kedi_lang.syntax.parser import parse
from kedi_lang.tables.inputs import Caller, Rows


def kind_of_result(rows: Rows) -> Kind:
    """The declared one. Where that is text or missing and the function only returns a capture, the capture's."""
    function = innermost(rows.caller.function)
    declared = Kind(function.__signature__.return_annotation)
    if declared.annotation not in (str, Any) or (returned := _returned_capture(rows.caller)) is None:
        return declared
    name, is_rendered = returned
    row = next((row for row in rows if all(cell is not None for cell in row)), None)
    question = None if row is None else _first_question(rows.caller, row)
    if question is None or question.output is None or name not in question.output.fields:
        return declared
    captured = Kind(question.output.fields[name], is_rendered=is_rendered)
    # The text of anything else has no one spelling to check a label against.
    return captured if not is_rendered or captured.choices or captured.core in (int, float) else declared


def _returned_capture(caller: Caller) -> tuple[str, bool] | None:
    """Its name, and whether as text. Its type must be the same for every row."""
    workings = innermost(caller.function).workings()
    program = parse(Source(textwrap.dedent(workings.text), "<function>"), mode=Mode.BODY)
    everything = [node for _, statement in program.statements() for node in nodes.walk(statement)]
    results = {_lone_name(node.value) for node in everything if isinstance(node, nodes.Return)}
    if len(results) != 1 or (result := results.pop()) is None:
        return None
    binders = [
        node
        for node in everything
        if isinstance(node, nodes.Capture | nodes.RawInvoke | nodes.Initialization | nodes.Assignment)
        and node.name.text == result[0]
    ]
    if len(binders) != 1 or not isinstance(binder := binders[0], nodes.Capture | nodes.RawInvoke):
        return None
    if binder.annotation is None:
        return None
    return result if set(flow_of([binder.annotation]).reads) <= set(workings.flow.reads) - {*caller.names} else None


def _lone_name(value: nodes.Text | nodes.Python) -> tuple[str, bool] | None:
    match value:
        case nodes.Text(parts=(nodes.Read(name=name),)):
            return name.text, True
        case nodes.Text(parts=(nodes.Inline(python=python, bracketed=is_rendered),)):
            return (python.code.strip(), is_rendered) if python.code.strip().isidentifier() else None
        case nodes.Python(code=code) if code.strip().isidentifier():
            return code.strip(), False
    return None


class _Asked(KediExecutionError):
    """Ends a row at its first question, so that none of its code ever sees an answer that no model gave."""


def _first_question(caller: Caller, row: tuple[Any, ...]) -> Question | None:
    asked: list[Question] = []

    def note(question: Question) -> NoReturn:
        asked.append(question)
        raise _Asked("the question is known")

    run = Run.within_current(caller.function.session)
    run.context = run.context._replace(wishes=Wishes(stand_in=note))
    # A row that fails before its question does so again in the job, which reports it.
    with suppress(Exception):
        run.perform(replace(caller, function=innermost(caller.function)), row)
    return asked[0] if asked else None
