"""Runs as much of a file as its suites need: definitions and values, but no top-level model call."""

from __future__ import annotations

from kedi_lang.errors import KediNameError
from kedi_lang.runtime.compiler import compile_sequence, located_statements
from kedi_lang.runtime.free_names import names_bound_by, names_read_by
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.scope import TopScope
from kedi_lang.runtime.session import Session
from kedi_lang.syntax import nodes

_SKIPPED = (
    nodes.Template,
    nodes.RawInvoke,
    nodes.Task,
    nodes.Await,
    nodes.If,
    nodes.ConditionalLoop,
    nodes.BinderLoop,
    nodes.Show,
    nodes.Return,
)


def load_for_suites(program: nodes.Program, session: Session, run: Run) -> TopScope:
    top = session.new_module(program.source)
    session.check_names(program, top)
    missing: set[str] = set()
    with top.modules.running(program.source.path):
        for statement, origin in located_statements(program, top):
            missing -= top.namespace.keys()
            if isinstance(statement, _SKIPPED) or not missing.isdisjoint(names_read_by(statement, origin)):
                missing.update(names_bound_by(statement))
                continue
            try:
                compile_sequence([(statement, origin)])(top, run)
            except KediNameError as error:
                # It read a missing name through a procedure.
                if getattr(error.original, "name", None) not in missing:
                    raise
                missing.update(names_bound_by(statement))
    return top
