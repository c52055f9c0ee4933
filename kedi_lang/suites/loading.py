"""Runs as much of a file as its suites need: definitions and values, but no top-level model call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kedi_lang.analysis.dataflow import flow_of, reads_at_once
from kedi_lang.model.errors import KediNameError
from kedi_lang.runtime.compiler import compile_sequence, located_statements
from kedi_lang.runtime.origin import Module
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.session import Session
from kedi_lang.syntax import nodes

_SKIPPED = (
    nodes.Template,
    nodes.RawInvoke,
    nodes.Task,
    nodes.Await,
    nodes.Send,
    nodes.TaskGroup,
    nodes.If,
    nodes.ConditionalLoop,
    nodes.BinderLoop,
    nodes.Show,
    nodes.Return,
)


def load_for_suites(
    program: nodes.Program, session: Session, run: Run, given: Mapping[str, Any] | None = None
) -> Module:
    top = session.new_module(program.source, given or {})
    session.check_names(program, top)
    missing: set[str] = set()
    with top.importer.running(program.source.path):
        for statement, origin in located_statements(program, top):
            missing -= top.namespace.keys()
            if isinstance(statement, _SKIPPED) or not missing.isdisjoint(reads_at_once(statement)):
                missing.update(flow_of([statement]).writes)
                continue
            try:
                compile_sequence([(statement, origin)])(top, run)
            except KediNameError as error:
                # It read a missing name through a procedure.
                if getattr(error.original, "name", None) not in missing:
                    raise
                missing.update(flow_of([statement]).writes)
    return top
