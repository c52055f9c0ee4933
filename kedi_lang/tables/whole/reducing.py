"""`kedi.reduce`: combines neighbouring rows, and then the results, until one is left."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, get_args

from kedi_lang.model.errors import KediValueExecutionError, wrong_type
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.tables.inputs import Caller
from kedi_lang.tables.whole.items import Items, caller_of
from kedi_lang.tables.whole.rounds import Rounds


def reduce(
    run: Run, combine: Mappable, options: MapOptions, constants: Mapping[str, Any], rows: Any, fan_in: int
) -> Any:
    caller = caller_of("reduce", combine, 1, constants)
    items = Items("reduce", rows, combine, check := _check_of_items(caller))
    if not items:
        raise KediValueExecutionError("kedi.reduce has no rows to combine", hint="Check for an empty table first.")
    items.require(range(len(items)))
    if len(items) > fan_in:
        _check_takes_its_results(combine, check)
    rounds = Rounds(run, caller, options, items, "groups", is_judge=False)

    def combined(level: list[Any], span: int) -> list[Any]:
        """Each of `level` stands for `span` rows. One that is left over waits for the next level."""
        starts = range(0, max(len(level) - 1, 1), fan_in)
        places = [(start * span, min((start + fan_in) * span, len(items)) - 1) for start in starts]
        results = rounds.ask([(level[start : start + fan_in],) for start in starts], places)
        return results + level[len(starts) * fan_in :]

    def plan() -> Any:
        level, span = combined(list(items), 1), fan_in
        while len(level) > 1 and not (rounds.errors or rounds.stopped_by):
            level, span = combined(level, span), span * fan_in
        return level if rounds.errors or rounds.stopped_by else level[0]

    return rounds.perform(max(1, math.ceil((len(items) - 1) / (fan_in - 1))), plan)


def _check_of_items(caller: Caller) -> TypeCheck | None:
    if (check := caller.checks[0]) is None:
        return None
    if check.fault_in([]) is not None:
        message = f"kedi.reduce gives {caller.function.__name__} a list, and its {caller.names[0]} must be {check!r}"
        raise wrong_type(message, f"Write {caller.names[0]}: list[str].")
    return TypeCheck(kinds[0]) if len(kinds := get_args(check.annotation)) == 1 else None


def _check_takes_its_results(combine: Mappable, check: TypeCheck | None) -> None:
    """Or the first level would be paid for, and the second refused."""
    returns = combine.__signature__.return_annotation
    if check is None or check.exact is None or returns in (Any, combine.__signature__.empty):
        return
    if isinstance(returns, type) and not issubclass(returns, check.exact) and (returns, check.exact) != (int, float):
        message = f"{combine.__name__} takes a list of {check!r}, and will also get its own results, which are "
        message += repr(TypeCheck(returns))
        hint = "Let it return what it takes, or let it take both."
        raise wrong_type(message, hint)
