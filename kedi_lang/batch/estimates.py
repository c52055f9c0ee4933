"""`.estimate`: what a `.map` would take, projected from a few of its rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from kedi_lang.batch.inputs import Rows
from kedi_lang.batch.mapping import batch_error, journalled, row_job
from kedi_lang.batch.options import MapOptions
from kedi_lang.calls.events import CallRecord
from kedi_lang.calls.pricing import look_up_price
from kedi_lang.calls.usage import Usage, dollars
from kedi_lang.errors import ConfigurationError
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run


@dataclass(frozen=True, repr=False)
class Estimate:
    """For all the rows, as if none were recorded yet."""

    rows: int
    sampled: int
    failed: int
    """How many of the sampled rows failed."""
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """US dollars, where the price is known."""
    seconds: float | None
    """`None` if every sampled call was replayed, so that none could be timed."""
    is_recorded: bool = False
    """With a cassette on, the text leaves out the time, so that a replay shows the same."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __repr__(self) -> str:
        cost = "price not known" if self.cost is None else dollars(self.cost)
        time = "time not measured" if self.seconds is None else _duration(self.seconds)
        time = "time in .seconds" if self.is_recorded else time
        failed = f", of which {self.failed} failed" if self.failed else ""
        return (
            f"{self.rows:,} rows: about {self.calls:,} calls, {self.tokens:,} tokens, {cost}, {time} "
            f"(from {self.sampled} rows{failed})"
        )


def estimate_rows(
    function: Mappable, source: Any, constants: Mapping[str, Any], *, sample: int, **keywords: Any
) -> Estimate:
    options = MapOptions(**keywords)
    if type(sample) is not int or sample < 1:
        raise ConfigurationError(f"sample cannot be {sample!r}", hint="Give a positive whole number.")
    total = None
    if hasattr(source, "__dask_graph__"):
        from kedi_lang.batch.clusters import sampled

        source, total = sampled(source, sample)
    rows = Rows(function, source, constants)
    run = Run.within_current(function.session)
    return run.perform(_estimate, run, rows, len(rows) if total is None else total, sample, options)


def spread(count: int, sample: int) -> list[int]:
    """The middles of `sample` equal stretches of `count` positions."""
    taken = min(sample, count)
    return [(2 * index + 1) * count // (2 * taken) for index in range(taken)]


def _estimate(run: Run, rows: Rows, total: int, sample: int, options: MapOptions) -> Estimate:
    taken = [row for position in spread(len(rows), sample) for row in rows.between(position, position + 1)]
    calls: list[CallRecord] = []
    run.tallies += (calls.append,)
    job = row_job(run, rows, taken, len(taken), options)
    # The journal stays, so that `.map` does not pay for these rows again.
    with journalled(run, rows.caller.function.__name__, options):
        job.perform(options.concurrency)
    if job.stopped_by is not None or (taken and len(job.errors) == len(taken)):
        raise batch_error(job, job.results)
    scale = total / max(len(taken), 1)
    is_recorded = run.configured().cassette_choice() is not None
    usage = sum((_as_recorded(call) if is_recorded or call.replayed else call.usage for call in calls), Usage())
    return Estimate(
        rows=total,
        sampled=len(taken),
        failed=len(job.errors),
        calls=round(len(calls) * scale),
        input_tokens=round(usage.input_tokens * scale),
        output_tokens=round(usage.output_tokens * scale),
        cost=None if usage.cost is None else usage.cost * scale,
        seconds=_seconds(calls, len(calls) * scale, usage.total_tokens * scale, options),
        is_recorded=is_recorded,
    )


def _as_recorded(call: CallRecord) -> Usage:
    price, recorded = look_up_price(call.model), call.recorded_usage if call.replayed else call.usage
    # A cassette holds whatever a server reported, negative counts too.
    usage = Usage(max(recorded.input_tokens, 0), max(recorded.output_tokens, 0))
    return replace(usage, cost=price and price(usage))


def _seconds(calls: list[CallRecord], count: float, tokens: float, options: MapOptions) -> float | None:
    timed = [(call.sent_at, call.finished_at) for call in calls if call.sent_at and call.finished_at]
    if not timed:
        return None if calls else 0.0
    if all(call.model.startswith("local:") for call in calls):
        # The embedded model answers one call at a time.
        waiting = (max(end for _, end in timed) - min(start for start, _ in timed)) / len(timed) * count
    else:
        waiting = sum(end - start for start, end in timed) / len(timed) * math.ceil(count / options.concurrency)
    return max(waiting, 60 * count / (options.rpm or math.inf), 60 * tokens / (options.tpm or math.inf))


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
