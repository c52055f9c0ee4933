"""What a stream and a file's job share: a `.map` whose rows pass through, and are not held."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from kedi_lang.calls.rolling_allotment import RollingAllotment
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.run import Run
from kedi_lang.tables.confidence import rated_row
from kedi_lang.tables.errors import BatchError, batch_error
from kedi_lang.tables.inputs import Caller
from kedi_lang.tables.keys import RollingKeys
from kedi_lang.tables.preparing import prepare
from kedi_lang.tables.progress import JobProgress
from kedi_lang.tables.storing import Storing

# They only tell the next job which of its first failures to expect.
_MOST_FAILURES_NOTED = 10_000


class Rolling:
    def __init__(self, run: Run, caller: Caller, options: MapOptions, keys: RollingKeys, total: int | None) -> None:
        self.run, self.options, self.keys = run, options, keys
        self.survey = prepare(run, caller, options)
        # A cassette is in memory anyway, and its answers are shared out together with the store's.
        has_cassette, has_outer_job = run.configured().cassette_choice() is not None, run.context.store is not None
        self.storing = Storing(
            run,
            caller,
            keys,
            self.survey.digest,
            options,
            part=None,
            may_repeat=False,
            is_rolling=not has_cassette,
        )
        if not has_outer_job and not (has_cassette and keys.is_whole):
            self.storing.allotment = RollingAllotment(keys.has, remembers=has_cassette)
        self.work: Callable[[Any], Any] = partial(rated_row, caller) if options.confidence else caller
        self.progress = JobProgress(run, caller.function.__name__, total)
        self._failures: dict[str, str] = {}

    def note_failure(self, position: int, error: KediExecutionError) -> None:
        if len(self._failures) < _MOST_FAILURES_NOTED and not isinstance(error, SharedCallError):
            self._failures[self.keys[position]] = error.cause_name

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """However the block ends, what was paid for is kept."""
        is_interrupted = True
        try:
            with self.progress:
                yield
            is_interrupted = False
        except Exception:
            is_interrupted = False
            raise
        finally:
            self.storing.close(is_interrupted=is_interrupted)

    def end(self, stopped_by: KediExecutionError | None) -> KediExecutionError | None:
        """Gives what stopped the job, which may be the store's failure."""
        unwritten = self.storing.end(dict(self._failures), is_stopped=stopped_by is not None)
        return stopped_by or unwritten

    def error(self, summary: str, cause: KediExecutionError, advice: str = "") -> BatchError:
        if not self.storing.is_kept:
            again = "Running again pays for every row, because KEDI_STORE is off."
        else:
            again = "Running again pays only for what is missing." * self.options.resume
        return batch_error(summary, cause, f"{advice} {again}".strip(), [], {})
