"""All that is in force at one point of a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.agents.subagents import Ancestry

if TYPE_CHECKING:
    from kedi_lang.agents.history import ConversationState
    from kedi_lang.calls.budget import Budget
    from kedi_lang.calls.context import RowInBatches
    from kedi_lang.calls.samples import Samples
    from kedi_lang.calls.throttle import Throttle
    from kedi_lang.model.call_hooks import CallHooks
    from kedi_lang.model.events import CallRecord
    from kedi_lang.runtime.cell import Cell
    from kedi_lang.runtime.configuration import Configuration
    from kedi_lang.runtime.tasks import StartedWork
    from kedi_lang.runtime.wishes import Wishes
    from kedi_lang.store.job_answers import JobAnswers


class Context(NamedTuple):
    """Passed down and replaced, never changed. A scope that ends puts back the one that it began with."""

    agent: AgentState = NO_DIRECTIVES
    """What the directives so far have built."""
    lender: AgentState | None = None
    """The nearest caller that named a model."""
    overrides: AgentState = NO_DIRECTIVES
    """What outranks every directive: `%%kedi --model` and `procedure.using()`."""
    budgets: tuple[Budget, ...] = ()
    """The meters of the active `> budget:` directives, outermost first."""
    cell: Cell | None = None
    """Unset in the outermost run, which finds or makes its cell when it first needs one."""
    row: Samples | None = None
    """Marks the scopes of the job's row that is being worked on."""
    samples: Samples | None = None
    """In place of the cell's."""
    conversation: ConversationState | None = None
    """In place of the configured one or the session's."""
    store: JobAnswers | None = None
    """Set within a job."""
    throttle: Throttle | None = None
    """In place of the one that the configuration asks for."""
    configuration: Configuration | None = None
    """In place of the session's, for a subagent or on a Dask worker."""
    tallies: tuple[Callable[[CallRecord], None], ...] = ()
    """Each is told of every call that ends, on whatever thread that happens."""
    ancestry: Ancestry = Ancestry()
    horizons: tuple[tuple[StartedWork, int], ...] = ()
    """For a tool body: each calling run's tasks and the call's number. Captures from that one on are not bound yet."""
    wishes: Wishes | None = None
    batch: RowInBatches | None = None
    """Set within a row of `.map(batch=True)`, but not in the body of a tool, which must run only once."""
    on_result: Callable[[str, object], None] | None = None
    """Is told the name and result of each procedure that returns, so that an eval can show a row's answer."""
    hooks: CallHooks | None = None
    """For a tool's body or a subagent, those of the call that it works for."""

    def called(self, agent: AgentState, overrides: AgentState = NO_DIRECTIVES, *, lends: bool = True) -> Context:
        """For a body that has these directives. Unless `lends` is off, it may borrow the model that is in force."""
        lender = self.agent if lends and self.agent.model else self.lender
        if agent is self.agent and lender is self.lender and overrides is NO_DIRECTIVES:
            return self
        # `_replace` would add half to the cost of a short call.
        return tuple.__new__(Context, (agent, lender, self.overrides.overlaid(overrides), *self[3:]))

    def for_row(self, samples: Samples, conversation: ConversationState) -> Context:
        """A row's scopes are marked with its samples."""
        return tuple.__new__(Context, (*self[:5], samples, samples, conversation, *self[8:]))

    def told(self, tally: Callable[[CallRecord], None]) -> Context:
        return self._replace(tallies=(*self.tallies, tally))
