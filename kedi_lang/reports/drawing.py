"""Draws the parts of a report for a terminal, as plain text or as HTML."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TextIO

from kedi_lang.reports.parts import Part
from kedi_lang.reports.text import block

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from kedi_lang.model.errors import KediError

_PLAIN_WIDTH = 120
UNWRAPPED = 1_000_000
"""A width that no line reaches."""


class Reportable:
    """A value that shows as a report: under `repr`, `print`, `rich.print` and in a notebook.

    A subclass gives `parts`. If it is a dataclass, it says `repr=False`.
    """

    __slots__ = ()

    def parts(self) -> Iterable[Part]:
        raise NotImplementedError

    def __rich__(self) -> RenderableType:
        from rich.console import Group

        return Group(*self.parts())

    def __repr__(self) -> str:
        return as_text(*self.parts())

    def _repr_html_(self) -> str:
        return as_html(*self.parts())


def as_text(*parts: Part, width: int = _PLAIN_WIDTH) -> str:
    """The same on every machine, whatever its terminal and environment, since nbval compares it."""
    drawn = io.StringIO()
    console = _console(drawn, width=width, height=1, color_system=None, legacy_windows=False, _environ={})
    console.print(*parts, sep="\n")
    return "\n".join(line.rstrip() for line in drawn.getvalue().removesuffix("\n").split("\n"))


def as_html(*parts: Part) -> str:
    """Takes its font and colours from the page, so it suits any theme."""
    return block("".join(part.html() for part in parts))


def show(*parts: Part, file: TextIO, wraps: bool = True) -> None:
    """In a terminal, to its width and in colour unless `NO_COLOR` is set. A pipe gets plain text.

    Without `wraps`, no line is broken, so that a path or a command in it can be copied and searched for.
    """
    if file.isatty():
        terminal(file).print(*parts, sep="\n", soft_wrap=not wraps)
    else:
        text, encoding = as_text(*parts, width=_PLAIN_WIDTH if wraps else UNWRAPPED), file.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


def show_error(error: KediError, *, file: TextIO, color: bool = True) -> None:
    if file.isatty():
        terminal(file, color=color).print(error, soft_wrap=True)
    else:
        print(error, file=file)


def terminal(file: TextIO, *, color: bool = True) -> Console:
    # Under NO_COLOR Rich itself would still write bold and dim.
    return _console(file, color_system="auto" if color and not os.environ.get("NO_COLOR") else None)


class LastLines:
    """The end of a terminal, drawn again and again. Rich's `Live` would take over `sys.stdout` and the cursor."""

    def __init__(self, file: TextIO) -> None:
        from rich.live_render import LiveRender

        self._console, self._lines = terminal(file), LiveRender("")

    def draw(self, *parts: RenderableType) -> None:
        from rich.console import Group

        if self._console.is_interactive:
            self._lines.set_renderable(Group(*parts))
            self._console.print(self._lines.position_cursor(), self._lines)

    def erase(self) -> None:
        self._console.control(self._lines.position_cursor())


def _console(file: TextIO, **options: Any) -> Console:
    from rich.console import Console

    return Console(file=file, force_jupyter=False, markup=False, emoji=False, highlight=False, **options)
