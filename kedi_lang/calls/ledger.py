"""Adds up finished calls by model."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from kedi_lang.calls.events import CallRecord
from kedi_lang.calls.usage import Usage, dollars


@dataclass(frozen=True, slots=True)
class ModelUsage(Usage):
    """Tokens and cost are those of this process: a replayed call adds none."""

    calls: int = 0
    replayed: int = 0
    """The part of `calls` that a cassette or journal answered."""
    requests: int = 0
    """Generations sent, with retries, repairs and tool turns."""

    def plus(self, usage: Usage, calls: int, replayed: int, requests: int) -> ModelUsage:
        total = self + usage
        counts = self.calls + calls, self.replayed + replayed, self.requests + requests
        return ModelUsage(total.input_tokens, total.output_tokens, total.cached_input_tokens, total.cost, *counts)


@dataclass(frozen=True, slots=True, repr=False)
class UsageReport(ModelUsage):
    """The totals, and the same figures for each model. The total cost leaves out models with no known price."""

    by_model: Mapping[str, ModelUsage] = field(default_factory=dict)

    def table(self) -> list[tuple[str, ...]]:
        """A heading, a row for each model, and their total if there are several."""
        rows: dict[str, ModelUsage] = {**self.by_model, **({} if len(self.by_model) == 1 else {"total": self})}
        heading = ("model", "calls", "replayed", "requests", "input tokens", "output tokens", "cost")
        return [heading, *((name, *_cells(usage)) for name, usage in rows.items())]

    def __repr__(self) -> str:
        table = self.table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in table
        )


def _cells(usage: ModelUsage) -> list[str]:
    counts = usage.calls, usage.replayed, usage.requests, usage.input_tokens, usage.output_tokens
    return [*(f"{count:,}" for count in counts), "-" if usage.cost is None else dollars(usage.cost)]


class Ledger:
    def __init__(self) -> None:
        self._by_model: dict[str, ModelUsage] = {}
        self._lock = threading.Lock()

    def add(self, record: CallRecord) -> None:
        if record.requests or record.replayed:
            with self._lock:
                so_far = self._by_model.get(record.model) or ModelUsage()
                self._by_model[record.model] = so_far.plus(record.usage, 1, record.replayed, record.requests)

    def report(self) -> UsageReport:
        with self._lock:
            by_model = dict(self._by_model)
        total = ModelUsage()
        for usage in by_model.values():
            total = total.plus(usage, usage.calls, usage.replayed, usage.requests)
        return UsageReport(**{name: getattr(total, name) for name in total.__dataclass_fields__}, by_model=by_model)
