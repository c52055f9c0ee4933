"""Turns any exception into a `KediExecutionError`, and gives it the frames of the user's own code."""

from __future__ import annotations

import itertools
import linecache
import os
import sysconfig
import traceback
from dataclasses import dataclass, replace
from functools import cached_property
from types import TracebackType

from kedi_lang.model.errors import (
    KediError,
    KediExecutionError,
    KediKeyExecutionError,
    KediNameError,
    KediParseError,
    KediTypeExecutionError,
    KediValueExecutionError,
)
from kedi_lang.model.source import Source, Span
from kedi_lang.model.trace import FrameKind, KediTraceFrame
from kedi_lang.runtime.source_registry import source_named
from kedi_lang.runtime.types.checks import first_fault

SNIPPET_NAME = "<kedi>"
"""The name of the function that each piece of embedded code becomes."""

_INTERPRETER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_CATCHABLE: dict[type[Exception], type[KediExecutionError]] = {
    TypeError: KediTypeExecutionError,
    ValueError: KediValueExecutionError,
    KeyError: KediKeyExecutionError,
    NameError: KediNameError,
}


@dataclass(frozen=True)
class Place:
    """A stretch of source that can be blamed for an error."""

    source: Source
    span: Span
    kind: FrameKind
    procedure: str | None

    @cached_property
    def frame(self) -> KediTraceFrame:
        return KediTraceFrame.at(self.source, self.span, self.kind, self.procedure)

    def blame(self, error: BaseException, depth: int) -> KediExecutionError:
        """`error` with a frame for this place, unless code at this call `depth` or above has given it one."""
        failure = as_execution_error(error)
        if failure.traced_depth <= depth:
            return failure
        failure.traced_depth = depth
        frames = [self.frame]
        if stack := _python_stack(error.__traceback__):
            failure.python_traces.insert(0, stack)
            for frame in map(user_frame, filter(is_users_code, stack)):
                # Embedded code, and a comprehension or lambda in it, only narrow down the line that is there already.
                same_line = (frame.title, frame.span.line) == (frames[-1].title, frames[-1].span.line)
                if frame.label == SNIPPET_NAME or (same_line and frame.label.startswith("<")):
                    frames[-1] = replace(frames[-1], span=frame.span, source_snippet=frame.source_snippet)
                else:
                    frames.append(frame)
        failure.frames[:0] = frames
        return failure


def as_execution_error(error: BaseException) -> KediExecutionError:
    if isinstance(error, KediExecutionError):
        return error
    kind = next((kind for builtin, kind in _CATCHABLE.items() if isinstance(error, builtin)), KediExecutionError)
    hint = error.hint if isinstance(error, KediError) else next(iter(getattr(error, "__notes__", ())), None)
    failure = kind(_message_of(error), hint=hint or _comparison(error), original=error)
    if isinstance(error, KediParseError):
        failure.frames.append(KediTraceFrame.at(error.source, error.diagnostics[0].span, FrameKind.PROGRAM))
    return failure


def compared_names(line: int) -> tuple[str, str]:
    return f"<left {line}>", f"<right {line}>"


def _comparison(error: BaseException) -> str | None:
    """Both values of a failed `assert a == b` in embedded code."""
    if isinstance(error, AssertionError) and error.__traceback__ is not None:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        left, right = compared_names(line)
        if right in (values := frame.f_locals):
            return f"The left side is {values[left]!r:.1000} and the right side is {values[right]!r:.1000}."
    return None


def is_users_code(summary: traceback.FrameSummary) -> bool:
    name = summary.filename
    return not (
        name.startswith((_INTERPRETER, *_LIBRARIES)) or "site-packages" in name or name.endswith((".pyx", ".pxi"))
    )


def user_frame(summary: traceback.FrameSummary) -> KediTraceFrame:
    source, number = source_named(summary.filename), summary.lineno or 1
    line = source.line(number) if source else linecache.getline(summary.filename, number).rstrip("\n")
    # Python counts columns in UTF-8 bytes.
    start, end = (
        len(line.encode(errors="replace")[:at].decode(errors="ignore"))
        for at in (summary.colno or 0, summary.end_colno)
    )
    span = Span(number, start, summary.end_lineno or number, end)
    title = source.title if source else f'File "{summary.filename}"'
    return KediTraceFrame(FrameKind.PYTHON_FUNCTION, summary.name, span, None, line, title)


def _python_stack(trace: TracebackType | None) -> traceback.StackSummary:
    """The frames below the interpreter's, down to where it is entered again; that part has traced itself."""
    while trace is not None and trace.tb_frame.f_code.co_filename.startswith(_INTERPRETER):
        trace = trace.tb_next
    names = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(trace))
    outside = sum(1 for _ in itertools.takewhile(lambda name: not name.startswith(_INTERPRETER), names))
    return traceback.extract_tb(trace, limit=outside)


def _message_of(error: BaseException) -> str:
    if isinstance(error, KediError):
        return error.message
    if type(error).__module__.startswith("pydantic_core") and hasattr(error, "errors"):
        return f"{error.title} is not valid: {first_fault(error)}"  # type: ignore[attr-defined, arg-type]
    try:
        return str(error)
    except Exception:
        return "(its message could not be made)"
