"""Builds a `Literal` from lists of labels, and from dicts of labels and their descriptions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

from kedi_lang.model.errors import wrong_type
from kedi_lang.model.labels import Meanings
from kedi_lang.runtime.columns import is_column, labels_of, plain
from kedi_lang.runtime.types.checks import describe, is_missing
from kedi_lang.runtime.types.names import is_type, with_arguments


def literal_of(given: Sequence[Any]) -> Any:
    choices: list[Any] = []
    meanings: dict[Any, str] = {}
    for item in given:
        # Among several, a dict that holds more than text is itself a choice.
        if isinstance(item, Mapping) and (len(given) == 1 or all(map(_is_description, item.values()))):
            meanings |= _meanings_in(item)
            choices += [label if is_missing(label) else plain(label) for label in item]
        else:
            choices += item if isinstance(item, list | tuple) else [item]
    if not choices:
        raise wrong_type("this Literal has no choices", "Give it at least one value.")
    if any(map(is_missing, choices)):
        raise wrong_type("a choice of this Literal is a missing value", "Take the choices from column.dropna().")
    literal = Literal[tuple(choices)]  # type: ignore[valid-type]
    return Annotated[literal, Meanings(tuple(meanings.items()))] if meanings else literal


def with_dicts_as_labels(annotation: Any) -> Any:
    """A type that Python built, where `Literal[a_dict]` has the dict as its one choice. The same object without one."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return literal_of(arguments) if len(arguments) == 1 and isinstance(arguments[0], Mapping) else annotation
    return with_arguments(annotation, with_dicts_as_labels)


def labels_in(value: Any) -> set[str]:
    """Of a type at any depth, or of what a `Literal` can be made from. As `repr`s, since not all have a hash."""
    if get_origin(value) is Literal:
        return set(map(repr, get_args(value)))
    if is_type(value):
        return {label for part in get_args(value) if is_type(part) for label in labels_in(part)}
    if is_column(value) or type(value).__module__ == "numpy":
        value = labels_of(value)
    is_collection = isinstance(value, list | tuple | set | frozenset | dict)
    return set(map(repr, value)) if is_collection and all(map(_is_simple, value)) else set()


def _is_simple(value: object) -> bool:
    """The `repr` of anything else may be the user's code, or fail."""
    return value is None or type(value) in (str, bool, float) or (type(value) is int and value.bit_length() < 64)


def _is_description(value: object) -> bool:
    return value is None or isinstance(value, str) or is_missing(value)


def _meanings_in(described: Mapping[Any, Any]) -> dict[Any, str]:
    for label, meaning in described.items():
        if not _is_description(meaning):
            hint = "In a Literal, a dict gives each label a text. For its keys alone, write list(...) around it."
            raise wrong_type(f"the description of {label!r} is {describe(meaning)}", hint)
    return {plain(label): str(text) for label, text in described.items() if isinstance(text, str) and text.strip()}
