"""A procedure as Python sees it: an ordinary callable with a signature."""

from __future__ import annotations

import inspect
import pickle
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from threading import get_ident
from typing import Any

from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.analysis.dataflow import Flow, flow_of_call
from kedi_lang.model.errors import KediExecutionError, KediTypeExecutionError, wrong_type
from kedi_lang.model.limits import MAX_CALL_DEPTH
from kedi_lang.model.watching import watch, watchers
from kedi_lang.runtime.mappable import Mappable, Workings
from kedi_lang.runtime.origin import ONWARD, Origin, Step
from kedi_lang.runtime.run import CURRENT, Run
from kedi_lang.runtime.scope import NOTHING, PARAMETER, CallScope, Scope
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.runtime.types.outdated import refuse_outdated
from kedi_lang.runtime.types.reruns import classes_in
from kedi_lang.syntax import nodes

# Python's default limit of 1,000 frames ends well before 200 procedure calls do.
_DEPTH_THAT_NEEDS_ROOM = 20
_PYTHON_FRAMES = 6000
_new_scope = dict.__new__


@dataclass(frozen=True)
class Definition:
    """What every procedure made by one `@name():` statement shares."""

    node: nodes.ProcedureDefinition
    origin: Origin
    body: Step

    @cached_property
    def flow(self) -> Flow:
        return flow_of_call(self.node)

    @cached_property
    def text(self) -> str:
        return self.origin.source.lines_of(self.node.span.shifted(self.origin.offset))


class Procedure(Mappable):
    def __init__(
        self,
        definition: Definition,
        closure: Scope,
        agent: AgentState,
        checks: Mapping[str, TypeCheck],
        defaults: Mapping[str, Any],
        returns: TypeCheck,
    ) -> None:
        self.definition, self.closure, self.agent = definition, closure, agent
        self.checks, self.defaults, self.returns = checks, defaults, returns
        self.session, self.jobs = definition.origin.top.session, definition.origin.top.services
        self.overrides = NO_DIRECTIVES
        self.__name__ = self.__qualname__ = definition.node.name.text
        self.__doc__ = definition.node.doc
        self.__annotations__ = {name: check.annotation for name, check in {**checks, "return": returns}.items()}
        self.__signature__ = inspect.Signature(
            [
                inspect.Parameter(
                    name,
                    inspect.Parameter.POSITIONAL_OR_KEYWORD,
                    default=defaults.get(name, inspect.Parameter.empty),
                    annotation=check.annotation,
                )
                for name, check in checks.items()
            ],
            return_annotation=returns.annotation,
        )
        self._parameters = [(position, name, checks[name].exact) for position, name in enumerate(checks)]
        self._as_parameters = dict.fromkeys(checks, PARAMETER)
        self._result_classes = classes_in(returns.annotation)

    def __repr__(self) -> str:
        return f"<procedure {self.header}>"

    @property
    def header(self) -> str:
        """The signature as Kedi writes it."""
        parameters = (
            f"{name}: {check!r}" + (f" = `{self.defaults[name]!r}`" if name in self.defaults else "")
            for name, check in self.checks.items()
        )
        return f"@{self.__name__}({', '.join(parameters)}) -> {self.returns!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.jobs.pickled(self),)

    def workings(self) -> Workings:
        scope, flow, values = self.closure, self.definition.flow, []
        for name in flow.reads:
            # Reading a pending capture would wait for it, and raise its failure outside any row.
            if (owner := scope.owner(name)) is None or name not in owner.pending:
                with suppress(NameError):
                    values.append(scope[name])
        return Workings(self.definition.text, flow, values, len(values) == len(flow.reads))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            run = CURRENT.get()
            if run is not None and run.session is self.session and run.thread == get_ident():
                return self._invoke(run, arguments, keywords)
            run = Run(self.session) if run is None else Run.within_current(self.session)
            # `Run.perform`, without the cost of passing the arguments through it. `_invoke` joins its own calls.
            token = CURRENT.set(run)
            try:
                return self._invoke(run, arguments, keywords)
            except BaseException as error:
                raise run.tasks.unwind(0, error) from None
            finally:
                CURRENT.reset(token)
                run.end()
        except KediExecutionError as error:
            # The error has frames of its own; the interpreter's would only bury them in a Python traceback.
            raise error.with_traceback(None) from None

    def _invoke(self, run: Run, arguments: tuple[Any, ...], keywords: dict[str, Any], is_watched: bool = False) -> Any:
        if watchers and not is_watched:
            return watch("procedure", self.__name__, self._invoke, run, arguments, keywords, True)
        # Filled in here, because going through __init__ is a tenth of a short call.
        scope = _new_scope(CallScope)
        depth, context, tasks = run.depth, run.context, run.tasks
        scope.parent, scope.row, scope.pending = self.closure, context.row, NOTHING
        scope.checks, scope.returns = self._as_parameters, self.returns
        if keywords or len(arguments) != len(self._parameters):
            self._bind(scope, arguments, keywords)
        else:
            for position, name, exact in self._parameters:
                scope[name] = value = arguments[position]
                if type(value) is not exact:
                    self.checks[name].require(value, f"the argument {name} of {self.__name__}")

        if depth >= _DEPTH_THAT_NEEDS_ROOM:
            _make_room(depth)
        if self._result_classes and self.definition.flow.asks_a_model:
            refuse_outdated(self.__name__, self._result_classes, self.workings().values)
        run.depth, mark = depth + 1, len(tasks.started)
        if not (self.agent is context.agent is self.overrides is NO_DIRECTIVES):
            run.context = context.called(self.agent, self.overrides)
        try:
            result = self.definition.body(scope, run)
            if result is ONWARD:
                result = self._result_without_return(run)
        except BaseException as error:
            raise run.tasks.unwind(mark, error) from None
        finally:
            run.depth, run.context = depth, context
        if len(tasks.started) > mark:
            run.tasks.join(mark)
        if context.on_result is not None:
            context.on_result(self.__name__, result)
        return result

    def _bind(self, scope: Scope, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        try:
            given = self.__signature__.bind(*arguments, **keywords).arguments
        except TypeError as error:
            hint = f"It is defined as {self.header}."
            if len(arguments) > len(self._parameters):
                hint += " In <...>, write a comma that is part of the text as \\,"
            raise KediTypeExecutionError(f"{self.__name__}: {error}", hint=hint, original=error) from None
        for name, value in given.items():
            self.checks[name].require(value, f"the argument {name} of {self.__name__}")
        scope.update(self.defaults)
        scope.update(given)

    def _result_without_return(self, run: Run) -> str | None:
        if self.returns.exact is str:
            return ""
        if self.returns.fault_in(None) is not None:
            message = f"{self.__name__} ended without a result, but must give {self.returns!r}"
            error = wrong_type(message, "End every path with = ...")
            origin = self.definition.origin.nested(self.__name__)
            raise origin.place(self.definition.node.name.span).blame(error, run.depth)
        return None


def _make_room(depth: int) -> None:
    if depth >= MAX_CALL_DEPTH:
        message = f"procedure calls are nested deeper than the limit of {MAX_CALL_DEPTH}"
        hint = "Check that the recursion ends, or use a loop."
        error = KediExecutionError(message, hint=hint, original=RecursionError(message))
        error.is_runaway = True
        raise error
    if sys.getrecursionlimit() < _PYTHON_FRAMES:
        sys.setrecursionlimit(_PYTHON_FRAMES)
