"""The type of a function's result or parameter, and how a label or a cell becomes a value of it."""

from __future__ import annotations

import ast
import difflib
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic_core import to_json

from kedi_lang.model.errors import KediError
from kedi_lang.model.labels import choices_in
from kedi_lang.model.schema import OutputSchema
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.types.checks import TypeCheck, describe
from kedi_lang.runtime.types.literals import with_dicts_as_labels
from kedi_lang.runtime.types.names import is_type, type_text
from kedi_lang.tables.fitting import fitted, takes
from kedi_lang.tables.records import as_data, fields_of

_FIELD = "value"
_CHOICES_NAMED = 12
_BOOLEANS = {"1": True, "yes": True, "0": False, "no": False}


class Misfit(Exception):
    """A value is not of a kind. `fault` goes on from the value's name, as in `is empty`."""

    def __init__(self, fault: str, hint: str) -> None:
        self.fault, self.hint = fault, hint


class Kind:
    """With `is_rendered`, the function gives the value as text, as `= <count>` does."""

    def __init__(self, annotation: Any, *, is_rendered: bool = False) -> None:
        is_known = is_type(annotation) and annotation is not inspect.Signature.empty
        self.annotation = with_dicts_as_labels(annotation) if is_known else Any
        self.core, self.is_rendered = _core(self.annotation), is_rendered
        self._check = TypeCheck(self.annotation)

    def __str__(self) -> str:
        return repr(self._check)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_schema"}

    @cached_property
    def fields(self) -> dict[str, Kind]:
        """Empty unless it is a record."""
        return {} if self.is_rendered else {name: Kind(kind) for name, kind in (fields_of(self.core) or {}).items()}

    @cached_property
    def choices(self) -> dict[Any, str]:
        """Each as JSON holds it, with its description."""
        found = self._schema and self._schema.choices(_FIELD)
        return found.options if found else {}

    @cached_property
    def item_choices(self) -> dict[Any, str]:
        """Those of a list or a set of choices."""
        if self._schema is None or get_origin(self.core) not in (list, set, frozenset):
            return {}
        root = self._schema.json_schema
        node = root["properties"][_FIELD]
        found = choices_in(node.get("anyOf", [node])[0].get("items"), root)
        return found.options if found else {}

    @property
    def is_optional(self) -> bool:
        return self.annotation is not Any and takes(self._check, None)

    def read(self, given: Any) -> Any:
        """The result that `given` stands for."""
        value = self.value_of(given)
        value = float(value) if self.core is float and type(value) is int else value
        return render(value) if self.is_rendered else value

    def value_of(self, given: Any) -> Any:
        """Takes what a model's reply may hold: another case, or a number, a boolean or JSON as text."""
        if takes(self._check, given := fitted(given, self._check)):
            return given
        if given is None:
            raise Misfit("is empty", "Fill it in, or drop the row.")
        if self.fields and isinstance(data := _unquoted(given), Mapping):
            given = self.fields_in(data)
        if self._schema is None:
            raise Misfit(self._wrong(given), "Give a value of that type.")
        readings = [given]
        if isinstance(given, str):
            readings += [_unquoted(given), *[_BOOLEANS.get(given.strip().lower(), given)] * (self.core is bool)]
        elif isinstance(given, int | float):
            whole = int(given) if given % 1 == 0 and type(given) is float else given
            readings += [str(whole), *[_BOOLEANS.get(str(whole), given)] * (self.core is bool)]
        reasons = []
        for reading in readings:
            try:
                text = to_json({_FIELD: as_data(reading)}, fallback=str).decode()
                return self._schema.decode(text)[_FIELD]
            except (KediError, ValueError) as error:
                reasons.append(getattr(error, "message", str(error)).removeprefix(f"{_FIELD}."))
        raise self._misfit(given, reasons[0])

    def fields_in(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that `record` has, each as its own type."""
        values = {}
        for name, field in self.fields.items():
            if name in record:
                try:
                    values[name] = field.value_of(record[name])
                except Misfit as misfit:
                    raise Misfit(f"has a field {name} that {misfit.fault}", misfit.hint) from None
        return values

    @cached_property
    def _schema(self) -> OutputSchema | None:
        try:
            return OutputSchema({_FIELD: self.annotation})
        except KediError:
            return None

    def _misfit(self, given: Any, reason: str) -> Misfit:
        if self.choices:
            return Misfit(f"is {given!r:.80}, which is not one of the choices", _advice(given, self.choices))
        if self.item_choices and isinstance(items := _unquoted(given), list | tuple | set | frozenset):
            for item in items:
                if as_data(item) not in list(self.item_choices):
                    fault = f"holds {item!r:.80}, which is not one of the choices"
                    return Misfit(fault, _advice(item, self.item_choices))
        if self.fields and isinstance(given, Mapping):
            return Misfit(f"is no {type_text(self.core)}: {reason}", f"Give the fields {', '.join(self.fields)}.")
        return Misfit(self._wrong(given), "Correct it, or drop the row.")

    def _wrong(self, given: Any) -> str:
        return f"must be {self}, but is {describe(given)}"


def _core(annotation: Any) -> Any:
    """Without its metadata and its `| None`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    members = [member for member in arguments if member is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(members) == 1):
        return _core(members[0])
    return annotation


def _unquoted(given: Any) -> Any:
    """The list or dict in a text, as JSON or as pandas writes one to a CSV file."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{", "(")):
        for parser in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parser(given.strip())
    return given


def _advice(given: Any, choices: Mapping[Any, str]) -> str:
    by_text = {str(choice).casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(str(given).casefold()[:200], by_text, n=1):
        return f"Did you mean {by_text[near[0]]!r}?"
    named = ", ".join(map(repr, list(choices)[:_CHOICES_NAMED]))
    return f"The choices are {named}{' and others' * (len(choices) > _CHOICES_NAMED)}."
