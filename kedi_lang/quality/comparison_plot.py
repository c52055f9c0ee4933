"""Plots score against cost. It is made of boxes, since JupyterLab drops SVG from a notebook that is not trusted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

from kedi_lang.reports.text import AMBER, BLUE, GREEN, GREY, RED, brief, escaped

if TYPE_CHECKING:
    from rich.console import RenderableType

# In pixels.
_LEFT, _TOP, _WIDTH, _HEIGHT, _BELOW, _NAMES, _LINE, _DOT = 44, 28, 400, 170, 44, 170, 16, 10
_MOST_POINTS = 30


class Point(NamedTuple):
    name: str
    cost: float
    score: float
    low: float
    high: float


@dataclass(frozen=True)
class Plot:
    points: Sequence[Point]
    caption: str
    written: Callable[[float], str]

    def __rich__(self) -> RenderableType:
        """Nothing: the table has the same figures."""
        from rich.console import Group

        return Group()

    def html(self) -> str:
        size = f"width:{_LEFT + _WIDTH + _NAMES}px;height:{_TOP + _HEIGHT + _BELOW}px"
        style = f"position:relative;{size};margin-top:8px;font-size:12px;line-height:{_LINE}px"
        return f'<div role="img" title="Score against cost" style="{style}">{"".join(self._boxes())}</div>'

    def _boxes(self) -> Iterator[str]:
        points = sorted(self.points, key=lambda point: -point.score)[:_MOST_POINTS]
        bottom = math.floor(min(point.low for point in points) * 10)
        top = max(math.ceil(max(point.high for point in points) * 10), bottom + 1)
        dearest = max(point.cost for point in points)

        def height_of(score: float) -> float:
            return _TOP + _HEIGHT * (top - score * 10) / (top - bottom)

        yield _box(0, 0, "opacity:0.7", "score, with its 95% interval")
        for tenth in range(top, bottom - 1, -1 if top - bottom < 7 else -2):
            y = height_of(tenth / 10)
            yield _box(_LEFT, y, f"width:{_WIDTH}px;border-top:1px solid {GREY};opacity:0.3")
            yield _box(0, y - _LINE / 2, f"width:{_LEFT - 8}px;text-align:right;opacity:0.7", f"{tenth * 10}%")
        centred, inset = "text-align:center;opacity:0.7", 2 * _DOT
        for part in (0, 0.5, 1) if dearest else (0,):
            x = _LEFT + inset + part * (_WIDTH - 2 * inset)
            yield _box(x - 50, _TOP + _HEIGHT + 6, f"width:100px;{centred}", self.written(part * dearest))
        yield _box(_LEFT, _TOP + _HEIGHT + 6 + _LINE, f"width:{_WIDTH}px;{centred}", self.caption)
        bars: list[float] = []
        names: list[tuple[float, float]] = []
        for point, colour in zip(points, cycle((BLUE, AMBER, GREEN, RED, GREY))):
            x, y = _LEFT + inset + (_WIDTH - 2 * inset) * point.cost / (dearest or 1), height_of(point.score)
            # Equal costs would hide one bar behind another, and equal scores one name.
            while any(abs(x - other) < 3 for other in bars):
                x += 3
            name_y = y
            for other_x, other_y in sorted(names, key=lambda place: place[1]):
                if abs(x - other_x) < _NAMES / 2 and abs(name_y - other_y) < _LINE - 2:
                    name_y = other_y + _LINE - 2
            bars.append(x)
            names.append((x, name_y))
            length, fill = height_of(point.low) - height_of(point.high), f"background-color:{colour}"
            yield _box(x - 1, height_of(point.high), f"width:2px;height:{length:.0f}px;{fill};opacity:0.6")
            yield _box(x - _DOT / 2, y - _DOT / 2, f"width:{_DOT}px;height:{_DOT}px;border-radius:{_DOT}px;{fill}")
            yield _box(x + _DOT + 2, name_y - _LINE / 2, f"color:{colour};font-weight:bold", brief(point.name, 24))


def _box(left: float, top: float, style: str, text: str = "") -> str:
    place = f"position:absolute;left:{max(left, 0):.0f}px;top:{top:.0f}px;white-space:nowrap"
    return f'<div style="{place};{style}">{escaped(text)}</div>'
