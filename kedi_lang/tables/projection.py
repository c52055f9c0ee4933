"""Scales the tokens of a few rows up to a table whose other rows may be much longer or shorter."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kedi_lang.calls.pricing import look_up_price
from kedi_lang.model.events import CallRecord
from kedi_lang.model.usage import Usage
from kedi_lang.tables.inputs import Caller, length_of

# A short prompt's tokens are mostly those that every request has, so its own ratio says too much.
_MOST_TOKENS_A_BYTE = 0.3
_BYTES_THAT_SHOW_A_SLOPE = 40
# A smaller correction is within the error of a sample anyway.
_SHARE_WORTH_CORRECTING = 0.2


class Extent(NamedTuple):
    rows: int
    lengths: list[int]
    """Of all that each parameter gets."""

    @classmethod
    def of(cls, rows: Iterable[tuple[Any, ...]], parameters: int) -> Extent:
        count, lengths = 0, [0] * parameters
        for row in rows:
            count, lengths = count + 1, [so_far + length_of(cell) for so_far, cell in zip(lengths, row, strict=True)]
        return cls(count, lengths)


class Projection:
    def __init__(
        self, caller: Caller, sample: Sequence[tuple[Any, ...]], calls: Sequence[CallRecord], usages: Sequence[Usage]
    ) -> None:
        self._sample, self._usage, self._calls = Extent.of(sample, len(caller.names)), sum(usages, Usage()), calls
        if any(usage.total_tokens and usage.cost is None for usage in usages):
            # The sum of the others would pass for the whole bill.
            self._usage = replace(self._usage, cost=None)
        self._uses = [
            _uses_of(name, {str(row[at]) for row in sample}, caller, calls, len(sample))
            for at, name in enumerate(caller.names)
        ]
        asked = zip((call.question for call in calls), usages, strict=True)
        measured = [(length_of(one.prompt), usage.input_tokens) for one, usage in asked if one and usage.input_tokens]
        self._tokens_a_byte = _slope(measured, are_alike=len({call.place for call in calls}) == 1)

    def usage(self, extent: Extent) -> Usage:
        scale, usage = extent.rows / max(self._sample.rows, 1), self._usage
        longer_by = (
            whole - scale * sampled for whole, sampled in zip(extent.lengths, self._sample.lengths, strict=True)
        )
        extra = self._tokens_a_byte * sum(uses * more for uses, more in zip(self._uses, longer_by, strict=True))
        plain = usage.input_tokens * scale
        extra = max(extra, len(self._calls) * scale - plain) if abs(extra) > _SHARE_WORTH_CORRECTING * plain else 0
        cost = None if usage.cost is None else max(usage.cost * scale + extra * self._dollars_a_token(), 0)
        return Usage(round(plain + extra), round(usage.output_tokens * scale), cost=cost)

    def _dollars_a_token(self) -> float:
        prices = [look_up_price(model) for model in {call.model for call in self._calls}]
        return statistics.fmean([price(Usage(1)) - price(Usage()) if price else 0.0 for price in prices] or [0.0])


def _uses_of(name: str, cells: set[str], caller: Caller, calls: Sequence[CallRecord], rows: int) -> float:
    """How often a row's prompts hold this argument. One that is read, but not seen whole, counts once."""
    seen = sum(part in cells for call in calls if call.question for part in call.question.parts)
    return max(seen / max(rows, 1), 1) if name not in caller.function.workings().flow.unread else 0


def _slope(measured: list[tuple[int, int]], *, are_alike: bool) -> float:
    """`measured` holds the bytes and tokens of each prompt."""
    if not measured:
        return 0.0
    sizes, tokens = zip(*measured, strict=True)
    if are_alike and max(sizes) - min(sizes) >= _BYTES_THAT_SHOW_A_SLOPE:
        return max(statistics.linear_regression(sizes, tokens).slope, 0.0)
    return min(float(sum(tokens)) / max(int(sum(sizes)), 1), _MOST_TOKENS_A_BYTE)
