"""`kedi.join`: a judge decides which of a row's most similar rows in another table match it."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.runtime import columns as tabular
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables.outputs import as_table
from kedi_lang.tables.whole.candidates import candidate_pairs
from kedi_lang.tables.whole.items import Items, judge_of, rows_at
from kedi_lang.tables.whole.rounds import Rounds

_SUFFIX = "_right"


def join(
    run: Run, same: Mappable, options: MapOptions, constants: Mapping[str, Any], left: Any, right: Any, count: int
) -> Any:
    judge = judge_of("join", same, constants)
    ones, others = Items("join", left, same, judge.checks[0]), Items("join", right, same, judge.checks[1])
    library = ones.library or others.library
    frames = library and _side_by_side(_frame_of(ones, "left", library), _frame_of(others, "right", library), library)
    (left_groups, left_traits), (right_groups, right_traits) = ones.distinct(), others.distinct()
    pairs = candidate_pairs(run, left_traits, right_traits, count)
    rounds = Rounds(run, judge, options, [*ones, *others], "pairs", is_judge=True)

    def plan() -> Any:
        places = [(left_groups[one][0], right_groups[other][0]) for one, other in pairs]
        verdicts = rounds.ask([(ones[one], others[other]) for one, other in places], places)
        matches = sorted(
            (in_left, in_right)
            for (one, other), is_match in zip(pairs, verdicts, strict=True)
            if is_match
            for in_left in left_groups[one]
            for in_right in right_groups[other]
        )
        return _joined(frames[0], frames[1], matches) if frames else matches

    return rounds.perform(len(pairs), plan)


def _frame_of(items: Items, side: str, library: str) -> Any:
    """A Series or a list is one column, which is named after its side unless it has a name.

    An index of the right table that has a name is a column.
    """
    source, frame = items.source, import_module(library).DataFrame
    if items.library and not tabular.is_frame(source):
        source = source.to_frame(_name_of(source, side))
    if items.library == "pandas" and side == "right":
        source = source.reset_index([name for name in source.index.names if name not in (None, *source.columns)])
    if items.library == library:
        return source
    if items.library:
        columns = {str(name): tabular.cells_of(column) for name, column in tabular.columns_of(source)}
        return frame(columns) if library == "pandas" else frame(columns, strict=False)
    like = frame(index=range(len(items))) if library == "pandas" else None
    column = as_table(library, like, side, Any, items.plain, None)
    return column if tabular.is_frame(column) else column.to_frame()


def _name_of(column: Any, side: str) -> Any:
    return side if (name := getattr(column, "name", None)) in (None, "") else name


def _side_by_side(left: Any, right: Any, library: str) -> tuple[Any, Any]:
    """With no column's name on both sides."""
    taken = {*left.columns, *(left.index.names if library == "pandas" else ())}
    renamed = {name: _suffixed(name) for name in right.columns if name in taken}
    for name, new in renamed.items():
        if new in taken or new in right.columns:
            message = f"both tables have a column named {name}, so the right one would become {new}, which is taken"
            raise KediValueExecutionError(message, hint=f"Rename {name} or {new}.")
    if library == "polars":
        return left, right.rename(renamed)
    return left, right.set_axis(right.columns.map(lambda name: renamed.get(name, name)), axis=1)


def _suffixed(name: Any) -> Any:
    return (*name[:-1], _suffixed(name[-1])) if isinstance(name, tuple) else f"{name}{_SUFFIX}"


def _joined(left: Any, right: Any, matches: list[tuple[int, int]]) -> Any:
    ones, others = [one for one, _ in matches], [other for _, other in matches]
    if not hasattr(left, "iloc"):
        return rows_at(left, ones).hstack(rows_at(right, others))
    parts = left.iloc[ones].reset_index(drop=True), right.iloc[others].reset_index(drop=True)
    return import_module("pandas").concat(parts, axis=1).set_axis(left.index[ones])
