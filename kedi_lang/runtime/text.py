"""Compiles text: substitutions, calls, and the choice between a native value and its rendering."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from kedi_lang.model.errors import KediNameError, KediValueExecutionError, wrong_type
from kedi_lang.model.question import Hole
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.origin import Evaluate, Origin
from kedi_lang.runtime.python.execution import blame_with_advice, compile_expression
from kedi_lang.runtime.python.reach import settle_reachable
from kedi_lang.runtime.references import Mention, refuse_media
from kedi_lang.runtime.rendering import (
    FAR_PAST_THE_LIMIT,
    oversized,
    refuse_oversized,
    render,
    render_exactly,
    render_for_model,
)
from kedi_lang.runtime.scope import Scope, advice_on
from kedi_lang.runtime.types.checks import describe
from kedi_lang.runtime.types.names import TYPE_NAMES
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.model.media.references import Attacher
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.started_call import PromptPart

_Substitution = nodes.Read | nodes.Call | nodes.Inline
_Render = Callable[[Any], str]


def compile_text(text: nodes.Text, origin: Origin, kind: FrameKind | None = None) -> Evaluate:
    """Gives a `str`."""
    return _joined([_compile_piece(part, origin, kind, render_exactly) for part in text.parts])


def compile_shown_text(text: nodes.Text, origin: Origin) -> Evaluate:
    """For a reader, who gets a table's numbers as its library prints them."""
    return _joined([_compile_piece(part, origin, None, render) for part in text.parts])


def compile_optional_text(text: nodes.Text, origin: Origin) -> Evaluate:
    """Instructions for a model: a `str`, or `None` if the text is one bare expression with that value."""
    match text.parts:
        case [nodes.Inline(bracketed=False) as only]:
            native = _compile_native(only, origin, None)
            return lambda scope, run: None if (value := native(scope, run)) is None else _as_instructions(value)
        case _:
            parts = _within_limit([_compile_piece(part, origin, None, render_for_model) for part in text.parts])
            return lambda scope, run: "".join(parts(scope, run))


def _as_instructions(value: Any) -> str:
    text = render_for_model(value)
    refuse_media(value, None, in_prompt=True)
    return text


def compile_value(text: nodes.Text, origin: Origin, kind: FrameKind) -> Evaluate:
    """A right-hand side: native if it is one bare expression or one call."""
    match text.parts:
        case [nodes.Inline(bracketed=False) | nodes.Call() as only]:
            return _compile_native(only, origin, kind)
        case _:
            return compile_text(text, origin, kind)


def is_lone_call(value: nodes.Text | nodes.Python) -> bool:
    """Such a value is rendered after all where the receiving type is plain `str`."""
    return isinstance(value, nodes.Text) and len(value.parts) == 1 and isinstance(value.parts[0], nodes.Call)


def compile_prompt(text: nodes.Text, origin: Origin) -> Callable[[Scope, Run], list[PromptPart]]:
    """Like `compile_text`, but a capture stays a hole, and `<name>` does not wait for a pending one."""
    captured = {part.name.text for part in text.parts if isinstance(part, nodes.Capture)}
    pieces = [
        _compile_quotation(part, origin, is_own_capture=part.name.text in captured)
        if isinstance(part, nodes.Read)
        else _compile_piece(part, origin, FrameKind.TEMPLATE, render_for_model)
        for part in text.parts
    ]
    if not any(isinstance(part, nodes.Reference) for part in text.parts):
        return _within_limit(pieces)
    from kedi_lang.model.media.references import Attacher

    def evaluate(scope: Scope, run: Run) -> list[PromptPart]:
        attacher = Attacher(render_for_model)
        # Each is attached as it is reached, since a later call in the prompt may change the value.
        own = [
            partial(piece, attacher=attacher) if isinstance(part, nodes.Reference) else piece  # type: ignore[call-arg]
            for part, piece in zip(text.parts, pieces, strict=True)
        ]
        return _within_limit(own)(scope, run)

    return evaluate


def _compile_reference(reference: nodes.Reference, origin: Origin) -> Callable[..., Mention]:
    name, place = reference.value.name.text, origin.place(reference.span, FrameKind.TEMPLATE)
    native, is_call = _compile_native(reference.value, origin, FrameKind.TEMPLATE), type(reference.value) is nodes.Call

    def attach(scope: Scope, run: Run, attacher: Attacher) -> Mention:
        value = native(scope, run)
        try:
            if not is_call and callable(value):
                _refuse_builtin(name, scope)
                message = f"{name} is {describe(value)}, which cannot be attached"
                raise wrong_type(message, f"Call it: <<{name}(...)>>.")
            refuse_oversized(value)
            return Mention(
                attacher.mention(value, attacher.result_name(name) if is_call else name), attacher.attachments
            )
        except Exception as error:
            raise place.blame(error, run.depth) from None

    return attach


