"""`kedi.join`, `kedi.dedupe`, `kedi.top` and `kedi.reduce`.

Each takes `concurrency`, `rpm`, `tpm` and `resume` as `.map` does. Any other keyword is an argument for every call.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any

from kedi_lang.analysis.dataflow import flow_of
from kedi_lang.api.configuration import load_dotenv_once
from kedi_lang.api.sessions import default_session
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.limits import DEFAULT_WORKERS
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable, Workings
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.types.checks import describe
from kedi_lang.system.compiled import require


def join(left: Any, right: Any, same: Callable[..., bool], candidates: int = 5, **keywords: Any) -> Any:
    """Match two tables: `same(a, b)` judges each left row's `candidates` most similar right rows.

    Two lists give the matching `(left position, right position)` pairs, and tables give the joined table.
    """
    from kedi_lang.tables.whole import joining

    require("sklearn", "kedi.join")
    return _perform(joining.join, same, keywords, left, right, _at_least(1, "candidates", candidates))


def dedupe(rows: Any, same: Callable[..., bool], candidates: int = 5, **keywords: Any) -> Any:
    """A group number for each row: `same(a, b)` judges each row's `candidates` most similar rows."""
    from kedi_lang.tables.whole import grouping

    require("sklearn", "kedi.dedupe")
    return _perform(grouping.dedupe, same, keywords, rows, _at_least(1, "candidates", candidates))


def top(rows: Any, better: Callable[..., bool], k: int, **keywords: Any) -> Any:
    """The best `k` rows, the best first. `better(a, b)` says whether `a` beats `b`."""
    from kedi_lang.tables.whole import ranking

    return _perform(ranking.top, better, keywords, rows, _at_least(0, "k", k))


def reduce(rows: Any, combine: Callable[..., Any], fan_in: int = 10, **keywords: Any) -> Any:
    """Call `combine(list)` on `fan_in` rows at a time, and then on its results, until one is left."""
    from kedi_lang.tables.whole import reducing

    return _perform(reducing.reduce, combine, keywords, rows, _at_least(2, "fan_in", fan_in))


class _PythonFunction(Mappable):
    """Such as a lambda that picks the fields to show a procedure."""

    def __init__(self, function: Any) -> None:
        if not callable(function) or inspect.iscoroutinefunction(function):
            hint = "Give the rows first, and then a procedure, a query function or a plain function that calls one."
            raise ConfigurationError(f"{describe(function)} cannot be called for the rows", hint=hint)
        self._function, self.session = function, default_session()
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        try:
            self.__signature__ = inspect.signature(function)
        except ValueError:
            # One that is written in C, such as `max`, need not have a signature.
            self.__signature__ = inspect.signature(lambda a, b=None: None)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def workings(self) -> Workings:
        return Workings(self.__name__, flow_of(()), [], is_whole=False)


def _perform(job: Callable[..., Any], function: Any, keywords: dict[str, Any], *arguments: Any) -> Any:
    load_dotenv_once()
    function = function if isinstance(function, Mappable) else _PythonFunction(function)
    pacing = {name: keywords.pop(name) for name in ("concurrency", "rpm", "tpm", "resume") if name in keywords}
    options, run = MapOptions(**{"concurrency": DEFAULT_WORKERS, **pacing}), Run.within_current(function.session)
    return run.perform(job, run, function, options, keywords, *arguments)


def _at_least(least: int, name: str, given: object) -> int:
    if not isinstance(given, Integral) or isinstance(given, bool) or int(given) < least:
        raise ConfigurationError(f"{name} cannot be {given!r}", hint=f"Give a whole number of {least} or more.")
    return int(given)
