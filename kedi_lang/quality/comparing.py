"""`kedi.compare`: checks all that it is given, and then runs each variant over the rows."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kedi_lang.model.errors import ConfigurationError, KediValueExecutionError
from kedi_lang.model.limits import DEFAULT_WORKERS
from kedi_lang.quality.answers import answers_for, require_procedure
from kedi_lang.quality.comparison import WANTED, Comparison
from kedi_lang.quality.expected import labelled
from kedi_lang.quality.scoring import Marked, Metric
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run


def compare(
    variants: Mapping[str, Mappable] | Mappable,
    rows: Any,
    expected: Any,
    metric: Metric | None = None,
    *,
    concurrency: int = DEFAULT_WORKERS,
    rpm: float | None = None,
    tpm: float | None = None,
    resume: bool = True,
    **constants: Any,
) -> Comparison:
    """Map each variant over the rows, and score its results against `expected`.

    `expected` is a column's name or a sequence as long as the rows; for records, a frame or a sequence of dicts.
    `metric(got, wanted)` gives 0 to 1, and is equality by default. Any other keyword than the four of `.map`
    is an argument for the variants that take it.
    """
    named, options = _named(variants), MapOptions(concurrency, "keep", rpm, tpm, resume)
    _check_metric(metric)
    rows, expected = (list(given) if isinstance(given, Iterator) else given for given in (rows, expected))
    given = {
        name: labelled(one, rows, expected, _constants_for(one, named.values(), constants), may_lack_fields=True)
        for name, one in named.items()
    }
    if not next(iter(given.values())).wanted:
        raise KediValueExecutionError("there are no rows to compare on", hint="Label a few rows first.")

    def mark_all() -> dict[str, Marked]:
        return {
            name: Marked(one, answers_for(one.rows, options, str(name)), metric, options) for name, one in given.items()
        }

    # One run around all the jobs, so that they share a budget.
    marked = Run.within_current(next(iter(named.values())).session).perform(mark_all)
    return Comparison(marked, rows, expected if isinstance(expected, str) else None, is_equality=metric is None)


def _named(variants: Mapping[str, Mappable] | Mappable) -> dict[str, Mappable]:
    if isinstance(variants, list | tuple) or (isinstance(variants, Mapping) and not variants):
        raise ConfigurationError(
            "variants must be a dict of procedures, or one", hint='Name each: {"small": triage, "large": other}.'
        )
    if not isinstance(variants, Mapping):
        return {require_procedure(variants, "what is compared").__name__: variants}
    if WANTED in variants:
        raise ConfigurationError(f"a variant cannot be named {WANTED}, as the expected results are", hint="Rename it.")
    return {name: require_procedure(function, f"the variant {name!r}") for name, function in variants.items()}


def _constants_for(function: Mappable, variants: Iterable[Mappable], constants: Mapping[str, Any]) -> dict[str, Any]:
    """One that no variant takes stays, to be refused."""
    foreign = {name for one in variants for name in one.__signature__.parameters} - {*function.__signature__.parameters}
    return {name: value for name, value in constants.items() if name not in foreign}


def _check_metric(metric: Any) -> None:
    try:
        if metric is not None:
            inspect.signature(metric).bind("got", "wanted")
    except ValueError:
        # A function that is written in C need not have a signature.
        pass
    except TypeError:
        hint = "Give a function of (got, wanted) that returns a number from 0 to 1."
        raise ConfigurationError(f"the metric cannot be {metric!r:.80}", hint=hint) from None
