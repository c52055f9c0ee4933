"""What `kedi.compare` gives: the scores, and the rows behind them as tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from kedi_lang.model.errors import KediKeyExecutionError, KediValueExecutionError
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.quality.comparison_report import report_of
from kedi_lang.quality.scoring import FAILED, Column, Marked, Score
from kedi_lang.quality.statistics import Difference, difference
from kedi_lang.reports.drawing import Reportable
from kedi_lang.reports.parts import Part
from kedi_lang.runtime import columns as tabular
from kedi_lang.tables.inputs import library_of
from kedi_lang.tables.outputs import as_table

WANTED = "wanted"
_MOST_CONFUSED = 1000


class Comparison(Reportable):
    """What `kedi.compare` found. `scores` has each variant's `Score` by its name.

    Its tables are Polars frames for Polars rows. Otherwise they are pandas frames, or without pandas, lists of dicts.
    """

    def __init__(self, marked: Mapping[str, Marked], rows: Any, expected: str | None, *, is_equality: bool) -> None:
        self.scores: dict[str, Score] = {name: one.score for name, one in marked.items()}
        self._marked, self._is_equality = marked, is_equality
        self._library = library_of(rows) or ("pandas" if find_spec("pandas") else None)
        self._index = rows.index if library_of(rows) == "pandas" else None
        columns = tabular.columns_of(rows) if tabular.is_frame(rows) else ()
        self._inputs = {name: tabular.cells_of(column) for name, column in columns if name != expected}
        for one in marked.values():
            given = one.given.rows
            self._inputs |= dict(zip(given.caller.names, map(list, zip(*given, strict=True)), strict=True))

    def difference(self, a: str, b: str) -> Difference:
        """The score of `a` less that of `b`, by a test that pairs their answers to each row."""
        return difference(self._variant(a).marks, self._variant(b).marks)

    def confusion(self, name: str | None = None, field: str | None = None) -> Any:
        """Counts of rows, with a line for each wanted value and a column for each that the variant gave."""
        column = self._column(self._variant(name), field)
        wanted, got = list(map(_as_label, column.wanted)), list(map(_as_label, column.got))
        seen = dict.fromkeys([*wanted, *got])
        labels = list(dict.fromkeys([*(label for label in column.kind.choices if label in seen), *seen]))
        if len(labels) > _MOST_CONFUSED:
            message = f"there are {len(labels):,} different values, too many to count against each other"
            raise KediValueExecutionError(message, hint="Look at .mistakes() instead.")
        lines, counts = [label for label in labels if label is not FAILED], Counter(zip(wanted, got, strict=True))
        heads = [*lines, *[FAILED] * (FAILED in seen)]
        table = {repr(head) if head is FAILED else head: [counts[line, head] for line in lines] for head in heads}
        if self._library != "pandas":
            named = {f"{head}_" if head == WANTED else str(head): cells for head, cells in table.items()}
            return self._frame({WANTED: list(map(str, lines)), **named}, range(len(lines)))
        pandas = import_module("pandas")
        index, columns = pandas.Index(lines, object, name=WANTED), pandas.Index(list(table), object, name="got")
        return pandas.DataFrame(zip(*table.values(), strict=True), index, columns)

    def mistakes(self, name: str | None = None) -> Any:
        """The rows that scored less than 1, with what was wanted, what the variant gave, its score and any error."""
        marked = self._variant(name)
        errors, count = marked.answers.errors, len(marked.marks)
        added = _spread(marked, WANTED, is_wanted=True) | _spread(marked, "got") | {"score": marked.marks}
        if errors:
            texts = {at: error.summary for at, error in errors.items()}
            added["error"] = [texts.get(at) for at in range(count)]
        if self._library != "pandas":
            added["position"] = list(range(count))
        return self._frame(self._beside_inputs(added), [at for at in range(count) if marked.marks[at] < 1])

    def to_frame(self) -> Any:
        """Every row with what was wanted, and each variant's answer under its name."""
        first = next(iter(self._marked.values()))
        added = _spread(first, WANTED, is_wanted=True)
        for name, marked in self._marked.items():
            added |= _spread(marked, name)
        return self._frame(self._beside_inputs(added), range(len(first.marks)))

    def parts(self) -> Iterable[Part]:
        return report_of(self._marked, is_equality=self._is_equality)

    def _variant(self, name: str | None) -> Marked:
        if name is None and len(self._marked) == 1:
            return next(iter(self._marked.values()))
        if name is None or name not in self._marked:
            hint = did_you_mean(str(name), map(str, self._marked)) or f"Name one of {list(self._marked)}."
            raise KediKeyExecutionError(f"there is no variant named {name!r}", hint=hint)
        return self._marked[name]

    def _column(self, marked: Marked, field: str | None) -> Column:
        if field is None and not marked.fields:
            return marked.whole
        choices = [name for name, column in marked.fields.items() if column.kind.choices] or list(marked.fields)
        if (field := choices[0] if field is None and len(choices) == 1 else field) not in marked.fields:
            hint = f"Give field= one of {list(marked.fields)}." if marked.fields else "Leave the field out."
            fault = "a record is counted one field at a time" if field is None else f"there is no field {field!r}"
            raise KediKeyExecutionError(fault, hint=hint)
        return marked.fields[field]

    def _beside_inputs(self, added: dict[str, list[Any]]) -> dict[Any, list[Any]]:
        """A table often has a column of earlier results under the procedure's name, which is no reason to fail."""
        table: dict[Any, list[Any]] = {}
        for name, cells in self._inputs.items():
            while name in added or name in table:
                name = f"{name}_"
            table[name] = cells
        return table | added

    def _frame(self, table: Mapping[Any, list[Any]], positions: Sequence[int]) -> Any:
        if self._library is None:
            return [{name: cells[at] for name, cells in table.items()} for at in positions]
        library, like = import_module(self._library), SimpleNamespace(index=range(len(next(iter(table.values())))))
        columns = [_series(self._library, like, name, cells) for name, cells in table.items()]
        if self._library == "polars":
            return library.DataFrame([tabular.picked_from(column, list(positions)) for column in columns])
        frame = library.concat(columns, axis=1)
        return (frame if self._index is None else frame.set_axis(self._index)).iloc[list(positions)]


def _series(library: str, like: Any, name: Any, cells: list[Any]) -> Any:
    kinds = {type(cell) for cell in cells if cell is not None}
    kind = kinds.pop() if len(kinds) == 1 and kinds <= {str, int, float, bool} else object
    return as_table(library, like, str(name) if library == "polars" else name, kind, cells, None)


def _spread(marked: Marked, name: str, *, is_wanted: bool = False) -> dict[str, list[Any]]:
    """One column, or one for each field of a record."""
    columns = {f"{name}.{field}": column for field, column in marked.fields.items()} or {name: marked.whole}
    return {
        head: column.wanted if is_wanted else [None if cell is FAILED else cell for cell in column.got]
        for head, column in columns.items()
    }


def _as_label(value: Any) -> Any:
    return value if value is FAILED or isinstance(value, str | int | float | None) else str(value)
