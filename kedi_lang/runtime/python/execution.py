"""Runs embedded code in the way that its place in the program asks for."""

from __future__ import annotations

import builtins
import keyword
import operator
import re
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from kedi_lang.model.errors import KediExecutionError, KediParseError
from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.model.trace import FrameKind
from kedi_lang.model.watching import watch, watchers
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.origin import ONWARD, Evaluate, Origin, Step
from kedi_lang.runtime.promise import force
from kedi_lang.runtime.python.reach import settle_all, settle_reachable
from kedi_lang.runtime.python.snippet import Snippet
from kedi_lang.runtime.python.write_back import Globals, accepting_owner, checked_namespace, write_back
from kedi_lang.runtime.scope import Scope, TopScope, advice_on
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run

_LONE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def compile_expression(python: nodes.Python, origin: Origin, kind: FrameKind = FrameKind.INLINE_PYTHON) -> Evaluate:
    place = origin.place(python.span, kind)
    if _LONE_NAME.fullmatch(python.code) and not keyword.iskeyword(python.code):
        return _quick_expression(operator.itemgetter(python.code), (python.code,), place, origin.top)
    snippet = Snippet(python.code, place, is_expression=True)
    if quick := snippet.with_scope():
        return _quick_expression(FunctionType(quick[0], origin.top.namespace), snippet.mentioned, place, origin.top)
    run_code = _in_scope(snippet, place, origin)
    return lambda scope, run: run_code(scope, run)[0]


def compile_statements(python: nodes.Python, origin: Origin) -> Step:
    kind = FrameKind.PRELUDE if origin.is_prelude else FrameKind.FENCE if python.fenced else FrameKind.PYTHON_STATEMENT
    place = origin.place(python.span, kind)
    snippet = Snippet(python.code, place, is_expression=False)
    if _keeps_names(origin):
        run_code = _in_namespace(snippet, place, origin.top)
    elif quick := snippet.with_scope():
        code, target = quick
        if target is not None:
            return _quick_assignment(code, target, snippet, place, origin)
        run_code = _quick_expression(FunctionType(code, origin.top.namespace), snippet.mentioned, place, origin.top)
    else:
        run_code = _in_scope(snippet, place, origin)

    def run_statements(scope: Scope, run: Run) -> object:
        run_code(scope, run)
        return ONWARD

    return run_statements


def compile_value_fence(python: nodes.Python, origin: Origin, kind: FrameKind) -> Evaluate:
    place = origin.place(python.span, kind)
    snippet = Snippet(python.code, place, is_expression=False)
    run_code = _in_namespace(snippet, place, origin.top) if _keeps_names(origin) else _in_scope(snippet, place, origin)

    def evaluate(scope: Scope, run: Run) -> Any:
        if (returned := run_code(scope, run)) is None:
            hint = "Give its value with a return statement."
            raise place.blame(KediExecutionError("the fence ended without a value", hint=hint), run.depth)
        return returned[0]

    return evaluate


def blame_with_advice(error: Exception, place: Place, scope: Scope, run: Run) -> KediExecutionError:
    """Like `Place.blame`, for code that reads names: an unknown one gets a next step."""
    failure = place.blame(error, run.depth)
    if type(error) is NameError and error.name and not failure.hint:
        failure.hint = advice_on(error.name, scope)
    return failure


def _keeps_names(origin: Origin) -> bool:
    return origin.is_prelude or (origin.is_top_level and origin.top.is_interactive)


def _shielded(origin: Origin) -> Scope | None:
    return origin.top if origin.top.is_interactive and origin.procedure is not None else None


def _quick_expression(
    function: Callable[[Scope], Any], mentioned: Iterable[str], place: Place, top: TopScope
) -> Evaluate:
    pending = top.pending

    def evaluate(scope: Scope, run: Run) -> Any:
        try:
            if pending:
                settle_reachable(mentioned, scope, top)
            return watch("python", place.frame, function, scope) if watchers else function(scope)
        except Exception as error:
            raise blame_with_advice(error, place, scope, run) from None

    return evaluate


def _quick_assignment(code: CodeType, name: str, snippet: Snippet, place: Place, origin: Origin) -> Step:
    top, shielded = origin.top, _shielded(origin)
    function, mentioned, pending = FunctionType(code, top.namespace), snippet.mentioned, top.pending
    is_outer = origin.only_local not in (None, name)

    def assign(scope: Scope, run: Run) -> object:
        try:
            if pending:
                settle_reachable(mentioned, scope, top)
            value = watch("python", place.frame, function, scope) if watchers else function(scope)
            nearest = scope.parent if is_outer else scope
            if shielded is None and run.context.row is None and nearest.rebind_if_plain(name, value):
                return ONWARD
            if (owner := accepting_owner(name, value, scope, run.context.row, shielded)) is not None:
                owner.rebind(name, value)
        except Exception as error:
            raise blame_with_advice(error, place, scope, run) from None
        return ONWARD

    return assign


def _in_scope(snippet: Snippet, place: Place, origin: Origin) -> Evaluate:
    code, top, shielded = _compiled(snippet, place), origin.top, _shielded(origin)

    def run_code(scope: Scope, run: Run) -> Any:
        try:
            before: dict[str, Any] = {"__builtins__": builtins, "__name__": top.namespace.get("__name__")}
            if snippet.sees_every_name:
                settle_all(top)
                before = {name: force(value) for name, value in scope.visible().items()} | before
            elif top.pending:
                settle_reachable(snippet.mentioned, scope, top)
            names = Globals(before)
            names.scope = scope
            if snippet.needs_real_globals:
                before |= _readable(snippet.mentioned, names)
                names |= before
            function = FunctionType(code, names)
            returned = watch("python", place.frame, function) if watchers else function()
            write_back(names, before, snippet, run.context.row, shielded)
        except Exception as error:
            raise blame_with_advice(error, place, scope, run) from None
        return returned

    return run_code


def _readable(mentioned: frozenset[str], names: Globals) -> dict[str, Any]:
    found = {}
    for name in mentioned:
        try:
            found[name] = names[name]
        except KeyError:
            continue
    return found


def _in_namespace(snippet: Snippet, place: Place, top: TopScope) -> Evaluate:
    function = FunctionType(_compiled(snippet, place), top.namespace)

    def run_code(scope: Scope, run: Run) -> Any:
        try:
            if snippet.sees_every_name:
                settle_all(top)
            elif top.pending:
                for name in snippet.mentioned & top.pending.keys():
                    top.settle(name)
                settle_reachable(snippet.mentioned, top, top)
            with checked_namespace(top, snippet):
                return watch("python", place.frame, function) if watchers else function()
        except Exception as error:
            raise blame_with_advice(error, place, scope, run) from None

    return run_code


def _compiled(snippet: Snippet, place: Place) -> CodeType:
    try:
        return snippet.with_globals()
    except SyntaxError as error:
        line, column = error.lineno or place.span.line, max((error.offset or 1) - 1, 0)
        hint = "The names of a fence are globals: a function inside it rebinds one with global."
        raise KediParseError(
            place.source, [Diagnostic(Span(line, column, line, column + 1), error.msg, hint)]
        ) from None
