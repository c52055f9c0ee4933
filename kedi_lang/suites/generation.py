"""Gives an `> auto:` procedure its body: from the cache, or from a model, once it has passed the model's own tests."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from kedi_lang.agents.state import UNSET, AgentState
from kedi_lang.model.errors import KediExecutionError, KediParseError
from kedi_lang.model.events import Report
from kedi_lang.model.source import Diagnostic, Source, Span
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.origin import Origin, Suite
from kedi_lang.runtime.procedure import Definition, Procedure
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scope import CallScope, Scope
from kedi_lang.runtime.statements.definitions import compile_definition
from kedi_lang.runtime.statements.suites import as_one_piece
from kedi_lang.runtime.types.checks import STR
from kedi_lang.suites import drafts, trials
from kedi_lang.suites.asking import ask, code_in
from kedi_lang.suites.cases import cases_of
from kedi_lang.suites.code_cache import CodeCache
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import parse_or_raise

T = TypeVar("T")

_log = logging.getLogger("kedi")
_STAMP = "# kedi:auto specification "
_TESTS_WANTED = "Write a few pytest-style test functions for it, with plain asserts, no fixtures and no pytest import."
_BODY_WANTED = "Write only the statements of the function's body, without the def line."


def generate_body(procedure: Mappable, specification: str, run: Run) -> None:
    assert isinstance(procedure, Procedure)
    origin, name, options = procedure.definition.origin, procedure.__name__, run.session.generation
    top, path = origin.top, origin.source.path if origin.source.name.endswith(".kedi") else None
    stamp = _STAMP + hashlib.sha256(f"{procedure.header}\n{specification}".encode()).hexdigest()[:12]
    cache = CodeCache(path) if path else None
    block = cache.block(name) if cache else top.generated.get(name)
    is_outdated = block is not None and _STAMP in block.text and stamp not in block.text
    if block is None or not options.uses_cache or (is_outdated and cache is None):
        try:
            block = Source(f"{stamp}\n{_Generator(procedure, specification, run).block()}", f"<generated {name}>")
        except _GaveUp as failure:
            if cache:
                cache.replace(name, None)
            hint = "Make the specification more exact, or use a larger model."
            raise KediExecutionError(
                f"no working code for {name} after {options.retries} stages: {failure}", hint=hint
            ) from None
        if cache:
            cache.replace(name, block.text if options.uses_cache else None)
        top.generated[name] = block
    elif is_outdated:
        _log.warning(
            "The code of %s in %s is older than its specification; --no-cache writes it again", name, block.name
        )
    if block is top.generated.get(name):
        run.cell.emit(
            Report(f"Generated code for {name}, which runs unsandboxed:", (), [(block.text.partition("\n")[2],)])
        )
    procedure.definition, suites = _compiled(block, procedure)
    top.suites += [] if top.is_interactive else suites


def _compiled(block: Source, procedure: Procedure) -> tuple[Definition, list[Suite]]:
    own = procedure.definition.origin
    own.top.sources.append(block)
    located = [
        (statement, replace(own, source=block, offset=offset))
        for offset, statement in parse_or_raise(block).statements()
    ]
    suites = [
        Suite(statement, origin, procedure.agent)
        for statement, origin in located
        if isinstance(statement, nodes.TestSuite)
    ]
    for statement, origin in located:
        if isinstance(statement, nodes.ProcedureDefinition) and statement.name.text == procedure.__name__:
            return compile_definition(replace(statement, doc=procedure.__doc__), origin), suites
    line = block.lines.index(next(filter(None, block.lines))) + 1
    raise KediParseError(
        block, [Diagnostic(Span(line, 0, line, 1), f"this block does not define {procedure.__name__}", "Delete it.")]
    )


class _GaveUp(Exception):
    pass


class _Generator:
    def __init__(self, procedure: Procedure, specification: str, run: Run) -> None:
        self._procedure, self._run, self._name = procedure, run, procedure.__name__
        self._origin: Origin = procedure.definition.origin
        self._briefing = drafts.briefing(procedure, specification, procedure.closure)
        self._fault = ""

    def block(self) -> str:
        """Stage k writes the tests anew, in case they were what was wrong, and has k tries at each step."""
        for stage in range(1, self._run.session.generation.retries + 1):
            cases = self._tries(stage, _TESTS_WANTED, lambda code: drafts.cases_from(code, self._name))
            if cases is not None and (block := self._body_for(cases, stage)) is not None:
                return block
        raise _GaveUp(self._fault)

    def _body_for(self, cases: dict[str, str], tries: int) -> str | None:
        wanted = "It must pass these tests:\n```python\n" + "\n".join(cases.values()) + f"\n```\n{_BODY_WANTED}"
        return self._tries(tries, wanted, lambda code: self._accepted(code, cases))

    def _tries(self, count: int, wanted: str, accept: Callable[[str], T]) -> T | None:
        place, model = self._origin.place(self._procedure.definition.node.span), self._run.session.generation.model
        for _ in range(count):
            feedback = f"An earlier attempt failed: {self._fault}\n\n" if self._fault else ""
            prompt = f"{self._briefing}{feedback}{wanted} Answer with one Python code block."
            code = code_in(ask(self._run, place, prompt, self._procedure.agent, AgentState(model=model or UNSET)))
            try:
                return accept(code)
            except (ValueError, SyntaxError, KediParseError) as error:
                self._fault = f"{str(error)[:2000]}\nIts code was:\n{code[:4000]}"
        return None

    def _accepted(self, code: str, cases: dict[str, str]) -> str:
        header = drafts.header_of(self._procedure.definition.node, self._origin)
        block = drafts.block_of(header, self._name, drafts.checked_body(code, self._name), cases)
        definition, (suite,) = _compiled(Source(block, f"<generated {self._name}>"), self._procedure)
        own, scope = self._procedure, CallScope(self._procedure.closure, None)
        scope[self._name] = Procedure(definition, scope, own.agent, own.checks, own.defaults, own.returns)
        if failure := trials.first_failure({case.label: _as_procedure(case, suite, scope) for case in cases_of(suite)}):
            raise ValueError(failure)
        return block


def _as_procedure(case: nodes.Case, suite: Suite, scope: Scope) -> Procedure:
    """A case in the one form that can travel to another process with all it reads."""
    node = nodes.ProcedureDefinition(
        case.span, nodes.Identifier(case.span, case.label), (), None, (as_one_piece(case),)
    )
    return Procedure(compile_definition(node, suite.origin), scope, suite.agent, {}, {}, STR)
