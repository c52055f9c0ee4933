"""`kedi.dedupe`: groups the rows that a judge's answers connect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables.outputs import as_table
from kedi_lang.tables.whole.candidates import candidate_pairs
from kedi_lang.tables.whole.items import Items, judge_of
from kedi_lang.tables.whole.rounds import Place, Rounds


def dedupe(run: Run, same: Mappable, options: MapOptions, constants: Mapping[str, Any], rows: Any, count: int) -> Any:
    judge = judge_of("dedupe", same, constants)
    items = Items("dedupe", rows, same, judge.checks[0])
    equals, traits = items.distinct()
    found = candidate_pairs(run, traits, None, count)
    pairs = [(equals[one][0], equals[other][0]) for one, other in dict.fromkeys(map(_ordered, found))]
    groups = DisjointSet(range(len(items)))
    for first, *copies in equals:
        for copy in copies:
            groups.merge(first, copy)
    rounds = Rounds(run, judge, options, items, "pairs", is_judge=True)

    def plan() -> Any:
        waiting = pairs
        while waiting and rounds.stopped_by is None:
            asked, later = _independent(waiting, groups)
            rounds.progress.advance(len(waiting) - len(asked) - len(later))
            verdicts, waiting = rounds.ask([(items[one], items[other]) for one, other in asked], asked), later
            for pair, is_same in zip(asked, verdicts, strict=True):
                if is_same:
                    groups.merge(*pair)
        numbers: dict[int, int] = {}
        numbered = [numbers.setdefault(groups[position], len(numbers)) for position in range(len(items))]
        return as_table(items.library, items.source, "group", int, numbered, None) if items.library else numbered

    return rounds.perform(len(pairs), plan)


def _ordered(pair: Place) -> Place:
    return min(pair), max(pair)


def _independent(pairs: list[Place], groups: DisjointSet) -> tuple[list[Place], list[Place]]:
    """Those to ask now, and those that a yes to each of these would settle. Connected pairs are in neither."""
    now: list[Place] = []
    later: list[Place] = []
    if_all_agree = DisjointSet()
    for pair in pairs:
        if (one := groups[pair[0]]) != (other := groups[pair[1]]):
            if_all_agree.add(one)
            if_all_agree.add(other)
            (now if if_all_agree.merge(one, other) else later).append(pair)
    return now, later
