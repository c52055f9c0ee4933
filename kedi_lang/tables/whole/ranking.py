"""`kedi.top`: a knockout, and then one for each further place among those whom the last winner has beaten."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.tables.whole.items import Items, judge_of, rows_at
from kedi_lang.tables.whole.rounds import Rounds


def top(run: Run, better: Mappable, options: MapOptions, constants: Mapping[str, Any], rows: Any, k: int) -> Any:
    judge = judge_of("top", better, constants)
    items = Items("top", rows, better, judge.checks[0])
    items.require(range(len(items)))
    rounds, places = Rounds(run, judge, options, items, "pairs", is_judge=True), min(k, len(items))
    beaten_by: defaultdict[int, list[int]] = defaultdict(list)

    def knockout(field: list[int]) -> int | None:
        """Each answer puts one row out, so it ends whatever the judge says."""
        while len(field) > 1:
            bye, playing = field[: len(field) % 2], field[len(field) % 2 :]
            matches = list(zip(playing[::2], playing[1::2], strict=True))
            verdicts, field = rounds.ask([(items[one], items[other]) for one, other in matches], matches), []
            if None in verdicts:
                return None
            for match, is_better in zip(matches, verdicts, strict=True):
                winner, loser = match if is_better else match[::-1]
                beaten_by[winner].append(loser)
                field.append(winner)
            field += bye
        return field[0]

    def plan() -> Any:
        # The draw follows the rows' digests, so their order neither favours any nor changes the questions.
        best, field = list[int](), sorted(range(len(items)), key=rounds.keys.__getitem__)
        while len(best) < places and (winner := knockout(field)) is not None:
            best.append(winner)
            field = beaten_by.pop(winner, [])
        return rows_at(items.source, best) if items.library else [items.plain[position] for position in best]

    calls = places and len(items) - 1 + (places - 1) * math.ceil(math.log2(len(items)) - 1)
    return rounds.perform(calls, plan)
