"""Limits on what a run may spend."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.usage import Usage
from kedi_lang.system.forks import process_lock

_DIMENSIONS = ("request", "tool_attempt", "token", "input_token", "output_token", "cost")
# One lock for all, because a debit must reach every enclosing budget or none.
_lock = process_lock()


@dataclass(frozen=True, slots=True)
class RunBudget:
    """Limits on a run, for the option `budget`. Each is checked before a request, and `None` is no limit."""

    request_limit: int | None = None
    """Generations, with retries, repairs and tool turns."""
    tool_attempt_limit: int | None = None
    """Entries into a tool's body."""
    token_limit: int | None = None
    """Input and output. Calls already sent when it is reached still finish, so the total can end above it."""
    cost_limit: float | None = None
    """US dollars, with the same overshoot as `token_limit`."""

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            kinds = (int, float) if name == "cost_limit" else (int,)
            if limit is not None and (type(limit) not in kinds or not 0 <= limit < math.inf):
                raise ConfigurationError(f"{name} cannot be {limit!r}", hint="Give a number that is zero or more.")


class RunBudgetExceeded(SharedCallError):
    """A budget is spent. `dimension` names the limit, `limit` is its value, and `consumed` is what was used."""

    cancels_sent_calls = False

    def __init__(self, dimension: str, limit: float, consumed: float, scope_depth: int, need: float = 0) -> None:
        """`need` is that of a batch which was not submitted."""
        state = f"{dimension}_limit is {limit:,}, and {round(consumed, 6):,} used"
        amount = f"{'' if dimension == 'request' else 'about '}{round(need, 6):,}"
        message = f"the next batch needs {amount} more, but {state}" if need else f"the budget is spent: {state}"
        super().__init__(message, hint=f"Raise {dimension}_limit to go on.")
        self.dimension, self.limit, self.consumed, self.scope_depth = dimension, limit, consumed, scope_depth


class Budget:
    """The meter of one `RunBudget`."""

    def __init__(self, limits: RunBudget, depth: int = 0) -> None:
        self.limits, self.depth = limits, depth
        self.ceilings = {name.removesuffix("_limit"): limit for name, limit in asdict(limits).items()}
        self.consumed: dict[str, float] = dict.fromkeys(_DIMENSIONS, 0)

    def remaining(self) -> RunBudget:
        limits = {name: limit for name, limit in asdict(self.limits).items() if limit is not None}
        return RunBudget(**{name: max(limits[name] - self.consumed[name.removesuffix("_limit")], 0) for name in limits})

    def check(self, dimension: str) -> None:
        limit = self.ceilings.get(dimension)
        if limit is not None and self.consumed[dimension] >= limit:
            raise RunBudgetExceeded(dimension, limit, self.consumed[dimension], self.depth)

    def check_room(self, dimension: str, need: float) -> None:
        limit = self.ceilings.get(dimension)
        if limit is not None and self.consumed[dimension] + need > limit:
            raise RunBudgetExceeded(dimension, limit, self.consumed[dimension], self.depth, need)


def debit_request(budgets: Sequence[Budget]) -> None:
    _debit(budgets, "request", also_checked=("token", "input_token", "output_token", "cost"))


def debit_batch(budgets: Sequence[Budget], requests: int, forecast: Usage) -> None:
    """Nothing can stop a batch at a limit, so all of it must be expected to fit."""
    needs = {"request": requests, "token": forecast.total_tokens, "cost": forecast.cost or 0}
    with _lock:
        for budget in budgets:
            for dimension, need in needs.items():
                budget.check_room(dimension, need)
        for budget in budgets:
            budget.consumed["request"] += requests


def refund_requests(budgets: Sequence[Budget], requests: int) -> None:
    with _lock:
        for budget in budgets:
            budget.consumed["request"] -= requests


def debit_tool_attempt(budgets: Sequence[Budget]) -> None:
    _debit(budgets, "tool_attempt")


def debit_usage(budgets: Sequence[Budget], usage: Usage) -> None:
    with _lock:
        for budget in budgets:
            budget.consumed["token"] += usage.total_tokens
            budget.consumed["input_token"] += usage.input_tokens
            budget.consumed["output_token"] += usage.output_tokens
            budget.consumed["cost"] += usage.cost or 0


def _debit(budgets: Sequence[Budget], dimension: str, also_checked: tuple[str, ...] = ()) -> None:
    with _lock:
        for budget in budgets:
            for checked in (dimension, *also_checked):
                budget.check(checked)
        for budget in budgets:
            budget.consumed[dimension] += 1
