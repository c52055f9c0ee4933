"""Procedure and type definitions."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from kedi_lang.agents.tools import ToolOptions, mark_as_tool
from kedi_lang.model.errors import wrong_type
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import ONWARD, Origin, Step
from kedi_lang.runtime.procedure import Definition, Procedure
from kedi_lang.runtime.python.execution import compile_expression
from kedi_lang.runtime.scope import Scope
from kedi_lang.runtime.statements.directive_values import compile_directive_body
from kedi_lang.runtime.types.annotations import compile_annotation
from kedi_lang.runtime.types.checks import STR, TypeCheck
from kedi_lang.runtime.types.recursion import Itself, is_replaced_by_definition
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run

_Parameters = tuple[dict[str, TypeCheck], dict[str, Any]]

TYPE_PLACES: WeakKeyDictionary[type, Place] = WeakKeyDictionary()
"""Where each `~Type` was written. Not on the class, whose pickle would take the whole source along."""


def compile_definition(statement: nodes.ProcedureDefinition, origin: Origin) -> Definition:
    return Definition(statement, origin, origin.compile_body(statement.body, statement.name.text))


def compile_procedure(statement: nodes.ProcedureDefinition, origin: Origin) -> Step:
    definition, parameters = compile_definition(statement, origin), _compile_parameters(statement.parameters, origin)
    resolve_result = statement.returns and compile_annotation(statement.returns, origin)
    tool_block = compile_directive_body(statement.tool, origin) if statement.tool else None

    def define(scope: Scope, run: Run) -> object:
        checks, defaults = parameters(scope, run)
        returns = resolve_result(scope, run) if resolve_result else STR
        procedure = Procedure(definition, scope, run.context.agent, checks, defaults, returns)
        if statement.body and isinstance(auto := statement.body[0], nodes.Auto):
            origin.top.services.generate_body(procedure, auto.specification, run)
        if tool_block is not None:
            mark_as_tool(procedure, _tool_options(tool_block(scope, run), scope))
        scope.home().declare(statement.name.text, procedure)
        return ONWARD

    return define


def compile_auto(statement: nodes.Auto, origin: Origin) -> Step:
    """Never runs: the definition puts generated code in its place."""
    return lambda scope, run: ONWARD


def compile_type(statement: nodes.TypeDefinition, origin: Origin) -> Step:
    name, parameters = statement.name.text, _compile_parameters(statement.fields, origin)
    place = origin.place(statement.span)

    def define(scope: Scope, run: Run) -> object:
        # Imported here because it brings pydantic, which a program without ~Types should not wait for.
        from kedi_lang.runtime.types.records import RecordField, define_record

        checks, defaults = parameters(_scope_of_fields(statement, scope, is_interactive=origin.top.is_interactive), run)
        fields = (
            RecordField(field, check, (defaults[field],) if field in defaults else ())
            for field, check in checks.items()
        )
        record = define_record(name, tuple(fields))
        TYPE_PLACES[record] = place
        scope.home().declare(name, record)
        return ONWARD

    return define


def _scope_of_fields(statement: nodes.TypeDefinition, scope: Scope, *, is_interactive: bool) -> Scope:
    """In it the type's name means the type itself, unless the name has another meaning that is meant to last."""
    name, annotations = statement.name.text, [field.annotation for field in statement.fields if field.annotation]
    if not any(_mentions(part, name) for annotation in annotations for part in nodes.walk(annotation)):
        return scope
    needs_one = any(isinstance(one, nodes.TypeName) and _mentions(one, name) for one in annotations)
    try:
        earlier = scope[name]
    except NameError:
        if needs_one:
            message = f"every {name} would have to hold another {name}, without end"
            hint = f"Write {name} | None or list[{name}]."
            raise wrong_type(message, hint) from None
    else:
        if needs_one or not is_replaced_by_definition(earlier, is_interactive=is_interactive):
            return scope
    inner = Scope(scope, scope.row)
    inner.declare(name, type(name, (Itself,), {}))
    return inner


def _mentions(node: object, name: str) -> bool:
    if isinstance(node, nodes.Python):
        return name in re.findall(r"\w+", node.code)
    return isinstance(node, nodes.TypeName) and node.name == name and not node.attributes


def _tool_options(body: dict[str, Any], scope: Scope) -> ToolOptions:
    if "retry_on" in body:
        paths = (name.split(".") for name in body["retry_on"] or ())
        body["retry_on"] = tuple(functools.reduce(getattr, rest, scope[first]) for first, *rest in paths)
    return ToolOptions(**body)


def _compile_parameters(parameters: tuple[nodes.Parameter, ...], origin: Origin) -> Callable[[Scope, Run], _Parameters]:
    compiled = [
        (
            parameter,
            parameter.annotation and compile_annotation(parameter.annotation, origin),
            parameter.default and compile_expression(parameter.default, origin),
        )
        for parameter in parameters
    ]

    def resolve(scope: Scope, run: Run) -> _Parameters:
        checks, defaults = {}, {}
        for parameter, resolve_type, evaluate_default in compiled:
            name = parameter.name.text
            checks[name] = resolve_type(scope, run) if resolve_type else STR
            if evaluate_default:
                defaults[name] = evaluate_default(scope, run)
            if evaluate_default and resolve_type:
                try:
                    checks[name].require(defaults[name], f"the default of {name}")
                except TypeError as error:
                    raise origin.place(parameter.span).blame(error, run.depth) from None
        return checks, defaults

    return resolve