def _refuse_builtin(name: str, scope: Scope) -> None:
    """Nobody means to send a model "<built-in function input>"."""
    if name not in scope.visible():
        raise KediNameError(f"name {name!r} is not defined", hint=advice_on(name, scope), original=NameError(name))


def _joined(pieces: list[Evaluate]) -> Evaluate:
    if len(pieces) == 1:
        return pieces[0]
    return lambda scope, run: "".join([piece(scope, run) for piece in pieces])


def _within_limit(pieces: list[Evaluate]) -> Callable[[Scope, Run], list[Any]]:
    """Each piece may be small enough, and there may be hundreds."""

    def evaluate(scope: Scope, run: Run) -> list[Any]:
        parts, size = [], 0
        for piece in pieces:
            parts.append(part := piece(scope, run))
            if type(part) is str and (size := size + len(part)) > FAR_PAST_THE_LIMIT:
                raise oversized("the prompt", size)
        return parts

    return evaluate


def _compile_quotation(read: nodes.Read, origin: Origin, *, is_own_capture: bool) -> Evaluate:
    name, rendered = read.name.text, _compile_piece(read, origin, FrameKind.TEMPLATE, render_for_model)
    place = origin.place(read.span, FrameKind.TEMPLATE)

    def quote(scope: Scope, run: Run) -> Any:
        owner = scope.owner(name)
        if owner is None and is_own_capture and name not in scope.visible():
            message = f"{name} is captured by this same call, so its prompt cannot read it"
            hint = f"Start another >> block for the part that needs <{name}>."
            raise place.blame(KediNameError(message, hint=hint, original=NameError(message)), run.depth)
        if owner is not None and (capture := owner.awaited(name)) is not None:
            capture.is_quoted = True
            return capture
        return rendered(scope, run)

    return quote


def _compile_piece(part: nodes.TextPart, origin: Origin, kind: FrameKind | None, as_text: _Render) -> Evaluate:
    if isinstance(part, str | nodes.Capture):
        constant = part if isinstance(part, str) else Hole(part.name.text)
        return lambda scope, run: constant
    if isinstance(part, nodes.Reference):
        return _compile_reference(part, origin)
    native, place = _compile_native(part, origin, kind), origin.place(part.span, kind)
    is_row = isinstance(part, nodes.Inline) and part.whole_row
    name = part.name.text if isinstance(part, nodes.Read) else None
    is_builtin_name = name is not None and (name in TYPE_NAMES or name == "kedi" or hasattr(builtins, name))
    shows_labels = as_text is render and isinstance(part, nodes.Inline) and not part.bracketed

    def rendered(scope: Scope, run: Run) -> str:
        value = native(scope, run)
        if type(value) is str:
            return value
        try:
            if value is None and is_row:
                raise KediValueExecutionError(
                    "this line is a row of the prompt above it, and its value is None",
                    hint="To run it as a statement, put it in a fence of three backticks.",
                )
            if is_builtin_name:
                _refuse_builtin(str(name), scope)
            text = as_text(value)
            if not shows_labels:
                refuse_media(value, name, in_prompt=as_text is render_for_model)
            return text
        except Exception as error:
            raise place.blame(error, run.depth) from None

    return rendered


def _compile_native(part: _Substitution, origin: Origin, kind: FrameKind | None) -> Evaluate:
    if isinstance(part, nodes.Inline):
        return compile_expression(part.python, origin)
    if isinstance(part, nodes.Call):
        return _compile_call(part, origin, kind)
    name, place = part.name.text, origin.place(part.span, kind)

    def read(scope: Scope, run: Run) -> Any:
        try:
            return scope[name]
        except Exception as error:
            raise blame_with_advice(error, place, scope, run) from None

    return read


def _compile_call(call: nodes.Call, origin: Origin, kind: FrameKind | None) -> Evaluate:
    name, place, top = call.name.text, origin.place(call.span, kind), origin.top
    arguments = [_compile_argument(argument, origin, kind) for argument in call.arguments]
    mentioned = [node.name.text for node in nodes.walk(call) if isinstance(node, nodes.Read | nodes.Call)]

    def evaluate(scope: Scope, run: Run) -> Any:
        try:
            function = scope[name]
            if not callable(function):
                message = f"{name} is {describe(function)}, which cannot be called"
                raise wrong_type(message, f"Read it as <{name}>.")
            values = [argument(scope, run) for argument in arguments]
            if top.pending:
                settle_reachable(mentioned, scope, top)
            return function(*values)
        except Exception as error:
            raise blame_with_advice(error, place, scope, run) from None

    return evaluate


def _compile_argument(text: nodes.Text, origin: Origin, kind: FrameKind | None) -> Evaluate:
    match text.parts:
        case [nodes.Read() | nodes.Call() | nodes.Inline() as only]:
            return _compile_native(only, origin, kind)
        case _:
            return compile_text(text, origin, kind)
