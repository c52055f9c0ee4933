"""The one runtime behind every door. Front ends differ only in where source comes from and where events go."""

from __future__ import annotations

import builtins
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from kedi_lang.agents.selection import environment_backend, settle
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState, Profile
from kedi_lang.analysis.profiles import profile_faults
from kedi_lang.analysis.slips import slips
from kedi_lang.analysis.type_names import defined_types, unbindable_types
from kedi_lang.analysis.unquoted import unquoted
from kedi_lang.model.errors import KediNameError, KediParseError
from kedi_lang.model.events import Caution
from kedi_lang.model.hooks import Hook, in_force
from kedi_lang.model.source import Diagnostic, Source
from kedi_lang.model.trace import FrameKind
from kedi_lang.model.watching import watched
from kedi_lang.runtime.arguments import ProgramArguments
from kedi_lang.runtime.cell import Observer
from kedi_lang.runtime.compiler import compile_fragment, compile_program
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.modules import Importer, read_exports
from kedi_lang.runtime.origin import ONWARD, Module, Services, Step
from kedi_lang.runtime.outcome import Captured, Outcome
from kedi_lang.runtime.prefixes import read_prefixes
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.run import Leavings, Run
from kedi_lang.runtime.scope import NOTHING
from kedi_lang.runtime.session_state import SessionState
from kedi_lang.runtime.types.annotations import unknown_type
from kedi_lang.runtime.types.names import TYPE_NAMES, is_type
from kedi_lang.syntax import nodes
from kedi_lang.syntax.interactive import as_fragment
from kedi_lang.syntax.parser import Mode, parse_or_raise

_log = logging.getLogger("kedi")
_NO_CONFIGURATION = Configuration()
_MODULE_NAMES = frozenset({"args", "kedi", "__file__", *TYPE_NAMES, *vars(builtins)})


