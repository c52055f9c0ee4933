"""Finds each parameter's column, and reads a cell's text as the type that the parameter has."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from kedi_lang.model.errors import KediError, wrong_type
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.model.typed_dicts import adapter_for
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.runtime.types.names import is_type
from kedi_lang.tables.files.table import Column
from kedi_lang.tables.fitting import fitted
from kedi_lang.tables.inputs import Caller, parameters_of
from kedi_lang.tables.outputs import core_of

# Pydantic reads the first as 1, though it may be a thousand, and the second as seconds since 1970.
_THOUSANDS, _DIGITS = re.compile(r"\s*-?[1-9]\d{,2}\.000\s*"), re.compile(r"\s*-?[\d.]+\s*")
_SPELLINGS = {
    "int": "whole numbers as 1200, with no separator or unit",
    "float": "numbers as 1234.5, with a decimal point and no other separator or unit",
    "bool": "true or false, or yes or no",
    "date": "dates as 2024-01-31",
    "datetime": "times as 2024-01-31T09:30",
}


class CellCaller(Caller):
    """Advises on the file where a cell could not be read. The procedure's own check would advise on code."""

    def __call__(self, row: tuple[Any, ...]) -> Any:
        for name, check, cell in zip(self.names, self.checks, row, strict=True):
            if type(cell) is str and check and check.exact is not str and (fault := check.fault_in(cell)):
                spelling = _SPELLINGS.get(getattr(core_of(check.annotation), "__name__", ""))
                mend = (
                    f"In the file, write {spelling}" if spelling else "Mend the cell, with JSON for a list or a record"
                )
                message = f"the argument {name} of {self.function.__name__} {check.explain(fault)}"
                hint = f"{mend}. Or make {name} a str, which takes the cell as it is."
                raise wrong_type(message, hint)
        return super().__call__(row)


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip(' \t"\xa0').casefold())


def columns_for(
    function: Mappable, constants: Mapping[str, Any], columns: Sequence[Column], path: Path
) -> dict[str, Column]:
    """A column of the very name wins over one in another letter case, or with spaces for underscores."""
    chosen, names = {}, [column.name for column in columns]
    for name, parameter in parameters_of(function).items():
        if name in constants:
            continue
        exact = [column for column in columns if column.name == name]
        found = exact or [column for column in columns if plain_name(column.name) == plain_name(name)]
        if len(found) > 1:
            raise KediError(f"{path} has several columns named {name}", hint="Keep one of them, or rename the others.")
        if found:
            chosen[name] = found[0]
        elif parameter.default is parameter.empty:
            listed = ", ".join(repr(one[:40]) for one in names[:20])
            advice = f"Rename a column or the parameter, or give all rows one value with --{name} VALUE."
            message = f"{function.__name__} needs a column named {name}, and {path} has {listed}"
            raise KediError(message, hint=f"{did_you_mean(name, names) or ''} {advice}".lstrip())
    return chosen


def reader_for(parameter: inspect.Parameter) -> Callable[[Any], Any]:
    """What cannot be read as the parameter's type stays as it is, and fails its row."""
    if parameter.annotation is parameter.empty or not is_type(parameter.annotation):
        return lambda cell: cell
    check, core = TypeCheck(parameter.annotation), core_of(parameter.annotation)
    adapter = cache(lambda: adapter_for(tuple[check.annotation], ConfigDict(arbitrary_types_allowed=True)))  # type: ignore[name-defined]
    ambiguous = {"int": _THOUSANDS, "date": _DIGITS, "datetime": _DIGITS}.get(getattr(core, "__name__", ""))

    def read(cell: Any) -> Any:
        if type(cell) is check.exact or check.fault_in(cell := fitted(cell, check)) is None:
            return cell
        if isinstance(cell, str) and ambiguous and ambiguous.fullmatch(cell):
            return cell
        with suppress(ValueError):
            if isinstance(cell, str | dict | list | Decimal):
                return adapter().validate_python((cell.strip() if isinstance(cell, str) else cell,))[0]
        with suppress(ValueError):
            if isinstance(cell, str):
                return adapter().validate_json(f"[{cell}]")[0]
        return cell

    return read
