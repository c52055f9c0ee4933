"""`.estimate`: what a `.map` would take, projected from a few of its rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kedi_lang.calls.batchable import check_question
from kedi_lang.calls.pricing import BATCH_SHARE, look_up_price
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.events import CallRecord
from kedi_lang.model.usage import Usage
from kedi_lang.reports.figures import counted, dollars, duration
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables import partitions
from kedi_lang.tables.equal_rows import first_equals
from kedi_lang.tables.inputs import Rows, spread
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.mapping import TableJob
from kedi_lang.tables.projection import Extent, Projection
from kedi_lang.tables.stock import kept_answers


@dataclass(frozen=True, repr=False)
class Estimate:
    """What a `.map` would take for all the rows. Only `new_calls` and `new_cost` allow for answers that are kept."""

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
    """`None` if every sampled call was replayed, so that none could be timed, and for batches."""
    is_recorded: bool = False
    """With a cassette on, the text leaves out the time and what is new, so that a replay shows the same."""
    new_calls: int | None = None
    """Those that a `.map` would still have to make."""
    new_cost: float | None = None
    distinct: int | None = None
    """With `unique=True`, the rows that would run."""
    is_batched: bool = False
    is_ceiling: bool = False
    """With `agreement=`, the figures are those of a student that saves nothing."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __repr__(self) -> str:
        cost = "price not known" if self.cost is None else dollars(self.cost)
        time = "time not measured" if self.seconds is None else duration(self.seconds, is_rough=True)
        time = "time in .seconds" if self.is_recorded else time
        if self.is_batched:
            cost, time = cost + " at the batch price" * (self.cost is not None), "up to 24 hours a round"
        rows = counted(self.rows, "row") + ("" if self.distinct is None else f", {self.distinct:,} distinct")
        failed = f", of which {self.failed} failed" if self.failed else ""
        new = ""
        # The sample's own answers are always kept, which is no news.
        if self.new_calls is not None and not self.is_recorded and self.rows:
            is_news = self.calls - self.new_calls > math.ceil(self.calls * self.sampled / (self.distinct or self.rows))
            price = f", {dollars(self.new_cost)}" if self.new_cost else ""
            new = f". Not stored yet: {counted(self.new_calls, 'call')}{price}" * is_news
        student = ". That is the most: what a student saves is known only once it is taught" * self.is_ceiling
        return (
            f"{rows}: about {counted(self.calls, 'call')}, {counted(self.tokens, 'token')}, "
            f"{cost}, {time} (from {counted(self.sampled, 'row')}{failed}){new}{student}"
        )


def estimate_rows(
    function: Mappable, source: Any, constants: Mapping[str, Any], options: MapOptions, sample: int
) -> Estimate:
    if type(sample) is not int or sample < 1:
        raise ConfigurationError(f"sample cannot be {sample!r}", hint="Give a positive whole number.")
    whole = None
    if partitions.is_lazy(source):
        names = partitions.caller_for(function, source, constants).names
        partitions.check_options(options)
        source, count, lengths = partitions.sampled(source, sample, names)
        whole = Extent(count, lengths)
    run = Run.within_current(function.session)
    return run.perform(_estimate, run, Rows(function, source, constants), whole, sample, options)


def _estimate(run: Run, rows: Rows, whole: Extent | None, sample: int, options: MapOptions) -> Estimate:
    """`whole` is that of the Dask collection which `rows` were picked from."""
    calls: list[CallRecord] = []
    run.context = run.context.told(calls.append)
    due: Sequence[int] = list(dict.fromkeys(first_equals(rows))) if options.unique else range(len(rows))
    mapping = TableJob(run, rows, options, sample=[due[at] for at in spread(len(due), sample)])
    mapping.perform()
    all_rows, keys = whole.rows if whole else len(rows), mapping.keys
    if options.unique:
        keys = RowKeys(rows := rows.at(due), keys.prefix)
    taken, failed = list(mapping.rows), len(mapping.collected.errors)
    if mapping.stopped_by is not None or (taken and failed == len(taken)):
        raise mapping.error(mapping.collected.results)
    if options.batch:
        for question in filter(None, (call.question for call in calls)):
            check_question(question)
    share = BATCH_SHARE if options.batch else 1
    is_recorded = run.configured().cassette_choice() is not None
    usages = [_as_recorded(call) if is_recorded or call.replayed else call.usage for call in calls]
    projection = Projection(rows.caller, taken, calls, usages)
    usage = projection.usage(everything := whole or Extent.of(rows, len(rows.caller.names)))
    count = len(calls) * everything.rows / max(len(taken), 1)
    kept = kept_answers(run, mapping, keys, calls, is_whole=whole is None)
    new_calls = max(round(count) - kept.answers, 0)
    # The rows without an answer may be longer or shorter than the others.
    rest = Extent.of((row for at, row in enumerate(rows) if keys[at] not in kept.rows), len(rows.caller.names))
    rest = everything if whole or not rest.rows else rest
    rest_cost, rest_calls = projection.usage(rest).cost, len(calls) * rest.rows / max(len(taken), 1)
    return Estimate(
        rows=all_rows,
        sampled=len(taken),
        failed=failed,
        calls=round(count),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost and usage.cost * share,
        seconds=None if options.batch else _seconds(calls, count, usage.total_tokens, options),
        is_recorded=is_recorded,
        new_calls=new_calls,
        new_cost=None if rest_cost is None else share * rest_cost * new_calls / rest_calls,
        distinct=len(due) if options.unique else None,
        is_batched=options.batch,
        is_ceiling=options.agreement is not None,
    )


def _as_recorded(call: CallRecord) -> Usage:
    price, recorded = look_up_price(call.model), call.answer.usage if call.answer else call.usage
    # A cassette holds whatever a server reported, negative counts too.
    usage = Usage(max(recorded.input_tokens, 0), max(recorded.output_tokens, 0))
    return replace(usage, cost=price and price(usage))


def _seconds(calls: list[CallRecord], count: float, tokens: float, options: MapOptions) -> float | None:
    timed = [(call.sent_at, call.finished_at) for call in calls if call.sent_at and call.finished_at]
    if not timed:
        return None if calls else 0.0
    if all(call.model.startswith("local:") for call in calls):
        # The embedded model's calls share one processor, so their times do not add up.
        waiting = (max(end for _, end in timed) - min(start for start, _ in timed)) / len(timed) * count
    else:
        waiting = sum(end - start for start, end in timed) / len(timed) * math.ceil(count / options.concurrency)
    return max(waiting, 60 * count / (options.rpm or math.inf), 60 * tokens / (options.tpm or math.inf))
