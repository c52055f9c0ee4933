"""How an error reads: its frames, each with the place marked in its line, then its cause and a hint."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from kedi_lang.model.secrets import redact
from kedi_lang.model.source import Span
from kedi_lang.model.trace import KediTraceFrame, printable

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions
    from rich.text import Text

_INDENT, _GAP = "    ", "..."
_WIDEST_EXCERPT, _NARROWEST_EXCERPT = 160, 8
# What fits in a notebook that has half of a laptop's screen.
_NEVER_WRAPPED = 64
_REPEATS_SHOWN = 3
_LONGEST_TRACE = 30
_LONGEST_MESSAGE = 4000

Pieces: TypeAlias = list[tuple[str, str]]
"""One line, as texts with their Rich styles."""


class Excerpt(NamedTuple):
    """A line of source, with the place underlined in it and carets below."""

    line: str
    span: Span

    def drawn(self, room: int) -> list[Pieces]:
        """At most `room` columns of the line, around the place."""
        if not (line := self.line.rstrip()):
            return []
        indent = len(line) - len(line.lstrip())
        start = max(indent, min(self.span.column, len(line)))
        end = max(start, self.span.end_column) if self.span.end_line == self.span.line else len(line)
        # Keys are hidden before the line is cut, which could leave half of one.
        start, end, line = len(redact(line[:start])), len(redact(line[:end])), redact(line)
        near = line[indent:start][-room - 1 :], line[start:end][: room + 1], line[end : end + room + 1]
        before, place, after = whole = tuple(printable(text).replace("\t", " ") for text in near)
        if _width("".join(whole)) > room:
            before = _cropped(before[::-1], max(room // 2, room - _width(place + after)))[::-1]
            place = _cropped(place, room - _width(before))
            after = _cropped(after, room - _width(before + place))
        lead = _INDENT + _GAP * (before != whole[0]) + before
        tail = after + _GAP * ((place, after) != whole[1:])
        carets = "^" * max(1, _width(place))
        return [[(lead, ""), (place, "bold underline"), (tail, "")], [(" " * _width(lead), ""), (carets, "red")]]


TracebackLine: TypeAlias = Pieces | Excerpt


class Traceback:
    def __init__(self, lines: Iterable[TracebackLine]) -> None:
        self._lines = list(lines)

    def plain(self) -> str:
        return "\n".join("".join(text for text, _ in line) for line in self._laid_out(_WIDEST_EXCERPT))

    def coloured(self) -> str:
        """For a notebook, which wraps lines at a width that the kernel cannot know."""
        from rich.color import ColorSystem
        from rich.style import Style

        return "\n".join(
            "".join(
                Style.parse(style or "none").render(text, color_system=ColorSystem.STANDARD) for text, style in line
            )
            for line in self._laid_out(_WIDEST_EXCERPT, may_wrap=True)
        )

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        from rich.text import Text

        room = options.max_width - len(_INDENT) - 2 * len(_GAP) - 1
        for line in self._laid_out(min(max(room, _NARROWEST_EXCERPT), _WIDEST_EXCERPT)):
            yield Text.assemble(*line)

    def _laid_out(self, room: int, *, may_wrap: bool = False) -> Iterator[Pieces]:
        for line in self._lines:
            if not isinstance(line, Excerpt):
                yield line
            elif drawn := line.drawn(room):
                (lead, _), (place, style), (tail, _) = source = drawn[0]
                if may_wrap and _width(lead + place + tail) > _NEVER_WRAPPED:
                    # Carets would stand under the wrong place. What is missing has no text to underline.
                    yield source if place.strip() else [(lead, ""), (place or "◂", style), (tail, "")]
                else:
                    yield from drawn


def heading(title: str, place: str) -> Pieces:
    return [("  ", ""), (_safe(title), "bold"), (f", {_safe(place)}", "")]


def frame_lines(frames: Iterable[KediTraceFrame]) -> list[TracebackLine]:
    """Frames outermost first, with long runs of recursion folded."""
    blocks: list[list[TracebackLine]] = []
    for frame, equals in itertools.groupby(frames):
        count = len(list(equals))
        where = heading(frame.title, f"line {frame.span.line}, in {frame.label}")
        blocks += [[where, Excerpt(frame.source_snippet, frame.span)]] * min(count, _REPEATS_SHOWN)
        if count > _REPEATS_SHOWN:
            blocks.append([[(f"  [the frame above repeats {count - _REPEATS_SHOWN} more times]", "")]])
    if len(blocks) > _LONGEST_TRACE:
        kept = _LONGEST_TRACE // 2
        blocks[kept:-kept] = [[[(f"  [{len(blocks) - 2 * kept} more frames]", "")]]]
    return [line for block in blocks for line in block]


def conclusion(name: str, message: str = "", hint: str | None = None) -> Iterator[Pieces]:
    if len(message) > _LONGEST_MESSAGE:
        message = f"{redact(message)[:_LONGEST_MESSAGE]}... ({len(message):,} characters in all)"
    yield [(_safe(name), "red"), (message and f": {_safe(message)}", "")]
    if hint:
        yield [("Hint", "green"), (f": {_safe(hint)}", "")]


def _safe(text: str) -> str:
    return printable(redact(text))


def _cropped(text: str, room: int) -> str:
    while _width(text) > room:
        text = text[: min(len(text) - 1, 2 * room)]
    return text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
