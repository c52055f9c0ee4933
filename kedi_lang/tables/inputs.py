"""Reads an iterable, a Series or a DataFrame as rows of plain Python arguments."""

from __future__ import annotations

import copy
import inspect
import logging
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import takewhile
from typing import Any

from kedi_lang.model.errors import KediKeyExecutionError, KediTypeExecutionError, wrong_type
from kedi_lang.model.events import Caution
from kedi_lang.model.limits import MAX_PROMPT_BYTES
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.runtime import columns as tabular
from kedi_lang.runtime.map_options import OWN_KEYWORDS, MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.sizes import least_size
from kedi_lang.runtime.types.checks import TypeCheck, describe
from kedi_lang.runtime.types.names import is_type
from kedi_lang.tables.errors import empty_cell
from kedi_lang.tables.fitting import fitted, fitted_item
from kedi_lang.tables.outputs import NO_LIBRARY, core_of

_log = logging.getLogger("kedi")
_ROWS_A_CHUNK = 2048
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_CELL_TYPES = (str, int, float, bool, date, datetime)
_OVER_KEYS = (
    "{} gets the keys of this dict as its rows, and none of its values. "
    "Give it .values(), or a DataFrame of it for columns, or .keys() if the keys are meant."
)
_UNREAD = (
    "{function} never reads its parameter {name}, so what a row gives it makes no difference. "
    "Write <{name}> in the prompt, or rename it _{name} if that is meant."
)
_WHOLE_COLUMN = (
    "{name}= gives the whole column to every row of {function}. For one cell a row, map a DataFrame that has a column "
    "named {name}. If the whole is meant, annotate {name} as Any."
)
_IGNORED_COLUMN = "{function} ignores the column {column!r}, so {name} keeps its default. To fill it, use {renaming}"
NOT_BY_KEYWORD = (
    "{name}= is an option of the job, and does not go to the parameter {name}. "
    "Give that a column of its name, or rename the parameter."
)


def library_of(rows: object) -> str | None:
    """`pandas` or `polars` for their Series and DataFrames."""
    for name in ("pandas", "polars"):
        if (module := sys.modules.get(name)) and isinstance(rows, module.Series | module.DataFrame):
            return name
    return None


def parameters_of(function: Mappable) -> dict[str, inspect.Parameter]:
    """Those that a row can fill by name."""
    return {name: one for name, one in function.__signature__.parameters.items() if one.kind not in _VARIADIC}


@dataclass(frozen=True)
class Caller:
    """Calls a function with the values of a row."""

    function: Mappable
    names: tuple[str, ...]
    """The parameters that a row fills."""
    constants: Mapping[str, Any]
    checks: tuple[TypeCheck | None, ...]
    positional: int
    """How many of `names` are passed by position."""

    @classmethod
    def of(
        cls, function: Mappable, columns: list[Any] | None, constants: Mapping[str, Any], table: object = None
    ) -> Caller:
        """Fails if any row would, for want of an argument. `columns` is `None` where an item is the first argument."""
        signature, name = function.__signature__, function.__name__
        parameters = parameters_of(function)
        if columns is None:
            names = tuple(parameters)[:1]
        else:
            names = tuple(key for key in parameters if key in columns and key not in constants)
            _check_columns(function, parameters, columns, constants, table)
        leading = [key for key, value in parameters.items() if value.kind is not value.KEYWORD_ONLY]
        positional = sum(1 for _ in takewhile(names.__contains__, leading))
        try:
            if not names or names[0] in constants:
                raise TypeError("no parameter is left to take a row")
            signature.bind(*names[:positional], **dict.fromkeys(names[positional:]), **constants)
        except TypeError as error:
            hint = _advice_on_keywords(parameters, constants)
            raise KediTypeExecutionError(f"{name}.map: {error}", hint=hint, original=error) from None
        _warn_of_unread(function, names)
        _warn_of_whole_columns(function, parameters, constants)
        annotations = (parameters[key].annotation for key in names)
        checks = (TypeCheck(kind) if is_type(kind) and kind is not signature.empty else None for kind in annotations)
        return cls(function, names, constants, tuple(checks), positional)

    def __call__(self, row: tuple[Any, ...]) -> Any:
        for name, check, value in zip(self.names, self.checks, row, strict=True):
            # A query checks no argument, and would send the model "None".
            if value is None and check is not None and (fault := check.fault_in(None)):
                raise empty_cell(f"the argument {name} of {self.function.__name__} {check.explain(fault)}")
        if self.positional == len(row):
            return self.function.call_blocking(*row, **self.constants)
        keywords = dict(zip(self.names[self.positional :], row[self.positional :], strict=True))
        return self.function.call_blocking(*row[: self.positional], **keywords, **self.constants)


