"""Initialization, assignment, return and `> show:`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from kedi_lang.model.errors import KediExecutionError, KediNameError
from kedi_lang.model.secrets import redact
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.origin import ONWARD, Evaluate, Origin, Step
from kedi_lang.runtime.python.execution import compile_value_fence
from kedi_lang.runtime.references import refuse_media
from kedi_lang.runtime.rendering import render_exactly
from kedi_lang.runtime.scope import PARAMETER, CallScope, Scope, guard_rebinding
from kedi_lang.runtime.text import compile_shown_text, compile_value, is_lone_call
from kedi_lang.runtime.types.annotations import compile_annotation
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run

_Binding = nodes.Initialization | nodes.Assignment | nodes.Return
_KINDS = {
    nodes.Initialization: (FrameKind.INITIALIZATION, FrameKind.FENCED_INITIALIZATION),
    nodes.Assignment: (FrameKind.ASSIGNMENT, FrameKind.FENCED_ASSIGNMENT),
    nodes.Return: (FrameKind.RETURN, FrameKind.FENCED_RETURN),
}


def frame_kind(statement: _Binding) -> FrameKind:
    return _KINDS[type(statement)][isinstance(statement.value, nodes.Python)]


def compile_initialization(statement: nodes.Initialization, origin: Origin) -> Step:
    name, evaluate, is_call = statement.name.text, _right_side(statement, origin), is_lone_call(statement.value)
    resolve_type = statement.annotation and compile_annotation(statement.annotation, origin)

    def initialize(scope: Scope, run: Run) -> object:
        # The type comes first: a misspelled one must not cost the calls on the right.
        check = resolve_type(scope, run) if resolve_type else None
        scope.declare(name, _received(evaluate(scope, run), check, name, is_call), check)
        return ONWARD

    return initialize


def compile_assignment(statement: nodes.Assignment, origin: Origin) -> Step:
    name, evaluate, is_call = statement.name.text, _right_side(statement, origin), is_lone_call(statement.value)

    def assign(scope: Scope, run: Run) -> object:
        owner = scope.owner(name)
        if owner is None:
            message = f"there is no {name} to assign to"
            # A name from `env=` is visible, but is not the program's to change.
            hint = did_you_mean(name, scope.visible().keys() - {name}) or f"Declare it first with [{name}] = ..."
            raise KediNameError(message, hint=hint, original=NameError(message))
        if owner.check_of(name) is PARAMETER:
            hint = f"Declare a local of the same name with [{name}] = ..."
            raise KediExecutionError(f"{name} is a parameter and cannot be assigned", hint=hint)
        guard_rebinding(name, owner, run.context.row)
        owner.rebind(name, _received(evaluate(scope, run), owner.check_of(name), name, is_call))
        return ONWARD

    return assign


def compile_return(statement: nodes.Return, origin: Origin) -> Step:
    evaluate, is_call = _right_side(statement, origin), is_lone_call(statement.value)
    if origin.procedure is None:
        return evaluate
    subject, place = f"the result of {origin.procedure}", origin.place(statement.span, frame_kind(statement))

    def give_result(scope: Scope, run: Run) -> Any:
        value = evaluate(scope, run)
        check = scope.returns if type(scope) is CallScope else getattr(scope.home(), "returns", None)
        if check is None or type(value) is check.exact:
            return value
        try:
            return _received(value, check, subject, is_call)
        except Exception as error:
            raise place.blame(error, run.depth) from None

    return give_result


def compile_show(statement: nodes.Show, origin: Origin) -> Step:
    evaluate = compile_shown_text(statement.text, origin)

    def show(scope: Scope, run: Run) -> object:
        # Half an emoji fits no encoding, and a kernel drops all that was printed together with one.
        text, encoding = redact(evaluate(scope, run)), getattr(sys.stdout, "encoding", None) or "utf-8"
        # In one write, since the bodies of a task group show their lines at the same time.
        print(f"{text}\n".encode(encoding, "backslashreplace").decode(encoding), end="")
        return ONWARD

    return show


def _right_side(statement: _Binding, origin: Origin) -> Evaluate:
    if isinstance(statement.value, nodes.Python):
        return compile_value_fence(statement.value, origin, frame_kind(statement))
    return compile_value(statement.value, origin, frame_kind(statement))


def _received(value: Any, check: TypeCheck | None, subject: str, is_call: bool) -> Any:
    if check is None or type(value) is check.exact:
        return value
    if is_call and check.exact is str:
        refuse_media(value, None, in_prompt=False)
        return render_exactly(value)
    check.require(value, subject)
    return value
