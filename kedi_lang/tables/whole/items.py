"""Reads a list, a Series or a DataFrame as the items that a judge compares, and checks the judge."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic_core import ValidationError

from kedi_lang.model.errors import KediKeyExecutionError, KediTypeExecutionError, wrong_type
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.runtime import columns as tabular
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.references import refuse_media
from kedi_lang.runtime.rendering import render_exactly
from kedi_lang.runtime.types.checks import TypeCheck, describe
from kedi_lang.tables.equal_rows import first_equals
from kedi_lang.tables.fitting import fitted, fitted_item
from kedi_lang.tables.inputs import Caller, library_of, parameters_of
from kedi_lang.tables.keys import RowKeys
from kedi_lang.tables.partitions import is_lazy
from kedi_lang.tables.records import fields_of
from kedi_lang.tables.similarity import Traits, numbers_in, texts_in

_PACING = ("concurrency", "rpm", "tpm", "resume")
_OWN_KEYWORDS = {"join": ["candidates"], "dedupe": ["candidates"], "reduce": ["fan_in"]}


def caller_of(job: str, function: Mappable, count: int, constants: Mapping[str, Any]) -> Caller:
    """The first `count` parameters take what the job gives."""
    signature, name = function.__signature__, function.__name__
    names = list(parameters_of(function))
    try:
        signature.bind(*[None] * count, **constants)
        if len(names) < count:
            raise TypeError("its parameters need names")
    except TypeError as error:
        unknown = next((key for key in constants if key not in names), "")
        if unknown in MapOptions.__dataclass_fields__:
            hint = f"Of the keywords of .map, it takes {', '.join(_PACING)}."
        else:
            hint = (
                did_you_mean(unknown, [*names, *_PACING, *_OWN_KEYWORDS.get(job, ())])
                or "Other parameters need a default, or a keyword here."
            )
        given = "two rows" if count == 2 else "a list of rows"
        message = f"kedi.{job} calls {name}({', '.join(names)}) with {given}: {error}"
        raise KediTypeExecutionError(message, hint=hint, original=error) from None
    return Caller.of(function, names[:count], constants)


def judge_of(job: str, function: Mappable, constants: Mapping[str, Any]) -> Caller:
    """The text "no" is true to Python, so nothing but a `bool` will do."""
    returns = function.__signature__.return_annotation
    check = TypeCheck(Any if returns is inspect.Signature.empty or isinstance(returns, str) else returns)
    if check.fault_in(True):
        message = f"kedi.{job} needs a yes or a no from {function.__name__}, which returns {check!r}"
        raise wrong_type(message, "Give it -> bool.")
    return caller_of(job, function, 2, constants)


class Items(Sequence[Any]):
    """A frame's row becomes what the parameter asks for: text, a record, or else a dict."""

    def __init__(self, job: str, source: Any, function: Mappable, check: TypeCheck | None) -> None:
        self.library, self._job, self._function, self._check = library_of(source), job, function, check
        if isinstance(source, str | bytes | Mapping) or is_lazy(source) or not _is_listable(source):
            message = f"kedi.{job} takes rows, not {describe(source)}"
            hint = "Give a list, a Series or a DataFrame. Call .compute() or .collect() on a lazy frame first."
            raise wrong_type(message, hint)
        self.source: Any = source if self.library else None
        if tabular.is_frame(source):
            self.plain = self._records_of(source)
            self._items = self._from_records([name for name, _ in tabular.columns_of(source)])
        elif tabular.is_column(source) or type(source).__module__.startswith("numpy"):
            self.plain = tabular.cells_of(source)
            self._items = [fitted(cell, check) for cell in self.plain]
        else:
            self.plain = list(source)
            self._items = [fitted_item(item, check, is_enforced=True) for item in self.plain]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, position: Any) -> Any:
        return self._items[position]

    def require(self, positions: Iterable[int]) -> None:
        """That the function can take those items. Like any call, a query is not held to its annotations."""
        function, check = self._function, self._check
        while not isinstance(function, Procedure) and hasattr(function, "inner"):
            function = function.inner
        for position in positions if check is not None else ():
            if (item := self._items[position]) is not None and not isinstance(function, Procedure):
                continue
            if check is not None and (fault := check.fault_in(item)):
                message = f"the row at position {position}, as {function.__name__} takes it, {check.explain(fault)}"
                hint = "Drop or fill empty rows first." if item is None else "Convert the rows, or change the type."
                raise wrong_type(message, hint)

    def distinct(self) -> tuple[list[list[int]], list[Traits]]:
        """The positions of each set of equal rows, and its traits. Rows that hold nothing are left out."""
        groups: dict[int, list[int]] = {}
        for position, first in enumerate(first_equals(zip(self._items))):
            groups.setdefault(first, []).append(position)
        texts = {first: found for first in groups if (found := texts_in(self.plain[first]))}
        self.require(texts)
        traits = {first: Traits(found, numbers_in(self.plain[first])) for first, found in texts.items()}
        # By what they hold, so that a sorted table asks the same questions, each the same way round.
        keys = RowKeys(zip(self._items))
        order = sorted(traits, key=lambda first: (traits[first], keys[first]))
        return [groups[first] for first in order], [traits[first] for first in order]

    def _records_of(self, frame: Any) -> list[Any]:
        names = [name for name, _ in tabular.columns_of(frame)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise KediKeyExecutionError(f"the table has several columns named {twice[0]}", hint="Keep one of them.")
        return tabular.records_of(frame) if names else [{}] * len(frame)

    def _from_records(self, columns: list[Any]) -> list[Any]:
        check = self._check
        if check is not None and (fields := fields_of(check.annotation)) is not None:
            checks = {name: TypeCheck(kind) for name, kind in fields.items() if name in columns}
            return [self._record(position, checks) for position in range(len(self.plain))]
        if check is None or not self.plain or check.fault_in(self.plain[0]) is None:
            return self.plain
        if len(columns) == 1:
            return [fitted(row[columns[0]], check) for row in self.plain]
        return self.plain if check.fault_in("") else list(map(_as_text, self.plain))

    def _record(self, position: int, checks: Mapping[str, TypeCheck]) -> Any:
        assert self._check is not None
        row = self.plain[position]
        if all(cell is None for cell in row.values()):
            return None
        try:
            return self._check.annotation(**{name: fitted(row[name], check) for name, check in checks.items()})
        except (TypeError, ValueError) as error:
            fault = error.errors()[0] if isinstance(error, ValidationError) else None
            cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" if fault else error
            message = f"the row at position {position} makes no {self._check!r}: {cause}"
            hint = f"Each field takes the column of its name, and the table has {list(row)[:20]}."
            raise wrong_type(message, hint) from None


def rows_at(table: Any, positions: list[int]) -> Any:
    """Of a Series or a DataFrame."""
    return table.iloc[positions] if hasattr(table, "iloc") else table[positions] if positions else table.clear()


def _is_listable(source: Any) -> bool:
    return isinstance(source, Iterable) or tabular.is_frame(source)


def _as_text(row: Mapping[Any, Any]) -> str | None:
    for name, cell in row.items():
        refuse_media(cell, str(name), in_prompt=True)
    return "\n".join(f"{name}: {render_exactly(cell)}" for name, cell in row.items() if cell is not None) or None
