"""Turns statements into one closure that runs them in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kedi_lang.model.trace import FrameKind
from kedi_lang.model.watching import watched
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import ONWARD, Origin, Step
from kedi_lang.runtime.python.execution import blame_with_advice, compile_statements
from kedi_lang.runtime.statements import (
    bindings,
    control,
    definitions,
    delegation,
    directives,
    imports,
    model_calls,
    suites,
)
from kedi_lang.syntax import nodes
from kedi_lang.syntax.prelude import prelude_lines

if TYPE_CHECKING:
    from kedi_lang.runtime.origin import Module
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope


_COMPILERS: dict[type[nodes.Node], Callable[[Any, Origin], Step]] = {
    nodes.Template: model_calls.compile_template,
    nodes.RawInvoke: model_calls.compile_raw_invoke,
    nodes.Initialization: bindings.compile_initialization,
    nodes.Assignment: bindings.compile_assignment,
    nodes.Return: bindings.compile_return,
    nodes.Show: bindings.compile_show,
    nodes.PythonStatement: lambda statement, origin: compile_statements(statement.python, origin),
    nodes.ProcedureDefinition: definitions.compile_procedure,
    nodes.TypeDefinition: definitions.compile_type,
    nodes.If: control.compile_if,
    nodes.ConditionalLoop: control.compile_conditional_loop,
    nodes.BinderLoop: control.compile_binder_loop,
    nodes.Import: imports.compile_import,
    nodes.Export: imports.compile_export,
    nodes.Directive: directives.compile_directive,
    nodes.Instructions: directives.compile_directive,
    nodes.ProfileDefinition: directives.compile_profile,
    nodes.CapabilityDefinition: directives.compile_profile,
    nodes.Evolve: lambda statement, origin: lambda scope, run: ONWARD,
    nodes.Task: delegation.compile_task,
    nodes.Await: delegation.compile_await,
    nodes.Send: delegation.compile_send,
    nodes.TaskGroup: delegation.compile_task_group,
    nodes.TestSuite: suites.compile_suite,
    nodes.EvalSuite: suites.compile_suite,
    nodes.Optimize: model_calls.compile_optimized,
    nodes.Auto: definitions.compile_auto,
}


@watched("compile", lambda program, *_, **__: program.source)
def compile_program(program: nodes.Program, top: Module, *, procedure: str | None = None) -> Step:
    """With `procedure`, the program is the body of a procedure of that name."""
    return compile_sequence(located_statements(program, top, procedure=procedure))


@watched("compile", lambda program, _: program.source)
def compile_fragment(program: nodes.Program, top: Module) -> Step:
    """The suites at a fragment's end run even after its `=`."""
    located = located_statements(program, top)
    end = len(located)
    while end and isinstance(located[end - 1][0], nodes.TestSuite | nodes.EvalSuite):
        end -= 1
    body = compile_sequence(located[:end])
    if end == len(located):
        return body
    closing_suites = compile_sequence(located[end:])
    return lambda scope, run: (body(scope, run), closing_suites(scope, run))[0]


def located_statements(
    program: nodes.Program, top: Module, *, procedure: str | None = None
) -> list[tuple[nodes.Statement, Origin]]:
    top.sources.append(program.source)
    base = Origin(program.source, top, compile_body, procedure=procedure, is_top_level=procedure is None)
    located = [(statement, replace(base, offset=offset)) for offset, statement in program.statements()]
    if procedure is None and not top.is_interactive and (prelude := prelude_lines(program.source)):
        for at, (statement, origin) in enumerate(located):
            if isinstance(statement, nodes.PythonStatement) and origin.offset + statement.span.line in prelude:
                top.prelude = statement.python.code
                located[at] = statement, replace(origin, is_prelude=True)
    return located


def compile_body(body: tuple[nodes.Statement, ...], origin: Origin) -> Step:
    return compile_sequence((statement, origin) for statement in body)


def compile_sequence(located: Iterable[tuple[nodes.Statement, Origin]]) -> Step:
    steps: list[tuple[Step, Place]] = []
    backend_selected = False
    for statement, origin in located:
        step = _COMPILERS[type(statement)](
            statement, replace(origin, backend_selected=True) if backend_selected else origin
        )
        steps.append((step, origin.place(statement.span, _frame_kind(statement))))
        backend_selected |= isinstance(statement, nodes.Directive) and statement.name in ("adapter", "agent")

    if len(steps) == 1 and isinstance(statement, nodes.PythonStatement | nodes.Return):
        # The usual body of a loop or a small procedure, and these statements locate their own errors.
        return steps[0][0]

    def run_in_order(scope: Scope, run: Run) -> Any:
        for step, place in steps:
            try:
                result = step(scope, run)
            except Exception as error:
                raise blame_with_advice(error, place, scope, run) from None
            if result is not ONWARD:
                return result
        return ONWARD

    return run_in_order


def _frame_kind(statement: nodes.Statement) -> FrameKind | None:
    if isinstance(statement, nodes.Initialization | nodes.Assignment | nodes.Return):
        return bindings.frame_kind(statement)
    return FrameKind.TEMPLATE if isinstance(statement, nodes.Template | nodes.RawInvoke) else None
