"""Templates, raw invokes and claims."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from kedi_lang.model.question import CLAIM_FIELD, CallKind
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.call_sites import CallSite
from kedi_lang.runtime.origin import ONWARD, Evaluate, Origin, Step
from kedi_lang.runtime.scheduling import start_call
from kedi_lang.runtime.started_call import PendingCapture
from kedi_lang.runtime.text import compile_prompt
from kedi_lang.runtime.types.annotations import compile_annotation
from kedi_lang.runtime.types.checks import STR, TypeCheck
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.model.schema import OutputSchema
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope


class Captures:
    """The names and types that one statement asks a model for."""

    def __init__(self, declared: list[tuple[str, nodes.Annotation | None]], origin: Origin) -> None:
        self.names = [name for name, _ in declared]
        self._types = [annotation and compile_annotation(annotation, origin) for _, annotation in declared]
        self._latest: tuple[list[TypeCheck], OutputSchema] | None = None

    @classmethod
    def of(cls, text: nodes.Text, origin: Origin) -> Captures:
        return cls(
            [(part.name.text, part.annotation) for part in text.parts if isinstance(part, nodes.Capture)], origin
        )

    def checks(self, scope: Scope, run: Run) -> list[TypeCheck]:
        return [resolve(scope, run) if resolve else STR for resolve in self._types]

    def schema(self, checks: list[TypeCheck]) -> OutputSchema:
        known = self._latest
        if known is None or known[0] != checks:
            fields = {name: check.annotation for name, check in zip(self.names, checks, strict=True)}
            known = self._latest = checks, _schema_of(fields)
        return known[1]


def compile_template(statement: nodes.Template, origin: Origin) -> Step:
    return _compile_call(statement, Captures.of(statement.text, origin), origin)


def compile_optimized(statement: nodes.Optimize, origin: Origin) -> Step:
    template = statement.template
    return _compile_call(template, Captures.of(template.text, origin), origin, statement.name.text)


def compile_raw_invoke(statement: nodes.RawInvoke, origin: Origin) -> Step:
    return _compile_call(statement, Captures([(statement.name.text, statement.annotation)], origin), origin)


def compile_claim(claim: nodes.Text, origin: Origin) -> Evaluate:
    prompt, place = compile_prompt(claim, origin), origin.place(claim.span, FrameKind.TEMPLATE)
    substituted = _substituted(claim)

    def decide(scope: Scope, run: Run) -> Any:
        call = start_call(run, place, CallKind.CLAIM, prompt(scope, run), _claim_schema(), substituted)
        return call.wait().values[CLAIM_FIELD]

    return decide


def _compile_call(
    statement: nodes.Template | nodes.RawInvoke, captures: Captures, origin: Origin, span: str | None = None
) -> Step:
    prompt, place = compile_prompt(statement.text, origin), origin.place(statement.span, FrameKind.TEMPLATE)
    is_template, substituted = isinstance(statement, nodes.Template), _substituted(statement.text)
    site = CallSite(statement.text, origin)

    def call_model(scope: Scope, run: Run) -> object:
        checks = captures.checks(scope, run)
        if not checks or (not is_template and checks[0].annotation is str):
            kind, schema = CallKind.RAW, None
        else:
            kind, schema = CallKind.TEMPLATE if is_template else CallKind.QUESTION, captures.schema(checks)
        prefix = span and origin.top.prefixes.get(origin.procedure or "", {}).get(span)
        parts, values = prompt(scope, run), substituted
        if prefix:
            parts, values = [f"{prefix}\n\n", *parts], tuple(position + 1 for position in values)
        call = start_call(run, place, kind, parts, schema, values, site)
        if call.evidence is not None:
            checks = list(map(call.evidence.check_for, captures.names, checks))
        pending = [PendingCapture(call, name, check) for name, check in zip(captures.names, checks, strict=True)]
        for capture in pending:
            scope.expect(capture)
        if origin.is_top_level and run.leavings is not None and origin.top.is_interactive:
            run.leavings.calls.append((call, pending))
        if call.is_awaited:
            call.wait()
        return ONWARD

    return call_model


def _substituted(text: nodes.Text) -> tuple[int, ...]:
    return tuple(at for at, part in enumerate(text.parts) if isinstance(part, nodes.Read | nodes.Call | nodes.Inline))


def _schema_of(fields: dict[str, Any]) -> OutputSchema:
    # Imported here because it brings pydantic, which a cell without captures should not wait for.
    from kedi_lang.model.schema import OutputSchema

    return OutputSchema(fields)


@functools.cache
def _claim_schema() -> OutputSchema:
    return _schema_of({CLAIM_FIELD: bool})
