"""`> task` and `> await`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kedi_lang.errors import KediExecutionError
from kedi_lang.runtime.origin import Origin, Step
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope


def compile_delegation(statement: nodes.Statement, origin: Origin) -> Step:
    def refuse(scope: Scope, run: Run) -> object:
        raise KediExecutionError("this statement is not supported", hint="Remove it.")

    return refuse