class Arguments(list[tuple[Any, ...]]):
    """A table that belongs to no library: what `caller` takes, for each row. Mapping it gives `outputs.Unassembled`."""

    def __init__(self, caller: Caller, rows: Iterable[tuple[Any, ...]]) -> None:
        super().__init__(rows)
        self.caller = caller


class Rows:
    def __init__(self, function: Mappable, source: Any, constants: Mapping[str, Any]) -> None:
        self._is_ready = isinstance(source, Arguments)
        self.library = NO_LIBRARY if self._is_ready else library_of(source)
        frame = tabular.columns_of(source) if tabular.is_frame(source) else None
        self._is_tabular = frame is not None or tabular.is_column(source)
        self.source: Any = source if self._is_tabular or self._is_ready else _listed(source)
        names = None if frame is None else [name for name, _ in frame]
        self.caller: Caller = source.caller if self._is_ready else Caller.of(function, names, constants, source)
        if frame is not None:
            self._columns = [source[name] for name in self.caller.names]
        elif self._is_tabular:
            self._columns = [source]
        elif not self._is_ready:
            if isinstance(source, Mapping):
                _caution(function, _OVER_KEYS.format(function.__name__))
            self.source = self._fitted_items(is_array=type(source).__module__.startswith("numpy"))

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for start in range(0, len(self), _ROWS_A_CHUNK):
            yield from self.between(start, start + _ROWS_A_CHUNK)

    def __getitem__(self, position: int) -> tuple[Any, ...]:
        return next(self.between(position, position + 1))

    def at(self, positions: Sequence[int]) -> Rows:
        """Those rows alone, to be read."""
        chosen = copy.copy(self)
        if self._is_tabular:
            chosen._columns = [tabular.picked_from(column, list(positions)) for column in self._columns]
            chosen.source = chosen._columns[0]
        else:
            chosen.source = [self.source[position] for position in positions]
        return chosen

    def between(self, start: int, stop: int) -> Iterator[tuple[Any, ...]]:
        if not self._is_tabular:
            return iter(self.source[start:stop]) if self._is_ready else zip(self.source[start:stop])
        cells = (
            [fitted(cell, check) for cell in tabular.cells_of(tabular.stretch_of(column, start, stop))]
            for column, check in zip(self._columns, self.caller.checks, strict=True)
        )
        return zip(*cells, strict=True)

    def _fitted_items(self, *, is_array: bool) -> list[Any]:
        (check,), is_enforced = self.caller.checks, isinstance(self.caller.function, Procedure)
        if is_array:
            return [fitted(tabular.plain(item), check) for item in self.source]
        return [fitted_item(item, check, is_enforced=is_enforced) for item in self.source]


def lazy_rows(
    function: Mappable, source: Any, constants: Mapping[str, Any]
) -> tuple[Caller, Iterable[tuple[Any, ...]]]:
    """The same arguments as `Rows` gives, without reading an iterable to its end."""
    is_held = tabular.is_frame(source) or tabular.is_column(source) or type(source).__module__.startswith("numpy")
    if is_held or isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
        return (rows := Rows(function, source, constants)).caller, rows
    caller, is_enforced = Caller.of(function, None, constants), isinstance(function, Procedure)
    return caller, ((fitted_item(item, caller.checks[0], is_enforced=is_enforced),) for item in source)


