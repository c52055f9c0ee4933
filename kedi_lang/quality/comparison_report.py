"""How a comparison reads. It holds no times, since nbval compares it between runs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from kedi_lang.quality.comparison_plot import Plot, Point
from kedi_lang.quality.scoring import Marked, Score
from kedi_lang.quality.statistics import LEVEL, difference
from kedi_lang.reports.figures import counted, dollars, share
from kedi_lang.reports.parts import Line, Part, Table
from kedi_lang.reports.text import brief


def report_of(marked: Mapping[str, Marked], *, is_equality: bool) -> Iterator[Part]:
    marked = {brief(str(name), 200): one for name, one in marked.items()}
    scores, first = {name: one.score for name, one in marked.items()}, next(iter(marked.values()))
    yield Line(f"{counted(len(marked), 'variant')} on {counted(len(first.marks), 'row')}", "strong")
    yield _table_of_scores(scores)
    if fields := dict.fromkeys(field for score in scores.values() for field in score.fields):
        shares = (
            [str(field), *(share(one.fields[field].score) if field in one.fields else "-" for one in scores.values())]
            for field in fields
        )
        yield Table(["field", *scores], shares, numbers=range(1, len(scores) + 1))
    yield from _verdicts(marked)
    if is_equality and first.whole.kind.choices:
        ((label, count),) = Counter(map(repr, first.whole.wanted)).most_common(1)
        yield Line(f"Always answering {brief(label, 60)} would score {share(count / len(first.marks))}.")
    for name, one in marked.items():
        if errors := one.answers.errors:
            # Its message is worded otherwise in a replay.
            cause = errors[min(errors)].cause_name
            text = f"{name} failed on {counted(len(errors), 'row')}, first with {cause}. See .mistakes({name!r})."
            yield Line(text, "warning")
    if len(scores) > 1:
        yield _plot(scores)


def _table_of_scores(scores: Mapping[str, Score]) -> Table:
    rows = [
        {
            "variant": name,
            "score": share(one.score),
            "95% interval": f"{share(one.low)} to {share(one.high)}",
            "macro F1": "-" if one.macro_f1 is None else f"{one.macro_f1:.3f}",
            "failed": f"{one.failed:,}",
            "calls": f"{one.calls:,}",
            "tokens": f"{one.tokens:,}",
            "cost": "-" if one.cost is None else dollars(one.cost),
        }
        for name, one in scores.items()
    ]
    heads = [head for head in rows[0] if head != "macro F1" or any(row[head] != "-" for row in rows)]
    return Table(heads, ([row[head] for head in heads] for row in rows), numbers=range(1, len(heads)))


def _verdicts(marked: Mapping[str, Marked]) -> Iterator[Line]:
    best, *others = sorted(marked, key=lambda name: -marked[name].score.score)
    # The best of several is ahead by luck more often than one of two is, so each pair gets its part of the level.
    level = LEVEL / max(math.comb(len(marked), 2), 1)
    for other in others:
        found = difference(marked[best].marks, marked[other].marks)
        span = f"95% interval {found.low * 100:+.1f} to {found.high * 100:+.1f}"
        if abs(found.delta) < 1e-9:
            yield Line(f"{best} and {other} score the same ({span} points).")
            continue
        chance = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.2g}"
        facts = f"{best} is {found.delta * 100:.1f} points ahead of {other} ({span}, {chance})."
        if found.p < level:
            yield Line(f"{facts} That is unlikely to be chance.")
        else:
            yield Line(f"{facts} {f'Among {len(marked)} variants, that' if found.p < LEVEL else 'That'} may be noise.")


def _plot(scores: Mapping[str, Score]) -> Plot:
    costs = [one.cost for one in scores.values()]
    if None not in costs and any(costs):
        points = [Point(name, one.cost or 0.0, one.score, one.low, one.high) for name, one in scores.items()]
        return Plot(points, "cost", dollars)
    # The embedded classifier counts no tokens.
    unit = "tokens" if all(one.tokens or not one.calls for one in scores.values()) else "calls"
    points = [Point(name, getattr(one, unit), one.score, one.low, one.high) for name, one in scores.items()]
    reason = "a price is not known" if None in costs else "all are free"
    return Plot(points, f"cost in {unit}, as {reason}", lambda count: f"{count:,.0f}")