class Session(SessionState):
    def __init__(
        self,
        services: Services,
        *,
        namespace: dict[str, Any] | None = None,
        directory: Path | None = None,
        configuration: Callable[[], Configuration] = lambda: _NO_CONFIGURATION,
        new_observer: Callable[[], Observer] = Observer,
        arguments: ProgramArguments | None = None,
    ) -> None:
        """`namespace` is the top level of the fragments, and `directory` where their imports start; without one, that
        is the working directory of the moment. `new_observer` watches work that is part of no entered `Cell`.
        """
        super().__init__(directory, configuration, new_observer)
        self.services, self.arguments = services, arguments or ProgramArguments()
        self.top = Module(self, services, {} if namespace is None else namespace, is_interactive=True)
        self.before_fragment: Callable[[nodes.Program], None] = lambda program: None
        """Is told of each fragment that is about to run."""
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.top.importer = Importer(self.new_module, self.prepare)
        self._cautions: set[str] = set()
        self.fragments: list[nodes.Program] = []
        """Every fragment that started to run, oldest first."""

    @watched("program", lambda self, source, **_: source)
    def execute(self, source: Source, *, overrides: AgentState = NO_DIRECTIVES) -> Outcome:
        """Run one cell or fragment at the session's top level. `overrides` outrank the directives of all it calls."""
        program = parse_or_raise(as_fragment(source), mode=Mode.FRAGMENT)
        self.before_fragment(program)
        doubts = self.check_names(program, self.top)
        body = compile_fragment(program, self.top)
        self.fragments.append(program)
        before = self.agent
        run = Run.within_current(self)
        run.context = run.context.called(self.agent, overrides, lends=False)
        run.leavings = left = Leavings()
        run.count_afresh()
        with _explained_by(doubts):
            result = self.run_top_level(body, self.top, run)
        if left.suite_failure is not None:
            raise left.suite_failure
        if self.agent.hooks != before.hooks:
            self._caution_of_other_hooks()
        captures = {
            capture.name: Captured(capture.name, repr(capture.check), capture.value())
            for _, pending in left.calls
            for capture in pending
        }
        return Outcome(
            has_result=result is not ONWARD,
            result=None if result is ONWARD else result,
            captures=tuple(captures.values()),
            replies=tuple(call.answer.text for call, pending in left.calls if not pending),
            outdated=self._outdated_procedures(before),
        )

    @watched("program", lambda self, program, *_, **__: program.source)
    def run_program(self, program: nodes.Program, top: Module | None = None, run: Run | None = None) -> Outcome:
        """Run a whole file in a top level of its own: `top`, or a new one."""
        top = self.new_module(program.source) if top is None else top
        doubts, body = self.check_names(program, top), compile_program(program, top)
        if run is None:
            run = Run.within_current(self)
            run.start_afresh()
        with top.importer.running(program.source.path), _explained_by(doubts):
            result = self.run_top_level(body, top, run)
        read_exports(program, top)
        return Outcome(has_result=False) if result is ONWARD else Outcome(True, result)

    def run_top_level(self, body: Step, top: Module, run: Run) -> Any:
        # Bad settings in the environment are reported at once, not at the first model call.
        self.configuration().scheduling()
        environment_backend()
        try:
            return run.perform(body, top, run)
        finally:
            top.bind_arrived()

    def prepare(self, program: nodes.Program, top: Module, depth: int = 0) -> Step:
        """Make the checks that need no running, and compile."""
        self.check_names(program, top, depth)
        return compile_program(program, top)

    def check_names(
        self, program: nodes.Program, top: Module, depth: int = 0, also_known: Collection[str] = ()
    ) -> list[Diagnostic]:
        """Gives the lines that it has cautioned against."""
        provided = {*self.configuration().provided, *also_known}

        def is_known(name: str) -> bool:
            return name in top.namespace or name in provided or name in TYPE_NAMES or hasattr(builtins, name)

        if faults := profile_faults(program, is_known):
            raise KediParseError(program.source, faults)
        for name, span in unbindable_types(program, self.directory_of(program.source), is_known):
            known = [known for known, value in top.visible().items() if is_type(value)] + defined_types(program)
            raise Place(program.source, span, FrameKind.TYPE_EXPRESSION, None).blame(unknown_type(name, known), depth)
        found = unquoted(program, lambda name: name in top.namespace or name in provided)
        if top is self.top and (refusals := [one.refusal for one in found if one.refusal]):
            raise KediParseError(program.source, refusals)
        doubts = [one.slip for one in found]
        self._warn_of(slips(program), program.source, partial(_log.warning, "%s"))
        # nbval compares what is logged, so a warning that saved notebooks lack must be a caution.
        self._warn_of(doubts, program.source, self._caution)
        return doubts

    def _caution(self, text: str) -> None:
        run = Run.within_current(self)
        run.perform(lambda: run.cell.emit(Caution(text)))

    def _warn_of(self, found: list[Diagnostic], source: Source, warn: Callable[[str], None]) -> None:
        """A file is compiled anew for each call of a bound function, and is warned of once."""
        for slip in found:
            # A cell's number would differ in the next run, and fail nbval.
            where = "Line" if source.is_cell else f"{source.name}, line"
            text = f"{where} {slip.span.line}: {slip.message}. {slip.hint}"
            if text not in self._cautions:
                warn(text)
            if source.path is not None:
                self._cautions.add(text)

    def new_module(self, source: Source, given: Mapping[str, Any] = NOTHING) -> Module:
        """`given` are the host's values. Imported modules get those that hide no name of theirs."""
        namespace: dict[str, Any] = {"args": self.arguments}
        if source.path is not None:
            namespace["__file__"] = str(source.path)
        top = Module(self, self.services, namespace, is_interactive=False)
        namespace.update(given)
        top.importer = Importer(lambda imported: self.new_module(imported, _unclaimed(given)), self.prepare)
        if source.path is not None and source.path.suffix != ".py":
            top.prefixes = read_prefixes(source.path)
            if os.environ.get("KEDI_DEBUG_OPTIMIZED") == "1":
                print(f"Prefixes for {source.name}: {top.prefixes}", file=sys.stderr)
        return top

    def reset(self) -> None:
        """Forget Kedi's definitions, directives and history. Values stay, as plain Python variables."""
        for name, binding in self.top.declared().items():
            if is_definition(binding.value):
                del self.top.namespace[name]
        self.top.bindings, self.top.suites, self.top.prefixes, self.top.generated = {}, [], {}, {}
        self.forget_directives()
        self._start_afresh()

    def _outdated_procedures(self, before: AgentState) -> tuple[str, ...]:
        now = self.agent
        if (before.model, before.instructions) == (now.model, now.instructions):
            return ()
        has_default = bool(settle(self.configuration().agent, NO_DIRECTIVES).model)

        def is_outdated(kept: AgentState) -> bool:
            keeps_model = kept.model != now.model and (bool(kept.model) or has_default)
            return keeps_model or kept.instructions != now.instructions

        return tuple(name for name, procedure in self._own_procedures().items() if is_outdated(procedure.agent))

    def _caution_of_other_hooks(self) -> None:
        """A user would take a new guard to hold for the procedures that are there already."""
        now = [hook for hook in in_force(self.agent.hooks) if isinstance(hook, Hook)]
        if lacking := [
            name
            for name, procedure in self._own_procedures().items()
            if procedure.definition.flow.asks_a_model
            and not any(hook.handler is procedure for hook in now)
            and not set(now) <= set(in_force(procedure.agent.hooks))
        ]:
            self._caution(
                f"These hooks do not apply to procedures that were defined before them: {', '.join(lacking)}. "
                "Define those again below the hooks, or register the hooks with kedi.on."
            )

    def _own_procedures(self) -> dict[str, Procedure]:
        values = {name: binding.value for name, binding in self.top.declared().items()}
        return {
            name: value
            for name, value in values.items()
            if isinstance(value, Procedure) and value.definition.origin.top is self.top
        }


def _unclaimed(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in _MODULE_NAMES}


@contextmanager
def _explained_by(doubts: list[Diagnostic]) -> Iterator[None]:
    """An unknown name on a line that was cautioned against comes of that slip."""
    try:
        yield
    except KediNameError as error:
        if len(error.frames) == 1:
            error.hint = next((one.hint for one in doubts if one.span.line == error.frames[0].span.line), error.hint)
        raise


def is_definition(value: object) -> bool:
    """Whether `value` is a procedure, a `~Type` or a profile."""
    return isinstance(value, Procedure | Profile) or (isinstance(value, type) and hasattr(value, "__kedi_fields__"))
