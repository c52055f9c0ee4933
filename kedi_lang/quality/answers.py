"""Runs a function over rows in order to look at its answers, as `compare` and `review` do."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kedi_lang.calls.pricing import look_up_price
from kedi_lang.model.errors import KediExecutionError, KediTypeExecutionError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.usage import NO_USAGE, Usage
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.types.checks import describe
from kedi_lang.tables.inputs import Rows
from kedi_lang.tables.mapping import TableJob

_KEPT = "Running this again pays only for the answers that are missing."


@dataclass(frozen=True)
class Answers:
    results: list[Any]
    errors: Mapping[int, KediExecutionError]
    calls: int
    tokens: int
    cost: float | None
    """Of all the answers at list prices, whenever they were paid for. `None` if a model's price is not known."""
    seconds: float


class _EveryRow(TableJob):
    def _excuses(self, key: str, error: KediExecutionError) -> bool:
        # That every row fails is a finding here.
        return True


def require_procedure(function: object, subject: str) -> Mappable:
    if not isinstance(function, Mappable):
        hint = "Give a Kedi procedure, or a function under @kedi.query or @kedi.bind, without calling it."
        raise KediTypeExecutionError(f"{subject} must be a procedure, but is {describe(function)}", hint=hint)
    return function


def answers_for(rows: Rows, options: MapOptions, label: str | None = None) -> Answers:
    """A failed row is among `errors`. What would fail every row, such as a spent budget, is raised."""
    run = Run.within_current(rows.caller.function.session)
    return run.perform(_answers, run, rows, options, label)


def _answers(run: Run, rows: Rows, options: MapOptions, label: str | None) -> Answers:
    usages: list[tuple[str, Usage]] = []
    is_recorded = run.configured().cassette_choice() is not None

    def note(call: CallRecord) -> None:
        # A replay does not know what a failure used, and must show the same as its recording.
        failed = NO_USAGE if is_recorded else call.usage
        if call.model:
            usages.append((call.model, call.answer.usage if call.answer else failed))

    run.context, start = run.context.told(note), time.monotonic()
    job = _EveryRow(run, rows, options, may_repeat=False, label=label)
    job.perform()
    if job.stopped_by is not None:
        error = job.error(job.collected.results)
        error.hint = f"{job.stopped_by.hint or ''} {_KEPT * job.storing.is_kept}".strip()
        raise error
    seconds = time.monotonic() - start
    # Without the discount for a provider's cache, which is not stored and depends on the order of the variants.
    used = [(model, Usage(max(usage.input_tokens, 0), max(usage.output_tokens, 0))) for model, usage in usages]
    prices = {model: price for model in {model for model, _ in used} if (price := look_up_price(model))}
    is_priced = all(model in prices for model, _ in used)
    cost = math.fsum(prices[model](usage) for model, usage in used) if is_priced else None
    tokens = sum(usage.total_tokens for _, usage in used)
    return Answers(job.collected.results, job.collected.errors, len(usages), tokens, cost, seconds)
