"""`with_votes`: the commonest result of several samples."""

from __future__ import annotations

import inspect
from typing import Any

from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.parked import Parked
from kedi_lang.quality.variants import Attempt, Variant
from kedi_lang.runtime import columns as tabular
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.wishes import Wishes

MOST_VOTES = 100


class Voted(Variant):
    def __init__(self, inner: Mappable, votes: int) -> None:
        if type(votes) is not int or not 1 <= votes <= MOST_VOTES:
            hint = f"Give a whole number from 1 to {MOST_VOTES}, such as 5."
            raise ConfigurationError(f"the number of votes cannot be {votes!r}", hint=hint)
        super().__init__(inner)
        self.votes = votes

    @property
    def method(self) -> str:
        return f"with_votes({self.votes})"

    def answer(self, run: Run, wishes: Wishes, attempt: Attempt, given: inspect.BoundArguments) -> Any:
        """An invalid reply is a vote for nothing, and a tie goes to the result that came first."""
        results: list[Any] = []
        ballots: list[Any] = []
        counts: list[int] = []
        faults: list[InvalidReplyError] = []
        parked = 0
        for left in reversed(range(self.votes)):
            try:
                result = attempt(self.inner, wishes._replace(rating=None, is_vote=True, may_be_invalid=True))
            except InvalidReplyError as fault:
                faults.append(fault)
            except Parked:
                parked += 1
            else:
                if (ballot := _ballot_for(result)) not in ballots:
                    ballots.append(ballot)
                    results.append(result)
                    counts.append(0)
                counts[ballots.index(ballot)] += 1
            if wishes.rating is None and (
                _may_be_decided(counts, parked, left) if parked else _is_decided(counts, left)
            ):
                break
        if parked:
            raise Parked
        if not results:
            raise faults[0]
        if wishes.rating is not None:
            wishes.rating.verdicts.append(max(counts) / self.votes)
        return results[counts.index(max(counts))]


def _ballot_for(result: Any) -> Any:
    """An array or a table will not say whether it equals another, and NaN says that it does not."""
    if tabular.is_frame(result):
        return tabular.records_of(result)
    return tabular.cells_of(result) if tabular.is_column(result) else tabular.plain(result)


def _may_be_decided(counts: list[int], parked: int, left: int) -> bool:
    """Until the votes that wait for a batch could settle it, the next one is certainly needed, and joins them."""
    most, second, *_ = *sorted(counts, reverse=True), 0, 0
    return most + parked >= second + left


def _is_decided(counts: list[int], left: int) -> bool:
    """Whether no result can overtake the leader, nor draw level with it from an earlier place."""
    if not counts:
        return False
    leader = counts.index(most := max(counts))
    return all(count + left + (at < leader) <= most for at, count in enumerate([*counts, 0]) if at != leader)
