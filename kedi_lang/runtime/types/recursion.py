"""How a `~Type` names itself before it exists."""

from __future__ import annotations

from typing import Any, Literal, get_origin

from kedi_lang.runtime.types.names import with_arguments


class Itself:
    """It, or a subclass with the type's name, stands for the type in the annotations of its own fields."""


def with_itself_as(stand_in: Any, annotation: Any) -> Any:
    """The same object if it has no `Itself` in it."""
    if (origin := get_origin(annotation)) is None or origin is Literal:
        return stand_in if isinstance(annotation, type) and issubclass(annotation, Itself) else annotation
    return with_arguments(annotation, lambda argument: with_itself_as(stand_in, argument))


def is_replaced_by_definition(earlier: object, *, is_interactive: bool) -> bool:
    """Whether `earlier` is what a definition of the same name left when it last ran, perhaps before an edit."""
    own = vars(earlier) if isinstance(earlier, type) else {}
    return "__kedi_definition__" in own and (is_interactive or own["__kedi_definition__"] != own["__kedi_fields__"])
