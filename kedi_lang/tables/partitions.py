"""`.map` over Dask collections. Dask schedules; each partition is an ordinary `.map` with a share of the limits."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import Any

from kedi_lang.agents.selection import settle
from kedi_lang.agents.state import NO_DIRECTIVES
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.media.references import holds_media
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.context import Context
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables.exploding import item_type
from kedi_lang.tables.inputs import Caller, Rows, length_of, spread
from kedi_lang.tables.mapping import check_room_for_results, map_here
from kedi_lang.tables.outputs import as_table
from kedi_lang.tables.storing import Part, new_attempt
from kedi_lang.tables.survey import Survey

_ROWS_LOOKED_AT = 1000


@dataclass(frozen=True)
class PartitionTask:
    payload: bytes
    """The function and all that is in force for it, as they were when `.map` was called."""
    options: MapOptions
    budgets: tuple[RunBudget, ...]
    partitions: int
    attempt: str
    """The same each time that one lazy result is computed."""

    def __call__(self, partition: Any, number: int) -> Any:
        function, constants, configuration, agent, overrides = pickle.loads(self.payload)
        run = Run(function.session)
        budgets = tuple(Budget(self._budget_share(limits, number)) for limits in self.budgets)
        run.context = Context(agent, overrides=overrides, budgets=budgets, configuration=configuration)
        run.work_unwatched()
        options = replace(
            self.options,
            concurrency=max(self._share(self.options.concurrency, number), 1),
            rpm=self.options.rpm and self.options.rpm / self.partitions,
            tpm=self.options.tpm and self.options.tpm / self.partitions,
        )
        return run.perform(
            map_here, run, Rows(function, partition, constants), options, Part(number, self.partitions, self.attempt)
        )

    def _share(self, whole: int, number: int) -> int:
        return whole // self.partitions + (number < whole % self.partitions)

    def _budget_share(self, limits: RunBudget, number: int) -> RunBudget:
        shares = {
            name: limit / self.partitions if name == "cost_limit" else self._share(limit, number)
            for name, limit in asdict(limits).items()
            if limit is not None
        }
        return RunBudget(**shares)


def is_lazy(source: object) -> bool:
    return hasattr(source, "__dask_graph__")


def caller_for(function: Mappable, source: Any, constants: Mapping[str, Any]) -> Caller:
    is_frame = getattr(source, "ndim", 1) == 2
    caller = Caller.of(function, list(source.columns) if is_frame else None, constants)
    if hasattr(source, "expr") and hasattr(source, "_meta"):
        _refuse_media_as_text(source, caller.names if is_frame else [getattr(source, "name", None)])
    return caller


def _refuse_media_as_text(source: Any, names: Sequence[Any]) -> None:
    """By default, `from_pandas` replaces every object with its `str()`."""
    for step in source.expr.walk():
        if type(step).__name__ == "FromPandas" and step.pyarrow_strings_enabled:
            head = step.frame.head(_ROWS_LOOKED_AT)
            for name, column in head.items() if head.ndim == 2 else [(head.name, head)]:
                if name in names and column.dtype == object and holds_media(column, or_referables=True):
                    message = f"Dask has turned the media or pages in {name or 'this column'} into text"
                    hint = 'Before from_pandas, call dask.config.set({"dataframe.convert-string": False}).'
                    raise ConfigurationError(message, hint=hint)


def check_options(options: MapOptions) -> None:
    if keyword := options.keyword_needing_all_rows:
        message = f"{keyword}= needs all the rows in one place, so it does not work on Dask"
        raise ConfigurationError(message, hint="Call .compute() first, or leave the keyword out.")


def map_lazily(function: Mappable, source: Any, constants: Mapping[str, Any], options: MapOptions) -> Any:
    caller_for(function, source, constants)
    check_options(options)
    check_room_for_results(function, None if _is_bag(source) else "pandas", source, options)
    run = Run.within_current(function.session)
    task = run.perform(_task, run, function, constants, options, source.npartitions)
    if _is_bag(source):
        delayed = import_module("dask").delayed
        parts = [delayed(task.__call__, pure=False)(part, number) for number, part in enumerate(source.to_delayed())]
        return import_module("dask.bag").from_delayed(parts)
    returns = item_type(function) if options.explode else function.__signature__.return_annotation
    keeps_errors = options.errors == "keep"
    added: dict[str, list[Any]] = {"confidence": []} if options.confidence else {}
    meta = as_table("pandas", source._meta, function.__name__, returns, [], {} if keeps_errors else None, added)
    return source.map_partitions(_map_partition, task, meta=meta)


def sampled(source: Any, sample: int, names: Sequence[str]) -> tuple[Any, int, list[int]]:
    """Evenly spaced rows, the number of all rows, and the length of all that each parameter in `names` gets."""
    dask, parts = import_module("dask"), source.to_delayed()
    # Counted first, because a filter may have left any partition empty.
    counts, *lengths = zip(*dask.compute(*(dask.delayed(_measured)(part, tuple(names)) for part in parts)), strict=True)
    chosen, start = spread(sum(counts), sample), 0
    picks: list[Any] = []
    for part, count in zip(parts, counts, strict=True):
        positions = [position - start for position in chosen if start <= position < start + count]
        # The first gives even an empty sample its columns.
        if positions or not picks:
            picks.append(dask.delayed(_pick)(part, positions))
        start += count
    picks = list(dask.compute(*picks))
    joined = [row for pick in picks for row in pick] if _is_bag(source) else import_module("pandas").concat(picks)
    return joined, sum(counts), list(map(sum, lengths))


def _task(
    run: Run, function: Mappable, constants: Mapping[str, Any], options: MapOptions, partitions: int
) -> PartitionTask:
    here, cassette = run.configured(), run.configured().cassette_choice()
    there = Configuration(
        agent=settle(here.agent, NO_DIRECTIVES),
        parallel=here.parallel,
        loop_iteration_limit=here.loop_iteration_limit,
        cassette=cassette.path if cassette else False,
        cassette_mode=cassette.mode if cassette else None,
        subagents=here.subagents,
        # It may be a whole model, so it travels only to rows that could use it.
        embedder=None if Survey([function, *constants.values()], run.session).is_plain else here.embedder,
    )
    budgets = tuple(budget.remaining() for budget in here.budgets + run.context.budgets)
    payload = function.jobs.pickled((function, constants, there, run.context.agent, run.context.overrides))
    return PartitionTask(payload, options, budgets, partitions, new_attempt())


def _map_partition(partition: Any, task: PartitionTask, partition_info: Mapping[str, Any] | None = None) -> Any:
    return task(partition, partition_info["number"] if partition_info else 0)


def _is_bag(source: Any) -> bool:
    return type(source).__module__.startswith("dask.bag")


def _pick(partition: Any, positions: list[int]) -> Any:
    if hasattr(partition, "iloc"):
        return partition.iloc[positions]
    items = list(partition)
    return [items[position] for position in positions]


def _measured(partition: Any, names: Sequence[str]) -> tuple[int, ...]:
    columns = [partition[name] for name in names] if getattr(partition, "ndim", 1) == 2 else [list(partition)]
    return len(columns[0]), *(sum(map(length_of, column)) for column in columns)
