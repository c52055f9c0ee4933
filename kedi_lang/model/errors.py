"""The errors of a Kedi program. Each gives a place, a cause and, where one is known, a next step."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from traceback import StackSummary
from typing import TYPE_CHECKING, Any

from kedi_lang.model.secrets import redact
from kedi_lang.model.source import Diagnostic, Source
from kedi_lang.model.trace import KediTraceFrame
from kedi_lang.reports.tracebacks import Excerpt, Traceback, TracebackLine, conclusion, frame_lines, heading

if TYPE_CHECKING:
    from rich.console import ConsoleRenderable

_DIAGNOSTICS_SHOWN = 5


class KediError(Exception):
    """The base of every error that Kedi reports about a program."""

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        self.message = redact(message)
        self.hint = hint
        super().__init__(self.message)

    def render(self, use_color: bool = False) -> str:
        """The error as a terminal shows it, with its place, its cause and any hint."""
        traceback = Traceback(self.lines())
        return traceback.coloured() if use_color else traceback.plain()

    def lines(self) -> Iterator[TracebackLine]:
        return conclusion(type(self).__name__, self.message, self.hint)

    def __rich__(self) -> ConsoleRenderable:
        return Traceback(self.lines())

    def __str__(self) -> str:
        return self.render()

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses have constructors of their own, so an error travels between processes as its attributes.
        return Exception.__new__, (type(self), self.message), vars(self)


class KediParseError(KediError):
    """Faults of syntax or structure. Nothing in the source has run."""

    def __init__(self, source: Source, diagnostics: Sequence[Diagnostic]) -> None:
        first = diagnostics[0]
        super().__init__(first.message, hint=first.hint)
        self.source = source
        self.diagnostics = tuple(diagnostics)
        self.path = source.name
        self.line = first.span.line
        self.column = first.span.column + 1
        self.source_line = source.line(self.line)

    def lines(self) -> Iterator[TracebackLine]:
        for fault in self.diagnostics[:_DIAGNOSTICS_SHOWN]:
            span = fault.span
            yield heading(self.source.title, f"line {span.line}, column {span.column + 1}")
            yield Excerpt(self.source.line(span.line), span)
            yield from conclusion(type(self).__name__, fault.message, fault.hint)
        if len(self.diagnostics) > _DIAGNOSTICS_SHOWN:
            yield [(f"...and {len(self.diagnostics) - _DIAGNOSTICS_SHOWN} more", "")]


class KediExecutionError(KediError):
    """A failure while running. It gathers frames on its way out of procedures and imports."""

    is_runaway = False
    """Calls are nested past the limit. That is never put off: going on would double the work at every level."""

    def __init__(self, message: str, *, hint: str | None = None, original: BaseException | None = None) -> None:
        super().__init__(message, hint=hint)
        self.original = original
        """The Python exception behind this error, if there was one."""
        self.frames: list[KediTraceFrame] = []
        """Kedi lines and the user's Python functions, outermost first."""
        self.python_traces: list[StackSummary] = []
        """The whole Python stack below each piece of embedded code, library frames included."""
        self.traced_depth = sys.maxsize
        """The shallowest call depth that already has its frame."""

    @property
    def cause_name(self) -> str:
        """The name of the class that the trace ends with."""
        return type(self.original or self).__name__

    @property
    def summary(self) -> str:
        """The class and the message, without the trace, as a table's `error` column has them."""
        return f"{self.cause_name}: {self.message}"

    def lines(self) -> Iterator[TracebackLine]:
        yield from frame_lines(self.frames)
        yield from conclusion(self.cause_name, self.message, self.hint)


class KediTypeExecutionError(KediExecutionError, TypeError):
    """A failed type check, or a `TypeError` from embedded Python."""


def wrong_type(message: str, hint: str | None) -> KediTypeExecutionError:
    """Its trace ends with `TypeError`, as one of Python's own would."""
    return KediTypeExecutionError(message, hint=hint, original=TypeError(message))


class KediValueExecutionError(KediExecutionError, ValueError):
    """A `ValueError` while running."""


class KediKeyExecutionError(KediExecutionError, KeyError):
    """A `KeyError` while running."""


class KediNameError(KediExecutionError, NameError):
    """A name that nothing visible binds."""


class LoopIterationLimitError(KediExecutionError):
    """A conditional loop whose condition still held after the last allowed iteration."""


class KediPromiseLeak(KediExecutionError):
    """A pending capture was used as if it were its value."""


class ConfigurationError(KediError, ValueError):
    """A bad option or environment variable."""
