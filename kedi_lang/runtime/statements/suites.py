"""`@test:`, `@eval:`, `> optimize:` and `> auto:`."""

from __future__ import annotations

from kedi_lang.runtime.origin import Origin, Step
from kedi_lang.runtime.statements.delegation import compile_await as compile_delegation
from kedi_lang.syntax import nodes


def compile_suite(statement: nodes.TestSuite | nodes.EvalSuite | nodes.Optimize | nodes.Auto, origin: Origin) -> Step:
    return compile_delegation(statement, origin)
