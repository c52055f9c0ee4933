"""Follows the calls and jobs that are under way, and describes them as progress bars."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kedi_lang.model.events import ArmState, CallFinished, CallRecord, CallStarted, Event, GroupChanged, Progress
from kedi_lang.reports.figures import counted, duration, joined
from kedi_lang.reports.parts import Line
from kedi_lang.reports.text import QUIET, escaped

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType

_JOBS_SHOWN = 5
_ARMS_SHOWN = 12
_SECONDS_BEFORE_FORECAST = 3
# The pace of the last while, since rows that the store answers make the start of a job look fast.
_DRAWINGS_REMEMBERED = 300
_WIDEST_BAR = 24


@dataclass(frozen=True, slots=True)
class Bar:
    text: str
    done: int
    total: int | None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table

        drawn = Table.grid(Column(width=min(_WIDEST_BAR, options.max_width // 5)), Column(), padding=(0, 1))
        drawn.add_row(ProgressBar(self.total, self.done), Line(self.text))
        yield drawn

    def html(self) -> str:
        reached = f' value="{self.done}" max="{self.total}"' if self.total else ""
        bar = f'<progress{reached} style="width:12em;margin-right:0.6em;vertical-align:middle"></progress>'
        return f'<div>{bar}<span style="{QUIET}">{escaped(self.text)}</span></div>'


class Activity:
    def __init__(self) -> None:
        self.calls: dict[CallRecord, None] = {}
        self.jobs: dict[str, _Job] = {}
        self.groups: dict[object, tuple[ArmState, ...]] = {}
        self.calls_finished = 0

    def notify(self, event: Event, now: float) -> None:
        match event:
            case CallStarted(call):
                self.calls[call] = None
            case CallFinished(call) if call in self.calls:
                del self.calls[call]
                self.calls_finished += 1
            case GroupChanged(group, ()):
                self.groups.pop(group, None)
            case GroupChanged(group, arms):
                self.groups[group] = arms
            case Progress(label, finished=True):
                self.jobs.pop(label, None)
            case Progress(label):
                self.jobs.setdefault(label, _Job(event, now)).reported = event

    def job_bars(self, now: float) -> list[Bar]:
        holdup = self._holdup()
        return [job.bar(now, holdup) for job in list(self.jobs.values())[:_JOBS_SHOWN]]

    def arm_lines(self) -> Iterator[Line]:
        arms = [arm for group in self.groups.values() for arm in group]
        for arm in arms[:_ARMS_SHOWN]:
            interrupts = arm.interrupts and counted(arm.interrupts, "interrupt")
            text = joined(f"{arm.task} ({arm.subagent}): {arm.status.replace('_', ' ')}", interrupts)
            yield Line(text, "warning" if arm.status in ("failed", "timed_out") else "quiet")
        if rest := Counter(arm.status.replace("_", " ") for arm in arms[_ARMS_SHOWN:]):
            yield Line("and " + ", ".join(f"{count:,} more {status}" for status, count in rest.items()), "quiet")

    def of_calls(self, seconds: float) -> Bar | Line:
        total, waited = self.calls_finished + len(self.calls), duration(seconds, is_rough=True)
        model = next((call.model for call in self.calls if call.model), "the model")
        if total == 1:
            return Line(joined(f"Waiting for {model}", waited, self._holdup()), "quiet")
        text = joined(model, f"{self.calls_finished:,} of {counted(total, 'call')}", waited, self._holdup())
        # One call at a time gives no hint of how many will follow.
        return Bar(text, self.calls_finished, total if len(self.calls) > 1 else None)

    def _holdup(self) -> str:
        held = Counter(call.held_by for call in self.calls)
        return joined(
            held["rate limit"] and "waiting for a rate limit",
            held["failure"] and f"retrying {counted(held['failure'], 'call')}",
        )


class _Job:
    def __init__(self, reported: Progress, began: float) -> None:
        self.reported, self._began = reported, began
        self._seen: deque[tuple[float, int]] = deque(maxlen=_DRAWINGS_REMEMBERED)

    def bar(self, now: float, holdup: str) -> Bar:
        job = self.reported.now() if self.reported.now else self.reported
        self._seen.append((now, job.done))
        elapsed = duration(now - self._began, is_rough=True)
        return Bar(joined(job.label, _amount(job), job.detail, elapsed, self._left(job), holdup), job.done, job.total)

    def _left(self, job: Progress) -> str:
        (since, before), (now, done) = self._seen[0], self._seen[-1]
        if job.total is None or now - since < _SECONDS_BEFORE_FORECAST or not before < done < job.total:
            return ""
        seconds = (job.total - done) * (now - since) / (done - before)
        return f"about {duration(seconds, is_rough=True)} left" if seconds >= 1 else ""


def _amount(job: Progress) -> str:
    scale, unit = (1_000_000, "MB") if job.unit == "bytes" else (1, job.unit)
    counts = [count // scale for count in (job.done, job.total) if count is not None]
    return f"{' of '.join(f'{count:,}' for count in counts)} {unit.removesuffix('s') if counts[-1] == 1 else unit}"
