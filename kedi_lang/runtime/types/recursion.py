"""How a `~Type` names itself before it exists."""

from __future__ import annotations

import typing
from types import UnionType
from typing import Any, Literal, get_args, get_origin


class Itself:
    """It, or a subclass with the type's name, stands for the type in the annotations of its own fields."""


def with_itself_as(stand_in: Any, annotation: Any) -> Any:
    """The same object if it has no `Itself` in it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None or origin is Literal:
        return stand_in if isinstance(annotation, type) and issubclass(annotation, Itself) else annotation
    replaced = tuple(with_itself_as(stand_in, argument) for argument in arguments)
    if all(new is old for new, old in zip(replaced, arguments, strict=True)):
        return annotation
    generic: Any = typing.Union if origin is UnionType else origin
    return generic[replaced]


def is_replaced_by_definition(earlier: object, *, is_interactive: bool) -> bool:
    """Whether `earlier` is what a definition of the same name left when it last ran, perhaps before an edit."""
    own = vars(earlier) if isinstance(earlier, type) else {}
    return "__kedi_definition__" in own and (is_interactive or own["__kedi_definition__"] != own["__kedi_fields__"])
