"""One thread of Kedi code: the context in force, how deep it is, and the tasks that it has started."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from threading import get_ident
from typing import TYPE_CHECKING, Any, TypeVar

from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.calls.samples import Samples
from kedi_lang.calls.throttle import Throttle
from kedi_lang.runtime.cell import Cell, Observer, entered_cell
from kedi_lang.runtime.children import Team
from kedi_lang.runtime.tasks import StartedWork
from kedi_lang.store.passes import Passes

if TYPE_CHECKING:
    from kedi_lang.calls.mailbox import Attempt
    from kedi_lang.model.question import Risk
    from kedi_lang.runtime.configuration import Configuration
    from kedi_lang.runtime.session_state import SessionState
    from kedi_lang.runtime.started_call import PendingCapture, StartedCall

T = TypeVar("T")

CURRENT: ContextVar[Run | None] = ContextVar("kedi_run", default=None)


@dataclass(slots=True)
class Leavings:
    """What the top level of a fragment leaves for its end."""

    calls: list[tuple[StartedCall, list[PendingCapture]]] = field(default_factory=list)
    """Those that a notebook shows under the cell."""
    suite_failure: Exception | None = None


class Run:
    """Each call of a procedure from Python makes one, so only what that reads is set in `__init__`."""

    leavings: Leavings | None = None
    attempt: Attempt | None = None
    """Set in the run that makes a subagent's call."""
    _cell: Cell | None = None
    _owns_cell = False
    _carried: Budget | None = None
    _throttle: Throttle | None = None

    def __init__(self, session: SessionState, parent: Run | None = None) -> None:
        """With `parent`, a run nested in another: a row, a tool body, or code of another session."""
        self.session, self._parent = session, parent
        self.thread: int | None = get_ident()
        if parent is None:
            self.context, self.tasks, self.depth = session.context, StartedWork(), 0
        else:
            context = parent.context if parent.context.cell else parent.context._replace(cell=parent.cell)
            if parent.session is not session and context.row is None:
                context = context.called(session.agent)._replace(conversation=None)
            if context.lender is not context.agent:
                context = context.called(context.agent)
            self.context, self.tasks, self.depth = context, parent.tasks.child(), parent.depth
        if session.carried_budget and (parent is None or parent.session is not session):
            self.limit_by(session.carried_budget)

    @classmethod
    def within_current(cls, session: SessionState) -> Run:
        """A new run, nested in the one that is going on in this context, if any."""
        outer = CURRENT.get()
        return cls(session, outer if outer is not None and outer.thread is not None else None)

    @property
    def cell(self) -> Cell:
        return self.context.cell or self._cell or self._enter(self.session.samples, self.session.passes)

    @property
    def samples(self) -> Samples:
        return self.context.samples or self.cell.samples

    @cached_property
    def team(self) -> Team:
        return Team()

    @property
    def granted(self) -> set[tuple[str, Risk]]:
        """The tools that the user has allowed for the whole run, rows and tool bodies included."""
        allowed: set[tuple[str, Risk]] = vars(self._root()).setdefault("_granted", set())
        return allowed

    def converse(self, dialogue: Callable[[Callable[[str], str | None]], T]) -> T | None:
        """From a worker thread. A run on a thread of the user's asks nobody: the cell may be waiting for it."""
        if self._root().thread != self.cell.thread:
            return None
        return self.cell.converse(lambda ask: None if self.tasks.stopped else dialogue(ask)).result()

    def row_positions(self) -> tuple[int, ...]:
        """Of the row that this run works on, after those of the rows whose `.map` it is inside."""
        outer = self._parent
        above = () if outer is None else outer.row_positions()
        row = self.context.row
        is_own = row is not None and (outer is None or outer.context.row is not row)
        return (*above, row.position) if is_own and row is not None and row.position is not None else above

    def configured(self) -> Configuration:
        return self.context.configuration or self.session.configuration()

    def settled_agent(self) -> AgentState:
        """What a call gets here."""
        context = self.context
        return settle(self.configured().agent, context.agent.overlaid(context.overrides), context.lender)

    def throttle_for(self, workers: int) -> Throttle:
        if self.context.throttle is None and (self._throttle is None or self._throttle.concurrency != workers):
            self._throttle = Throttle(workers)
        return self.context.throttle or self._throttle  # type: ignore[return-value]

    def work_unwatched(self) -> None:
        """Report to nobody, even while a cell is being run."""
        self._cell, self._owns_cell = Cell(Observer()), True

    def start_afresh(self) -> None:
        """For a whole program, which has no directives and no history but its own."""
        conversation = self.configured().conversation or ConversationState()
        self.context = self.context._replace(agent=NO_DIRECTIVES, conversation=conversation)
        self.count_afresh(self.session.passes)

    def count_afresh(self, passes: Passes | None = None) -> None:
        """Number samples and passes as a cell does, unless this run is part of a cell or another run."""
        if self.context.cell is None and self._cell is None:
            self._enter(Samples(), passes or Passes())

    def limit_by(self, limits: RunBudget) -> None:
        """Meter the run by the session's top-level limits, in place of those it had before."""
        others = tuple(budget for budget in self.context.budgets if budget is not self._carried)
        self._carried = Budget(limits)
        self.context = self.context._replace(budgets=(*others, self._carried))

    def perform(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do `work` as this run, on this thread, wait for the calls that it starts, and end the run."""
        self.thread = get_ident()
        token = CURRENT.set(self)
        try:
            result = work(*arguments)
        except BaseException as error:
            raise self.tasks.unwind(0, error) from None
        else:
            if self.tasks.started:
                self.tasks.join(0)
            return result
        finally:
            CURRENT.reset(token)
            self.end()

    def end(self) -> None:
        self.thread = None
        if self._parent is not None:
            self.tasks.detach()
        if self._owns_cell:
            self.cell.close()

    def _enter(self, samples: Samples, passes: Passes) -> Cell:
        entered = entered_cell()
        self._cell, self._owns_cell = entered or Cell(self.session.new_observer(), samples, passes), entered is None
        return self._cell

    def _root(self) -> Run:
        return self if self._parent is None else self._parent._root()
