"""Adds up finished calls by model."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from kedi_lang.model.events import CallRecord
from kedi_lang.model.usage import Usage, dollars
from kedi_lang.reports.drawing import UNWRAPPED, as_text
from kedi_lang.reports.parts import Table


@dataclass(frozen=True, slots=True)
class ModelUsage(Usage):
    """Tokens and cost are those of this process: a replayed call adds none."""

    calls: int = 0
    replayed: int = 0
    """The part of `calls` that a cassette or the answer store answered."""
    requests: int = 0
    """Generations sent, with retries, repairs and tool turns."""


@dataclass(frozen=True, slots=True, repr=False)
class UsageReport(ModelUsage):
    """The totals, and the same figures for each model. The total cost leaves out models with no known price."""

    by_model: Mapping[str, ModelUsage] = field(default_factory=dict)

    def table(self) -> list[tuple[str, ...]]:
        """A heading, a row for each model, and their total if there are several."""
        rows: dict[str, ModelUsage] = {**self.by_model, **({} if len(self.by_model) == 1 else {"total": self})}
        heading = ("model", "calls", "replayed", "requests", "input tokens", "output tokens", "cost")
        return [heading, *((name, *_cells(usage)) for name, usage in rows.items())]

    def __rich__(self) -> Table:
        header, *rows = self.table()
        return Table(header, rows, numbers=range(1, len(header)))

    def __repr__(self) -> str:
        return as_text(self.__rich__(), width=UNWRAPPED)


def _cells(usage: ModelUsage) -> list[str]:
    counts = usage.calls, usage.replayed, usage.requests, usage.input_tokens, usage.output_tokens
    return [*(f"{count:,}" for count in counts), "-" if usage.cost is None else dollars(usage.cost)]


@dataclass(slots=True)
class _Sums:
    """A `ModelUsage` that is still growing."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cost: float | None = None
    calls: int = 0
    replayed: int = 0
    requests: int = 0

    def add(self, usage: Usage, calls: int, replayed: int, requests: int) -> None:
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.cached_input_tokens += usage.cached_input_tokens
        if usage.cost is not None:
            self.cost = (self.cost or 0.0) + usage.cost
        self.calls += calls
        self.replayed += replayed
        self.requests += requests


class Ledger:
    def __init__(self) -> None:
        self._by_model: defaultdict[str, _Sums] = defaultdict(_Sums)
        self._lock = threading.Lock()

    def add(self, record: CallRecord) -> None:
        if record.shares:
            with self._lock:
                for model, share in record.shares.items():
                    is_last = model == record.model
                    if share.requests or is_last:
                        self._by_model[model].add(share.usage, is_last, is_last and record.replayed, share.requests)
        elif (is_replayed := record.provenance != "model") or record.requests:
            with self._lock:
                self._by_model[record.model].add(record.usage, 1, is_replayed, record.requests)

    def report(self) -> UsageReport:
        with self._lock:
            by_model = {model: ModelUsage(**asdict(sums)) for model, sums in self._by_model.items()}
        total = _Sums()
        for usage in by_model.values():
            total.add(usage, usage.calls, usage.replayed, usage.requests)
        return UsageReport(**asdict(total), by_model=by_model)
