"""What a cell shows while it waits: text as it streams in, tools as they are used, and progress."""

from __future__ import annotations

import re
import time
import uuid
from collections import deque
from collections.abc import Iterator
from typing import Any

from kedi_kernel.display.text import Bundle, note
from kedi_lang.model.events import (
    CallFinished,
    CallRecord,
    CallStarted,
    Event,
    Notice,
    Progress,
    TextArrived,
    ToolUsed,
)
from kedi_lang.model.secrets import redact
from kedi_lang.reports.text import CODE, QUIET, block, escaped, safe

_SECONDS_BEFORE_FIRST = 0.2
_SECONDS_BETWEEN = 0.11
_FEW_CALLS = 3
_NOTICES_APART = 3
_ACTIVITY_LINES = 5
_ACTIVITY_WIDTH = 200
_STREAM_SHOWN = 2000
_STREAM_LINES = 20
# A key is recognized only once all of it has come, so a long last word waits until it ends.
_UNFINISHED_WORD = re.compile(r"(?<![\w-])[\w-]{8,}\Z", re.ASCII)


class LiveView:
    """One display that is updated in place. It ends up empty, so that a saved notebook equals a headless run."""

    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher
        self._shown: list[str] = []
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._streams: dict[CallRecord, str] = {}
        """The calls under way, each with the end of its text."""
        self._jobs: dict[str, Progress] = {}
        self._activity: deque[str] = deque(maxlen=_ACTIVITY_LINES)
        self._finished = self._notices = 0
        self._began: float | None = None
        self._due = 0.0
        self._panel: str | None = None
        self._drawn: Bundle = {}

    def notify(self, event: Event) -> None:
        match event:
            case CallStarted(call):
                self._streams[call] = ""
            case TextArrived(call, text) if call in self._streams:
                self._streams[call] = (self._streams[call] + text)[-2 * _STREAM_SHOWN :]
            case CallFinished(call):
                self._finished += self._streams.pop(call, None) is not None
            case ToolUsed(_, name, arguments):
                self._activity.append(" ".join(redact(f"{name} {arguments}")[:_ACTIVITY_WIDTH].split()))
            case Progress(label, finished=True):
                self._jobs.pop(label, None)
            case Progress(label):
                self._jobs[label] = event
            case Notice(text) if self._notices < _NOTICES_APART:
                # A console ignores updates, so it hears of a download only from a display of its own.
                self._notices += 1
                self._add(note(text))
            case Notice(text):
                self._activity.append(redact(text)[:_ACTIVITY_WIDTH])
        self._draw_if_due()

    def clear(self) -> None:
        for display_id in self._shown:
            self._update(display_id, {})
        self._shown.clear()
        self._start_afresh()

    def _draw_if_due(self) -> None:
        now, is_busy = time.monotonic(), bool(self._streams or self._jobs)
        if self._began is None:
            if is_busy:
                self._began, self._due = now, now + _SECONDS_BEFORE_FIRST
        elif not is_busy and self._drawn and now >= self._due:
            # Python code may run for long after its last call, and must not seem to wait for a model.
            self._redraw({}, now)
        elif is_busy and now >= self._due:
            status = self._status(now - self._began)
            if self._panel is None:
                # A console prints this first form for good, so it holds no half of a reply.
                self._drawn = _bundle([status])
                self._panel, self._due = self._add(self._drawn), now + _SECONDS_BETWEEN
            else:
                self._redraw(_bundle([*self._details(), status]), now)

    def _redraw(self, bundle: Bundle, now: float) -> None:
        self._due = now + _SECONDS_BETWEEN
        if self._panel is not None and bundle != self._drawn:
            self._drawn = bundle
            self._update(self._panel, bundle)

    def _details(self) -> Iterator[tuple[str, str]]:
        for line in self._activity:
            yield safe(line), f'<div style="{CODE};{QUIET}">{escaped(line)}</div>'
        if len(self._streams) <= _FEW_CALLS:
            for text in filter(None, map(_end_of_stream, self._streams.values())):
                yield safe(text), f'<div style="{CODE};margin-bottom:0.4em">{escaped(text)}</div>'

    def _status(self, seconds: float) -> tuple[str, str]:
        if self._jobs:
            bars = [_bar(_describe(job), job.done, job.total) for job in list(self._jobs.values())[:_ACTIVITY_LINES]]
            return "\n".join(text for text, _ in bars), "".join(markup for _, markup in bars)
        total = self._finished + len(self._streams)
        model = next((call.model for call in self._streams if call.model), "the model")
        if total == 1:
            text = f"Waiting for {model} · {seconds:.0f} s"
            return safe(text), f'<div style="{QUIET}">{escaped(text)}</div>'
        # One call at a time gives no hint of how many will follow.
        known_total = total if len(self._streams) > 1 else None
        return _bar(f"{model} · {self._finished:,} of {total:,} calls · {seconds:.0f} s", self._finished, known_total)

    def _add(self, bundle: Bundle) -> str:
        self._shown.append(display_id := uuid.uuid4().hex)
        self._publisher.publish(bundle, transient={"display_id": display_id})
        return display_id

    def _update(self, display_id: str, bundle: Bundle) -> None:
        self._publisher.publish(bundle, transient={"display_id": display_id}, update=True)


def _bundle(parts: list[tuple[str, str]]) -> Bundle:
    return {"text/plain": "\n".join(text for text, _ in parts), "text/html": block("".join(html for _, html in parts))}


def _end_of_stream(text: str) -> str:
    text = _UNFINISHED_WORD.sub("", redact(text))
    end = "\n".join(text[-_STREAM_SHOWN:].split("\n")[-_STREAM_LINES:])
    return end if end == text else f"…{end}"


def _describe(job: Progress) -> str:
    scale, unit = (1_000_000, "MB") if job.unit == "bytes" else (1, job.unit)
    amount = " of ".join(f"{count // scale:,}" for count in (job.done, job.total) if count is not None)
    return " · ".join(filter(None, (job.label, f"{amount} {unit}", job.detail)))


def _bar(text: str, done: int, total: int | None) -> tuple[str, str]:
    reached = f' value="{done}" max="{total}"' if total else ""
    bar = f'<progress{reached} style="width:12em;margin-right:0.6em;vertical-align:middle"></progress>'
    return safe(text), f'<div>{bar}<span style="{QUIET}">{escaped(text)}</span></div>'
