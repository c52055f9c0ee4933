"""Procedures, profiles and Python functions as their source. Rebuilding one compiles it and runs none of it."""

from __future__ import annotations

import inspect
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeVar

from kedi_lang.agents.state import AgentState, Profile
from kedi_lang.model.source import Source
from kedi_lang.runtime.compiler import compile_body
from kedi_lang.runtime.origin import Module, Origin, Suite
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scope import Scope
from kedi_lang.runtime.source_registry import filename_of
from kedi_lang.runtime.statements.definitions import compile_definition
from kedi_lang.runtime.statements.directives import compile_profile
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.saving.errors import CannotKeep
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import Mode, parse_or_raise

Node = TypeVar("Node")

_SAVED = " (saved)"
_MOST_LINES = 100_000


@dataclass(frozen=True)
class Written:
    """One statement's own lines. The rest of its cell is none of the reader's business."""

    text: str
    line: int
    name: str
    path: str | None
    is_cell: bool

    @classmethod
    def of(cls, statement: nodes.Node, source: Source, offset: int) -> Written:
        span = statement.span.shifted(offset)
        text = source.lines_of(span)
        # It also empties the lines that have only spaces, which may be part of a text.
        text = textwrap.dedent(text) if text[0].isspace() else text
        # After a restart, In[3] is another cell.
        name = source.name.removesuffix(_SAVED) + _SAVED if source.is_cell else source.name
        return cls(text, span.line, name, str(source.path) if source.path else None, source.is_cell)

    @cached_property
    def program(self) -> nodes.Program:
        text = "\n" * (min(self.line, _MOST_LINES) - 1) + self.text
        source = Source(text, str(self.name), Path(self.path) if self.path else None, self.is_cell)
        return parse_or_raise(source, mode=Mode.FRAGMENT)

    def located(self, kind: type[Node] | tuple[type[Node], ...], top: Module) -> tuple[Node, Origin]:
        ((offset, statement),) = self.program.statements()
        if not isinstance(statement, kind):
            raise ValueError("a declaration's source declares something else")
        return statement, Origin(self.program.source, top, compile_body, offset)


def procedure_parts(procedure: Procedure) -> tuple[Any, ...]:
    """The arguments of `procedure_of`. Its types and defaults are values, since working them out may run code."""
    node, origin = procedure.definition.node, procedure.definition.origin
    if procedure.closure is not origin.top:
        raise CannotKeep(f"the procedure {procedure.__name__} was defined in a branch, a loop or another procedure")
    header = dict(procedure.checks), dict(procedure.defaults), procedure.returns, procedure.__doc__
    written = Written.of(node, origin.source, origin.offset)
    marks = procedure.overrides, vars(procedure).get("__kedi_tool__")
    # The session's own prefixes are saved whole.
    prefixes = None if origin.top.is_interactive else origin.top.prefixes.get(procedure.__name__)
    return written, origin.top, procedure.agent, *header, *marks, prefixes


def procedure_of(
    written: Written,
    top: Module,
    agent: AgentState,
    checks: Mapping[str, TypeCheck],
    defaults: Mapping[str, Any],
    returns: TypeCheck,
    doc: str | None,
    overrides: AgentState,
    tool_options: object,
    prefixes: dict[str, str] | None,
) -> Procedure:
    node, origin = written.located(nodes.ProcedureDefinition, top)
    # An `> auto:` procedure is saved as its generated code, which lacks the description.
    definition = compile_definition(node if node.doc == doc else replace(node, doc=doc), origin)
    procedure = Procedure(definition, top, agent, checks, defaults, returns)
    procedure.overrides = overrides
    if prefixes and not top.is_interactive:
        top.prefixes[procedure.__name__] = prefixes
    if tool_options is not None:
        vars(procedure)["__kedi_tool__"] = tool_options
    return procedure


def profile_source(profile: Profile) -> tuple[nodes.ProfileDefinition, Origin]:
    statement, origin = getattr(profile.evaluate, "declaration", (None, None))
    if statement is None or origin is None or not origin.is_top_level:
        raise CannotKeep(f"the profile {profile.name} was not declared at a top level")
    return statement, origin


def profile_of(written: Written, top: Module) -> Profile:
    node, origin = written.located(nodes.ProfileDefinition, top)
    compile_profile(node, origin)(scope := Scope(top, None), Run(top.session))
    profile: Profile = scope.pop(node.name.text)
    return profile


def suite_parts(suite: Suite) -> tuple[Any, ...]:
    return Written.of(suite.node, suite.origin.source, suite.origin.offset), suite.origin.top, suite.agent


def suite_of(written: Written, top: Module, agent: AgentState) -> Suite:
    kinds: Any = (nodes.TestSuite, nodes.EvalSuite)
    return Suite(*written.located(kinds, top), agent)


def function_parts(function: FunctionType) -> tuple[Any, ...]:
    """The arguments of `function_of` after the top level, for a plain `def` whose source is at hand."""
    code, name = function.__code__, function.__name__
    if code.co_name == "<lambda>":
        raise CannotKeep("it is or holds a lambda")
    if code.co_freevars or type(function.__globals__) is not dict or vars(function).keys() - {"__kedi_tool__"}:
        raise CannotKeep(f"the function {name} is decorated, or was made inside other code")
    try:
        text = inspect.getsource(code)
        # Taking the indentation away would change the texts that span lines.
        text = "if True:\n" * text[0].isspace() + text
        is_faithful = _outline(_compiled(text, "<saved>")) == _outline(code)
    except (OSError, SyntaxError, LookupError):
        is_faithful = False
    if not is_faithful:
        raise CannotKeep(f"the source of the function {name} is not at hand")
    annotations = inspect.get_annotations(function, eval_str=True)
    defaults = function.__defaults__, function.__kwdefaults__
    return text, name, function.__doc__, *defaults, annotations, vars(function).get("__kedi_tool__")


def function_of(
    top: Module,
    text: str,
    name: str,
    doc: str | None,
    defaults: tuple[Any, ...] | None,
    keyword_defaults: dict[str, Any] | None,
    annotations: dict[str, Any],
    tool_options: object,
) -> FunctionType:
    source = Source(text, f"{name}{_SAVED}")
    function = FunctionType(_compiled(text, filename_of(source)), top.namespace, name, defaults)
    top.sources.append(source)
    function.__doc__, function.__kwdefaults__, function.__annotations__ = doc, keyword_defaults, annotations
    if tool_options is not None:
        vars(function)["__kedi_tool__"] = tool_options
    return function


def global_names(code: CodeType) -> Iterator[str]:
    """With the names of attributes, which do no harm."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def _compiled(text: str, filename: str) -> CodeType:
    """The `def` statement itself never runs, and so neither do its decorators and defaults."""
    with warnings.catch_warnings(action="ignore"):
        module = compile(text, filename, "exec", dont_inherit=True)
    # Any lambda of its decorators and defaults comes before it.
    return [code for code in module.co_consts if isinstance(code, CodeType)][-1]


def _outline(code: CodeType) -> object:
    constants = [_outline(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    return code.co_name, code.co_names, code.co_varnames, constants
