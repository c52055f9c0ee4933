"""A result as the fields of the review's form, and the form's entries as a result again."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kedi_lang.quality.kinds import Kind, Misfit
from kedi_lang.quality.review_file import jsonable
from kedi_lang.reports.text import safe
from kedi_lang.tables.records import as_data

NO_ANSWER = object()


class Form:
    """An entry is the position of a choice, a list of such positions, or a text."""

    def __init__(self, name: str, kind: Kind) -> None:
        self._kind = kind
        self._fields = kind.fields or {name: kind}

    def layout(self) -> list[dict[str, Any]]:
        return [
            {
                "name": safe(name),
                "type": "one" if kind.choices else "many" if kind.item_choices else "text",
                "hint": "" if kind.annotation is str or kind.choices or kind.item_choices else safe(str(kind)),
                "options": [
                    {"label": safe(_option_text(label)), "meaning": safe(meaning)}
                    for label, meaning in (kind.choices or kind.item_choices).items()
                ],
            }
            for name, kind in self._fields.items()
        ]

    def entries(self, result: Any) -> list[Any]:
        parts = self._parts(result)
        return [_entry(kind, parts[name]) for name, kind in self._fields.items()]

    def result(self, entries: Sequence[Any], shown: Any) -> Any:
        """What the entries say. One that is as it was shown keeps its value, which its text may not spell whole."""
        parts, before = self._parts(shown), self.entries(shown)
        if shown is not NO_ANSWER and list(entries) == before:
            return self._kind.value_of(shown)
        values = {}
        for (name, kind), entry, old in zip(self._fields.items(), entries, before, strict=True):
            try:
                is_kept = entry == old and parts[name] is not NO_ANSWER
                values[name] = kind.value_of(parts[name]) if is_kept else _value(kind, entry)
            except Misfit as misfit:
                raise Misfit(f"{name} {misfit.fault}", misfit.hint) from None
        return self._kind.value_of(values) if self._kind.fields else values.popitem()[1]

    def _parts(self, result: Any) -> dict[str, Any]:
        if not self._kind.fields:
            return dict.fromkeys(self._fields, result)
        record = as_data(result) if result is not NO_ANSWER else {}
        return {
            name: record.get(name, NO_ANSWER) if isinstance(record, Mapping) else NO_ANSWER for name in self._fields
        }


def as_words(value: Any) -> str:
    data = jsonable(value)
    return data if isinstance(data, str) else "" if data is None else json.dumps(data, ensure_ascii=False)


def _option_text(label: Any) -> str:
    return {True: "yes", False: "no"}[label] if isinstance(label, bool) else "(none)" if label is None else str(label)


def _entry(kind: Kind, value: Any) -> Any:
    if not (kind.choices or kind.item_choices):
        return "" if value is NO_ANSWER else safe(as_words(value))
    if value is not NO_ANSWER:
        with suppress(Misfit, ValueError):
            data = jsonable(kind.value_of(value))
            options = list(kind.choices or kind.item_choices)
            return options.index(data) if kind.choices else list(dict.fromkeys(map(options.index, data or ())))
    return None if kind.choices else []


def _value(kind: Kind, entry: Any) -> Any:
    if kind.choices:
        if entry is None:
            raise Misfit("needs a choice", "")
        return kind.value_of(list(kind.choices)[entry])
    if kind.item_choices:
        options = list(kind.item_choices)
        return kind.value_of([options[position] for position in entry])
    if not entry.strip() and (kind.is_optional or kind.core is not str):
        return kind.value_of(None)
    return kind.value_of(entry)
