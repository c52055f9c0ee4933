from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any, cast

from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import KediExecutionError, wrong_type

DONE_ROWS = "The rows that are done are in kedi.last_map"
_EMPTY_CELL_HINT = 'The cell is empty. Drop or fill such rows first, or leave gaps for them with errors="keep".'


class BatchError(KediExecutionError):
    """Rows of a `.map` failed."""

    partial: Any
    """The result, with a gap for each row that failed or never ran."""
    errors: dict[int, KediExecutionError]
    """Each failed row's error, by its position."""
    untried: Sequence[int] = ()
    """The positions of the rows that a job which stopped early did not get to, or cancelled."""
    stopped_by: type[KediExecutionError] | None = None

    @property
    def cause_name(self) -> str:
        return "BatchError"

    def __reduce__(self) -> tuple[Any, ...]:
        return blank_batch_error, (self.stopped_by, self.message), vars(self)


class RowNotRun(KediExecutionError):
    """Stands, under `errors="keep"`, for a row that the job did not get to."""


def empty_cell(message: str) -> KediExecutionError:
    return wrong_type(message, _EMPTY_CELL_HINT)


def is_empty_cell(error: KediExecutionError) -> bool:
    return error.hint == _EMPTY_CELL_HINT


def batch_error(
    summary: str, cause: KediExecutionError, advice: str, partial: Any, errors: dict[Any, KediExecutionError]
) -> BatchError:
    """With the trace and the attributes of `cause`, which may itself be that of a job within a row."""
    shared = type(cause) if isinstance(cause, SharedCallError) else None
    message = f"{summary}: {cause.summary}"
    error = blank_batch_error(cause.stopped_by if isinstance(cause, BatchError) else shared, message)
    vars(error).update(vars(cause))
    own_hint = (cause.hint or "").partition(DONE_ROWS)[0].rstrip()
    error.message, error.hint = message, f"{own_hint} {advice}".strip()
    error.original, error.traced_depth, error.frames = cause, sys.maxsize, list(cause.frames)
    error.partial, error.errors, error.untried = partial, errors, ()
    return error


def blank_batch_error(stopped_by: type[KediExecutionError] | None, message: str) -> BatchError:
    """A job that one shared failure stopped raises an error of that class too, so `except RunBudgetExceeded` works."""
    return Exception.__new__(_class_for(cast(Any, stopped_by)), message)


@functools.cache
def _class_for(stopped_by: Any) -> type[BatchError]:
    return type("BatchError", (BatchError, stopped_by), {"stopped_by": stopped_by}) if stopped_by else BatchError
