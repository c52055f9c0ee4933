"""Draws the parts of a report for a terminal, as plain text or as HTML."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any

from kedi_lang.reports.parts import Part
from kedi_lang.reports.text import block

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_PLAIN_WIDTH = 120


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
    return "\n".join(line.rstrip(" ") for line in drawn.getvalue().removesuffix("\n").split("\n"))


def as_html(*parts: Part) -> str:
    """Takes its font and colours from the page, so it suits any theme."""
    return block("".join(part.html() for part in parts))


def show(*parts: Part, file: IO[str]) -> None:
    """In a terminal, to its width and in colour unless `NO_COLOR` is set. A pipe gets plain text."""
    if file.isatty():
        terminal(file).print(*parts, sep="\n")
    else:
        print(as_text(*parts), file=file)


def terminal(file: IO[str]) -> Console:
    return _console(file)


def _console(file: IO[str], **options: Any) -> Console:
    from rich.console import Console

    return Console(file=file, force_jupyter=False, markup=False, emoji=False, highlight=False, **options)
