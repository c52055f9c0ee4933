"""A cell's calls as a timeline, each opening to what was sent and what came back."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from kedi_kernel.display.text import Bundle, note
from kedi_kernel.display.thumbnails import Thumbnails
from kedi_kernel.traces import CellTrace, Filter, Outcome, TracedCall
from kedi_lang.reports.drawing import UNWRAPPED, as_html, as_text
from kedi_lang.reports.figures import counted, dollars, duration, joined
from kedi_lang.reports.parts import Line, Table, picture_tag
from kedi_lang.reports.text import AMBER, BLUE, CODE, GREEN, GREY, QUIET, RED, ROOM, escaped, head, shortened, size

if TYPE_CHECKING:
    from rich.console import RenderableType

_COLUMNS = 30
_SHORTEST_SECTION = 600
_ROOM_FOR_MARKUP = ROOM * 4 // 5
_COLOURS: dict[Outcome, str] = {"running": BLUE, "replayed": GREEN, "failed": RED, "cancelled": AMBER}
_COLUMN = "display:inline-block;vertical-align:middle;white-space:nowrap;overflow:hidden"


def trace_bundle(trace: CellTrace, wanted: Filter) -> Bundle:
    calls, kept = trace.matching(wanted), len(trace.calls) + len(trace.further)
    lost = f"Only {kept:,} of the {trace.total:,} calls were kept." * (kept < trace.total)
    if not calls:
        return note(f"No call of cell {trace.number} matches. {lost}".strip())
    advice = "Choose others with --row R, --failed or --find TEXT." * (len(calls) < kept and not any(wanted))
    return _fitted(trace.number, calls, trace.total, f"{advice} {lost}".strip())


def _fitted(number: int, calls: Sequence[TracedCall], total: int, remark: str) -> Bundle:
    """To fit a display, long texts lose their middles first, and then the last calls that succeeded are left out."""
    calls = sorted(calls, key=lambda call: (call.outcome != "failed", call.reached_at))
    most = max((len(text) for call in calls for _, text in call.sections), default=0)
    while size(markup := as_html(drawing := _Timeline(number, calls, total, remark, most))) > _ROOM_FOR_MARKUP:
        if most > _SHORTEST_SECTION or len(calls) == 1:
            most = most * 2 // 3
        else:
            calls = calls[: len(calls) * 9 // 10]
    text, is_whole = head(as_text(drawing, width=UNWRAPPED), ROOM - size(markup))
    drawing.thumbnails = Thumbnails()
    markup = as_html(drawing) if any(call.pictures for call in calls) else markup
    return {"text/plain": text if is_whole else f"{text}\n[The display is cut at 100 KB.]", "text/html": markup}


class _Timeline:
    def __init__(self, number: int, calls: Sequence[TracedCall], total: int, remark: str, most_characters: int) -> None:
        self._calls, self._most = sorted(calls, key=attrgetter("reached_at")), most_characters
        self._start = min((call.reached_at for call in calls), default=0.0)
        self._seconds = max((call.finished_at for call in calls), default=0.0) - self._start
        amount = counted(total, "call") if len(calls) == total else f"{len(calls)} of {total:,} calls"
        self._title = joined(f"Cell In[{number}]", amount, duration(self._seconds))
        self.thumbnails: Thumbnails | None = None
        """Set once the text fits."""
        self._remarks = [Line(remark, "quiet")] if remark else []

    def __rich__(self) -> RenderableType:
        from rich.console import Group

        rows = Table(None, [(self._plain_bar(call), _summary(call), call.label) for call in self._calls])
        return Group(Line(self._title), rows, *self._remarks, *map(self._plain_details, self._calls))

    def html(self) -> str:
        shown = {"waiting": GREY} | {call.outcome: _COLOURS[call.outcome] for call in self._calls}
        legend = "".join(f' <span style="color:{hue};margin-left:1em">■</span> {name}' for name, hue in shown.items())
        parts = [f'<div style="{QUIET}">{self._title}{legend}</div>', *map(self._row, self._calls)]
        return "".join([*parts, *(line.html() for line in self._remarks)])

    def _shares(self, call: TracedCall) -> list[float]:
        """Where the call was reached, sent and finished, from 0 to 1."""
        return [(at - self._start) / (self._seconds or 1) for at in (call.reached_at, call.sent_at, call.finished_at)]

    def _plain_bar(self, call: TracedCall) -> str:
        reached, sent, finished = (min(round(share * _COLUMNS), _COLUMNS - 1) for share in self._shares(call))
        return (
            f"|{' ' * reached}{'.' * (sent - reached)}{'#' * (finished - sent + 1)}{' ' * (_COLUMNS - finished - 1)}|"
        )

    def _plain_details(self, call: TracedCall) -> Line:
        sections = (f"  {heading}:\n{textwrap.indent(text, '    ')}" for heading, text in self._sections(call))
        return Line("\n".join(["", _facts(call), *sections]))

    def _row(self, call: TracedCall) -> str:
        reached, sent, finished = (99 * share for share in self._shares(call))
        bar = _stretch(reached, sent - reached, GREY) + _stretch(0, finished - sent + 1, _COLOURS[call.outcome])
        sections = "".join(
            f'<div style="margin-top:0.6em"><b>{escaped(name)}</b></div><div>{escaped(text)}</div>'
            for name, text in self._sections(call)
        )
        if thumbnails := self.thumbnails:
            shown = (picture_tag(uri, name) for name, picture in call.pictures if (uri := thumbnails.of(picture)))
            sections = "".join(f'<div style="{_COLUMN};margin:0.6em 0.6em 0 0">{one}</div>' for one in shown) + sections
        return (
            f'<details><summary style="cursor:pointer"><span style="{_COLUMN};width:48%;text-overflow:ellipsis">'
            f'{escaped(call.label)}</span> <span style="{_COLUMN};width:30%">{bar}</span> '
            f'<small>{_summary(call)}</small></summary><div style="margin:0.3em 1.2em 0.8em;{CODE}">'
            f'<div style="{QUIET}">{escaped(_facts(call))}</div>{sections}</div></details>'
        )

    def _sections(self, call: TracedCall) -> list[tuple[str, str]]:
        return [(heading, shortened(text, self._most)) for heading, text in call.sections]


def _stretch(gap: float, width: float, colour: str) -> str:
    shape = f"display:inline-block;height:0.7em;margin-left:{gap:.1f}%;width:{width:.1f}%"
    return f'<span style="{shape};background:{colour}"></span>'


def _summary(call: TracedCall) -> str:
    return duration(call.finished_at - call.sent_at) + f" {call.outcome}" * (call.outcome != "running")


def _facts(call: TracedCall) -> str:
    usage = call.usage
    return joined(
        call.row is not None and f"row {call.row}",
        call.place,
        call.model,
        f"waited {duration(call.sent_at - call.reached_at)}",
        counted(call.requests, "request"),
        f"{counted(usage.input_tokens, 'token')} in, {usage.output_tokens:,} out",
        usage.cost and dollars(usage.cost),
    )
