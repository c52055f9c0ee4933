"""What a cell shows while it waits: text as it streams in, tools as they are used, and progress."""

from __future__ import annotations

import re
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from kedi_kernel.display.additions import compared_as
from kedi_kernel.display.text import Bundle, bundle_of, note
from kedi_lang.model.events import CallFinished, CallRecord, Event, Notice, TextArrived, ToolUsed
from kedi_lang.model.secrets import redact
from kedi_lang.reports.activity import Activity, Bar
from kedi_lang.reports.parts import Line
from kedi_lang.reports.text import ROOM, block, brief, safe, shortened

_SECONDS_BEFORE_FIRST = 0.2
_SECONDS_BETWEEN = 0.11
_FEW_CALLS = 3
_NOTICES_APART = 3
_LATEST_LINES = 5
_LATEST_WIDTH = 200
_STREAM_SHOWN = 2000
_STREAM_LINES = 20
_CUT_REPLY_KEPT = ROOM // 10
# A key is recognized only once all of it has come, so a long last word waits until it ends.
_UNFINISHED_WORD = re.compile(r"(?<![\w-])[\w-]{8,}\Z", re.ASCII)


class LiveView:
    """One display that is updated in place. It ends up empty, so that a saved notebook equals a headless run."""

    def __init__(self, publisher: Any) -> None:
        self._publisher = publisher
        self._shown: list[str] = []
        self._streams: defaultdict[CallRecord, list[str]] = defaultdict(list)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._activity = Activity()
        self._latest: deque[str] = deque(maxlen=_LATEST_LINES)
        self._notices = self._cut_replies = 0
        self._began: float | None = None
        self._due = 0.0
        self._panel: str | None = None
        self._drawn: Bundle = {}

    def notify(self, event: Event) -> None:
        self._activity.notify(event, now := time.monotonic())
        match event:
            case TextArrived(call, text) if call in self._activity.calls:
                self._streams[call].append(text)
            case CallFinished(call):
                # The stumps of a table's rows would tell nothing.
                if (pieces := self._streams.pop(call, None)) and call.is_cancelled and call.row is None:
                    self._keep_cut_reply("".join(pieces))
            case ToolUsed(_, name, arguments):
                self._latest.append(brief(f"{name} {arguments}", _LATEST_WIDTH))
            case Notice(text) if self._notices < _NOTICES_APART:
                # A console ignores updates, so it hears of a download only from a display of its own.
                self._notices += 1
                self._add(note(text))
            case Notice(text):
                self._latest.append(brief(text, _LATEST_WIDTH))
        self._draw_if_due(now)

    def clear(self) -> None:
        for display_id in self._shown:
            self._update(display_id, {})
        self._shown.clear()
        self._start_afresh()

    def _keep_cut_reply(self, text: str) -> None:
        self._cut_replies += 1
        if self._cut_replies <= _FEW_CALLS:
            reply = Line(shortened(_whole_words(text), _CUT_REPLY_KEPT) + "…", "code")
            mark = Line("[The reply is cut here: its call was cancelled.]", "warning")
            self._publisher.publish(bundle_of(reply, mark), compared_as({}))

    def _draw_if_due(self, now: float) -> None:
        is_busy = bool(self._activity.calls or self._activity.jobs or self._activity.groups)
        if self._began is None:
            if is_busy:
                self._began, self._due = now, now + _SECONDS_BEFORE_FIRST
        elif not is_busy and self._drawn and now >= self._due:
            # Python code may run for long after its last call, and must not seem to wait for a model.
            self._redraw({}, now)
        elif is_busy and now >= self._due:
            status: list[Line | Bar] = [*self._activity.job_bars(now)]
            status += [self._activity.of_calls(now - self._began)] if self._activity.calls and not status else []
            status[:0] = self._activity.arm_lines()
            if self._panel is None:
                # A console prints this first form for good, so it holds no half of a reply.
                self._drawn = _panel(status)
                self._panel, self._due = self._add(self._drawn), now + _SECONDS_BETWEEN
            else:
                self._redraw(_panel([*self._details(), *status]), now)

    def _redraw(self, bundle: Bundle, now: float) -> None:
        self._due = now + _SECONDS_BETWEEN
        if self._panel is not None and bundle != self._drawn:
            self._drawn = bundle
            self._update(self._panel, bundle)

    def _details(self) -> Iterator[Line]:
        yield from (Line(line, "quiet") for line in self._latest)
        if len(self._activity.calls) <= _FEW_CALLS:
            ends = (_end_of("".join(pieces[-2 * _STREAM_SHOWN :])) for pieces in self._streams.values())
            yield from (Line(end, "code") for end in ends if end)

    def _add(self, bundle: Bundle) -> str:
        self._shown.append(display_id := uuid.uuid4().hex)
        self._publisher.publish(bundle, transient={"display_id": display_id})
        return display_id

    def _update(self, display_id: str, bundle: Bundle) -> None:
        self._publisher.publish(bundle, transient={"display_id": display_id}, update=True)


def _panel(parts: Sequence[Line | Bar]) -> Bundle:
    """The plain form is the words alone: only a console shows it, once, where a bar would never move."""
    words = "\n".join(safe(part.text) for part in parts)
    return {"text/plain": words, "text/html": block("".join(part.html() for part in parts))}


def _whole_words(text: str) -> str:
    return _UNFINISHED_WORD.sub("", redact(text))


def _end_of(text: str) -> str:
    text = _whole_words(text[-2 * _STREAM_SHOWN :])
    end = "\n".join(text[-_STREAM_SHOWN:].split("\n")[-_STREAM_LINES:])
    return end if end == text else f"…{end}"