def spread(count: int, sample: int) -> list[int]:
    """The middles of `sample` equal stretches of `count` positions."""
    taken = min(sample, count)
    return [(2 * index + 1) * count // (2 * taken) for index in range(taken)]


def length_of(cell: object) -> int:
    """About what it adds to a prompt, in bytes, which tokens follow more closely than characters."""
    least = least_size(cell, MAX_PROMPT_BYTES)
    return least if least > MAX_PROMPT_BYTES else len(str(cell).encode(errors="replace"))


def _listed(source: Any) -> list[Any]:
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        message = f"map takes rows, not {describe(source)}"
        hint = "Give a list, a Series or a DataFrame. For one value, call the procedure itself; collect() a lazy frame."
        raise wrong_type(message, hint)
    return list(source)


def _warn_of_unread(function: Mappable, names: Iterable[str]) -> None:
    unread = function.workings().flow.unread
    for name in names:
        if name in unread and not name.startswith("_"):
            _caution(function, _UNREAD.format(function=function.__name__, name=name))


def _warn_of_whole_columns(
    function: Mappable, parameters: Mapping[str, inspect.Parameter], constants: Mapping[str, Any]
) -> None:
    for name, value in constants.items():
        is_column = tabular.table_library_of(value) and not tabular.is_frame(value)
        if is_column and name in parameters and core_of(parameters[name].annotation) in _CELL_TYPES:
            _caution(function, _WHOLE_COLUMN.format(function=function.__name__, name=name))


def _caution(function: Mappable, text: str) -> None:
    """Not through the log, which would add an output to the cells of notebooks that were saved with a cassette."""
    run = Run.within_current(function.session)
    run.perform(lambda: run.cell.emit(Caution(text)))


def _check_columns(
    function: Mappable,
    parameters: Mapping[str, inspect.Parameter],
    columns: list[Any],
    constants: Mapping[str, Any],
    table: object,
) -> None:
    for name, parameter in parameters.items():
        if name in constants:
            if isinstance(given := constants[name], str) and given in columns and given not in parameters:
                text = "%s=%r gives every row the word itself, not that column. For the column, use %s"
                _log.warning(text, name, given, _renaming(given, name, table))
            continue
        if columns.count(name) > 1:
            raise KediKeyExecutionError(f"the table has several columns named {name}", hint="Keep one of them.")
        if name in columns:
            continue
        near = {str(one).strip().lower(): one for one in columns if one not in parameters}.get(name.lower())
        if parameter.default is parameter.empty:
            hint = f"Rename the column {near!r}." if near else did_you_mean(name, map(str, columns))
            message = f"{function.__name__} needs a column named {name}, and the table has {columns[:20]}"
            spare = next((column for column in columns if column not in parameters), None)
            usual = "Add such a column." if spare is None else f"Rename a column, as in {_renaming(spare, name, table)}"
            if name not in OWN_KEYWORDS and any(other in columns for other in parameters):
                usual = f"Give all rows one value with {name}=..., or {usual[0].lower()}{usual[1:]}"
            hint = hint or usual
            raise KediKeyExecutionError(message, hint=hint)
        if near:
            renaming = _renaming(near, name, table)
            text = _IGNORED_COLUMN.format(function=function.__name__, column=near, name=name, renaming=renaming)
            _caution(function, text)


def _renaming(column: object, parameter: str, table: object) -> str:
    call = {"polars": "rename(", "pyarrow": "rename_columns("}.get(
        tabular.table_library_of(table) or "", "rename(columns="
    )
    return f"table.{call}{{{column!r}: {parameter!r}}})"


def _advice_on_keywords(parameters: Collection[str], constants: Collection[str]) -> str:
    unknown = next((name for name in constants if name not in parameters), "")
    if unknown in ("model", "system", "effort", "settings", "fallback", "request_retries"):
        return f"Write .using({unknown}=...).map(...)."
    if unknown in MapOptions.__dataclass_fields__:
        return f"Leave it out here: {unknown} is a keyword of .map."
    if not unknown and (taken := next((name for name in [*parameters][1:] if name in OWN_KEYWORDS), None)):
        return NOT_BY_KEYWORD.format(name=taken)
    return did_you_mean(unknown, [*parameters, *MapOptions.__dataclass_fields__]) or (
        f"Its parameters are ({', '.join(parameters)}). Rows fill some, and keywords of map() the others."
    )
