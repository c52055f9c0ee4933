"""The state of one thread of Kedi code: what is in force, how deep it is and which calls it has started."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from threading import get_ident
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.agents.subagents import Ancestry, Quota
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.calls.cassette import Cassette, Samples
from kedi_lang.runtime.cell import Cell, Observer

if TYPE_CHECKING:
    from kedi_lang.calls.events import CallRecord
    from kedi_lang.calls.request import Risk
    from kedi_lang.calls.throttle import Throttle
    from kedi_lang.runtime.children import ChildRun
    from kedi_lang.runtime.configuration import Configuration
    from kedi_lang.runtime.promise import PendingCapture
    from kedi_lang.runtime.scheduling import StartedCall
    from kedi_lang.runtime.session import Session

T = TypeVar("T")

CURRENT: ContextVar[Run | None] = ContextVar("kedi_run", default=None)

_log = logging.getLogger("kedi")
_FAILURES_LOGGED = 5


class RunCancelled(BaseException):
    """Ends the calls, rows and tool bodies of an interrupted run. Not an `Exception`, so user code lets it by."""


class Started(Protocol):
    """A call or task that its owner must join."""

    def failure(self) -> BaseException | None: ...

    def cancel(self, reason: BaseException) -> None: ...


class Run:
    """A procedure called from Python makes a run of its own, so only what every call reads is set in `__init__`."""

    calls_reached = 0
    conversation: ConversationState | None = None
    """In place of the configured one or the session's."""
    throttle: Throttle | None = None
    """In place of the one that the configuration asks for."""
    own_throttle: tuple[int, Throttle] | None = None
    """The one that the configuration asks for, after its number of workers."""
    samples: Samples | None = None
    """In place of the cell's."""
    journal: Cassette | None = None
    """Records the calls when there is no cassette, and lends a cassette the answers that it holds."""
    tallies: tuple[Callable[[CallRecord], None], ...] = ()
    """Each is told of every call that ends, on whatever thread that happens."""
    configuration: Configuration | None = None
    """In place of the session's: that of the notebook which sent this work to a Dask worker."""
    top_level_calls: list[tuple[StartedCall, list[PendingCapture]]] | None = None
    """Collects what a notebook shows under a cell."""
    horizons: tuple[tuple[Run, int], ...] = ()
    """For a tool body: each calling run and the number of the call. Captures from that one on are not bound yet."""
    suite_failure: Exception | None = None
    """Raised when the fragment has run to its end."""
    ancestry = Ancestry()
    task_quota: Quota | None = None
    _carried: Budget | None = None
    _cell: Cell | None = None
    _children: set[Run] | None = None

    def __init__(self, session: Session, parent: Run | None = None) -> None:
        """With `parent`, a run nested in another: a row, a tool body, or code of another session."""
        self.session = session
        self.thread: int | None = get_ident()
        self.agent = session.agent
        self.started: list[Started | Exception] = []
        """Calls not yet joined, in source order, among the failures that a map stage has put off."""
        self.depth = 0
        """Active procedure calls and imports."""
        self.lender: AgentState | None = None
        """The nearest caller that named a model."""
        self.overrides = NO_DIRECTIVES
        """What outranks every directive: `%%kedi --model` and `procedure.using()`."""
        self.budgets: tuple[Budget, ...] = ()
        """The meters of the active `> budget:` directives, outermost first."""
        self.row: object = None
        """Marks the scopes of the `.map` row that this run works on."""
        self.stopped: BaseException | None = None
        """Why no further call may start: an interrupt, or a failure that every call would share."""
        self._parent, self._owns_cell = parent, False
        if parent is not None:
            self._inherit(parent)
        if session.carried_budget and (parent is None or parent.session is not session):
            self.limit_by(session.carried_budget)

    def _inherit(self, parent: Run) -> None:
        self.depth, self.overrides, self.budgets = parent.depth, parent.overrides, parent.budgets
        self.lender = parent.agent if parent.agent.model else parent.lender
        self.throttle, self.samples, self.journal = parent.throttle, parent.samples, parent.journal
        self.tallies, self.configuration, self.ancestry = parent.tallies, parent.configuration, parent.ancestry
        self.horizons = parent.horizons
        self.row, self._cell = parent.row, parent.cell
        if parent.session is self.session or parent.row is not None:
            self.agent, self.conversation = parent.agent, parent.conversation
        vars(parent).setdefault("_children", set()).add(self)
        if isinstance(parent.stopped, RunCancelled):
            self.stopped = parent.stopped

    @classmethod
    def within_current(cls, session: Session) -> Run:
        """A new run, nested in the one that is going on in this context, if any."""
        outer = CURRENT.get()
        return cls(session, outer if outer is not None and outer.thread is not None else None)

    @property
    def cell(self) -> Cell:
        if self._cell is None:
            self._owns_cell = Cell.active is None
            self._cell = Cell.active or Cell(self.session.new_observer(), self.samples or self.session.samples)
        return self._cell

    @cached_property
    def team(self) -> dict[str, ChildRun]:
        """The subagent runs that this run has started, by id."""
        return {}

    @property
    def granted(self) -> set[tuple[str, Risk]]:
        """The tools that the user has allowed for the whole run, rows and tool bodies included."""
        allowed: set[tuple[str, Risk]] = vars(self._root()).setdefault("_granted", set())
        return allowed

    def ask(self, question: str) -> str | None:
        """From a worker thread. A run on a thread of the user's asks nobody: the cell may be waiting for it."""
        return self.cell.ask(question).result() if self._root().thread == self.cell.thread else None

    def _root(self) -> Run:
        return self if self._parent is None else self._parent._root()

    def configured(self) -> Configuration:
        return self.configuration or self.session.configuration()

    def work_unwatched(self) -> None:
        """Report to nobody, even while a cell is being run."""
        self._cell, self._owns_cell = Cell(Observer()), True

    def start_afresh(self) -> None:
        """For a whole program, which has no directives and no history but its own."""
        self.agent, self.conversation = NO_DIRECTIVES, self.configured().conversation or ConversationState()
        self.number_calls_afresh()

    def number_calls_afresh(self) -> None:
        """Make this run a unit of its own for a cassette, unless it is part of a cell or another run."""
        if self._cell is None and Cell.active is None:
            self.samples = Samples()

    def limit_by(self, limits: RunBudget) -> None:
        """Meter the run by the session's top-level limits, in place of those it had before."""
        others = tuple(budget for budget in self.budgets if budget is not self._carried)
        self._carried = Budget(limits)
        self.budgets = (*others, self._carried)

    def perform(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do `work` as this run, on this thread, wait for the calls that it starts, and end the run."""
        self.thread = get_ident()
        token = CURRENT.set(self)
        try:
            result = work(*arguments)
        except BaseException as error:
            raise self.unwind(0, error) from None
        else:
            if self.started:
                self.join(0)
            return result
        finally:
            CURRENT.reset(token)
            self.end()

    def end(self) -> None:
        self.thread = None
        if self._parent is not None:
            self.detach()
        if self._owns_cell:
            self.cell.close()

    def detach(self) -> None:
        if self._parent is not None and self._parent._children is not None:
            self._parent._children.discard(self)

    def join(self, mark: int) -> None:
        """Wait for everything started since `mark`. Raise the failure that stands first, and log the others."""
        entries = self.started[mark:]
        try:
            found = [entry if isinstance(entry, Exception) else entry.failure() for entry in entries]
        except BaseException:
            self._abandon(mark)
            raise
        del self.started[mark:]
        if found.count(None) == len(found):
            return
        failures = list({id(failure): failure for failure in found if failure is not None}.values())
        if isinstance(self.stopped, Exception) and any(failure is self.stopped for failure in failures):
            # It is being reported now; code that catches it may go on with another model.
            self.stopped = None
        _log_others(failures[1:])
        raise failures[0]

    def unwind(self, mark: int, error: BaseException) -> BaseException:
        """The error to raise once the calls started since `mark` are over; one of them may have failed earlier."""
        if not isinstance(error, Exception | SystemExit):
            self._abandon(mark)
            return error
        if isinstance(error, Exception):
            self.started.append(error)
        try:
            self.join(mark)
        except Exception as first:
            return first
        return error

    def cancel(self) -> None:
        """From any thread: end this run and those nested in it at their next call, wait or loop iteration."""
        self.stopped = reason = RunCancelled()
        for child in list(self._children or ()):
            child.cancel()
        for call in self.calls():
            call.cancel(reason)

    def calls(self, mark: int = 0) -> list[Started]:
        return [entry for entry in self.started[mark:] if not isinstance(entry, Exception)]

    def _abandon(self, mark: int) -> None:
        # Latest first, so that a slot freed by a running call is not taken by a queued one.
        for call in reversed(self.calls(mark)):
            call.cancel(RunCancelled())
        del self.started[mark:]


def _log_others(failures: list[BaseException]) -> None:
    others = [failure for failure in failures if isinstance(failure, Exception)]
    for failure in others[:_FAILURES_LOGGED]:
        _log.warning("Also failed:\n%s", failure)
    if len(others) > _FAILURES_LOGGED:
        _log.warning("...and %d more failures", len(others) - _FAILURES_LOGGED)
