"""A cell's calls as a timeline, each opening to what was sent and what came back."""

from __future__ import annotations

import textwrap
from operator import attrgetter

from kedi_kernel.display.text import Bundle
from kedi_kernel.display.usage import dollars
from kedi_kernel.traces import CellTrace, TracedCall
from kedi_lang.reports.figures import counted
from kedi_lang.reports.text import CODE, QUIET, ROOM, block, escaped, head, shortened, size

_COLUMNS = 30
_LABEL_WIDTH = 60
_SHORTEST_SECTION = 600
_ROOM_FOR_MARKUP = ROOM * 4 // 5
# Middle tones, which stand out on a white page and on a black one.
_WAITING, _RUNNING, _REPLAYED, _FAILED = "#999999", "#3b8eea", "#2ea67a", "#e5534b"
_COLUMN = "display:inline-block;width:38%;vertical-align:middle;white-space:nowrap;overflow:hidden"


def timeline(trace: CellTrace) -> Bundle:
    """To fit a display, long texts lose their middles first, and then the last calls that succeeded are left out."""
    calls = sorted(trace.calls, key=lambda call: (not call.has_failed, call.reached_at))
    most = max((len(text) for call in calls for _, text in call.sections), default=0)
    while size(markup := (drawing := _Timeline(trace, calls, most)).markup()) > _ROOM_FOR_MARKUP:
        if most > _SHORTEST_SECTION or len(calls) == 1:
            most = most * 2 // 3
        else:
            calls = calls[: len(calls) * 9 // 10]
    text, is_whole = head(drawing.text(), ROOM - size(markup))
    return {"text/plain": text if is_whole else f"{text}\n[The display is cut at 100 KB.]", "text/html": markup}


class _Timeline:
    def __init__(self, trace: CellTrace, calls: list[TracedCall], most_characters: int) -> None:
        self._calls, self._most = sorted(calls, key=attrgetter("reached_at")), most_characters
        self._start = min((call.reached_at for call in calls), default=0.0)
        self._seconds = max((call.finished_at for call in calls), default=0.0) - self._start
        amount = counted(len(calls), "call") if len(calls) == trace.total else f"{len(calls)} of {trace.total:,} calls"
        self._title = f"Cell In[{trace.number}] · {amount} · {self._seconds:.2f} s"

    def text(self) -> str:
        rows = [f"{self._plain_bar(call)} {_summary(call)}  {_label(call)}" for call in self._calls]
        return "\n".join([self._title, *rows, *map(self._plain_details, self._calls)])

    def markup(self) -> str:
        swatches = (("waiting", _WAITING), ("running", _RUNNING), ("replayed", _REPLAYED), ("failed", _FAILED))
        legend = "".join(f' <span style="color:{colour};margin-left:1em">■</span> {name}' for name, colour in swatches)
        return block(f'<div style="{QUIET}">{self._title}{legend}</div>' + "".join(map(self._row, self._calls)))

    def _shares(self, call: TracedCall) -> list[float]:
        """Where the call was reached, sent and finished, from 0 to 1."""
        return [(at - self._start) / (self._seconds or 1) for at in (call.reached_at, call.sent_at, call.finished_at)]

    def _plain_bar(self, call: TracedCall) -> str:
        reached, sent, finished = (min(round(share * _COLUMNS), _COLUMNS - 1) for share in self._shares(call))
        return f"|{' ' * reached + '.' * (sent - reached) + '#' * (finished - sent + 1):<{_COLUMNS}}|"

    def _plain_details(self, call: TracedCall) -> str:
        sections = (f"  {heading}:\n{textwrap.indent(text, '    ')}" for heading, text in self._sections(call))
        return "\n".join(["", _facts(call), *sections])

    def _row(self, call: TracedCall) -> str:
        reached, sent, finished = (99 * share for share in self._shares(call))
        colour = _FAILED if call.has_failed else _REPLAYED if call.is_replayed else _RUNNING
        bar = _stretch(reached, sent - reached, _WAITING) + _stretch(0, finished - sent + 1, colour)
        sections = "".join(
            f'<div style="margin-top:0.6em"><b>{escaped(name)}</b></div><div>{escaped(text)}</div>'
            for name, text in self._sections(call)
        )
        return (
            f'<details><summary style="cursor:pointer"><span style="{_COLUMN};text-overflow:ellipsis">'
            f'{escaped(_label(call))}</span> <span style="{_COLUMN}">{bar}</span> <small>{_summary(call)}</small>'
            f'</summary><div style="margin:0.3em 1.2em 0.8em;{CODE}"><div style="{QUIET}">{escaped(_facts(call))}</div>'
            f"{sections}</div></details>"
        )

    def _sections(self, call: TracedCall) -> list[tuple[str, str]]:
        return [(heading, shortened(text, self._most)) for heading, text in call.sections]


def _stretch(gap: float, width: float, colour: str) -> str:
    shape = f"display:inline-block;height:0.7em;margin-left:{gap:.1f}%;width:{width:.1f}%"
    return f'<span style="{shape};background:{colour}"></span>'


def _label(call: TracedCall) -> str:
    line = " ".join(call.line.split())
    return line if len(line) <= _LABEL_WIDTH else f"{line[: _LABEL_WIDTH - 1]}…"


def _summary(call: TracedCall) -> str:
    mark = " failed" if call.has_failed else " replayed" if call.is_replayed else ""
    return f"{call.finished_at - call.sent_at:.2f} s{mark}"


def _facts(call: TracedCall) -> str:
    usage = call.usage
    facts = (
        call.place,
        call.model,
        f"waited {call.sent_at - call.reached_at:.2f} s",
        counted(call.requests, "request"),
        f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out",
        dollars(usage.cost),
    )
    return " · ".join(filter(None, facts))
