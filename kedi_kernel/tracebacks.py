"""Shows a Kedi error as the user's own lines: cells, procedures and Python functions, without the interpreter."""

from __future__ import annotations

import copy
import os
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any

from kedi_lang.model.errors import KediError, KediExecutionError
from kedi_lang.model.trace import FrameKind, KediTraceFrame, printable
from kedi_lang.reports.tracebacks import Traceback, conclusion, frame_lines
from kedi_lang.runtime.failures import SNIPPET_NAME, Place, is_users_code, user_frame
from kedi_lang.runtime.started_call import StartedCall

_OWN_CODE = os.path.dirname(__file__) + os.sep
_TRANSLATED_MAGIC = "get_ipython()."
_LONGEST_VALUE = 4000


def show_error(shell: Any, error: BaseException) -> bool:
    """Show a Kedi error, or an interrupt that came while Kedi code ran. Anything else is left to IPython."""
    if isinstance(error, KediError):
        lines, value = _trace_of(error, shell), printable(error.message[:_LONGEST_VALUE])
    elif isinstance(error, KeyboardInterrupt) and any(_is_kedi(frame) for frame, _ in _stack(error)):
        lines, value = _trace_of_interrupt(error, shell), ""
    else:
        return False
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__
    # IPython formats every error once more for its history, and takes long over the interpreter's frames.
    error._render_traceback_ = partial(list, lines)  # type: ignore[union-attr]
    # nbval compares the value, so it holds no cell number.
    shell._showtraceback(type(error), value, lines)
    return True


def _trace_of(error: KediError, shell: Any) -> list[str]:
    callers = [user_frame(summary) for _, summary in _stack(error) if _is_users(summary)]
    if isinstance(error, KediExecutionError):
        # From the first piece of embedded code down, the error has traced itself.
        traced = {(frame.title, frame.span.line) for frame in error.frames}
        callers = [frame for frame in callers if (frame.title, frame.span.line) not in traced]
        shown = copy.copy(error)
        shown.frames = _named_by_cell([*callers, *error.frames], shell)
        return shown.render(use_color=True).split("\n")
    return [*_lines_of(callers, shell), *error.render(use_color=True).split("\n")]


def _trace_of_interrupt(error: KeyboardInterrupt, shell: Any) -> list[str]:
    frames: list[KediTraceFrame] = []
    for frame in _running_lines(error):
        # A loop's header, its statement and the call that it waits for are one place to the user.
        if frames and frame.label == SNIPPET_NAME:
            frames[-1] = replace(frames[-1], span=frame.span, source_snippet=frame.source_snippet)
        elif frames and (frames[-1].title, frames[-1].label) == (frame.title, frame.label):
            frames[-1] = frame
        else:
            frames.append(frame)
    return [*_lines_of(frames, shell), Traceback(conclusion("KeyboardInterrupt")).coloured()]


def _running_lines(error: BaseException) -> Iterator[KediTraceFrame]:
    """An interrupt passes through the interpreter untraced, so its places are read off the interpreter's stack."""
    for frame, summary in _stack(error):
        if _is_users(summary):
            yield user_frame(summary)
        elif _is_kedi(frame):
            if isinstance(call := frame.f_locals.get("self"), StartedCall):
                yield call.record.place
            elif isinstance(place := frame.f_locals.get("place"), Place):
                yield place.frame


def _stack(error: BaseException) -> Iterator[tuple[FrameType, traceback.FrameSummary]]:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return zip(frames, traceback.extract_tb(error.__traceback__, limit=sys.maxsize), strict=True)


def _is_kedi(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("kedi_lang.", "kedi_kernel."))


def _is_users(summary: traceback.FrameSummary) -> bool:
    is_glue = summary.filename.startswith(_OWN_CODE) or (summary.line or "").startswith(_TRANSLATED_MAGIC)
    return is_users_code(summary) and bool(summary.line) and not is_glue


def _lines_of(frames: list[KediTraceFrame], shell: Any) -> list[str]:
    return list(filter(None, Traceback(frame_lines(_named_by_cell(frames, shell))).coloured().split("\n")))


def _named_by_cell(frames: list[KediTraceFrame], shell: Any) -> list[KediTraceFrame]:
    """IPython compiles a Python cell under the name of a temporary file."""

    def renamed(frame: KediTraceFrame) -> KediTraceFrame:
        if frame.kind is not FrameKind.PYTHON_FUNCTION:
            return frame
        cell = _cell_named(frame.title.removeprefix('File "').removesuffix('"'), shell)
        # IPython 7 names a cell's top level after the line of each statement.
        label = "<module>" if (frame.label or "").startswith("<cell line: ") else frame.label
        return replace(frame, title=cell or frame.title, label=label)

    return [renamed(frame) for frame in frames if not frame.title.startswith(f'File "{_OWN_CODE}')]


def _cell_named(filename: str, shell: Any) -> str | None:
    if hasattr(shell.compile, "format_code_name"):
        return " ".join(shell.compile.format_code_name(filename) or ())
    return shell.kedi.cell_titles.get(filename)  # type: ignore[no-any-return]
