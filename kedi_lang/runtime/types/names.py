"""The type names that need no import, and how a type reads in a message."""

from __future__ import annotations

import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Optional, Union, get_args, get_origin

from kedi_lang.model.cited import Cited
from kedi_lang.runtime.types.metadata import UNENFORCED, CheckedString, Email, FileUrl, HttpUrl, Regex

TYPE_NAMES: dict[str, object] = {
    "Any": Any,
    "Union": Union,
    "Optional": Optional,
    "Literal": Literal,
    "Annotated": Annotated,
    "Sequence": Sequence,
    "Mapping": Mapping,
    "datetime": datetime,
    "date": date,
    "time": time,
    "timedelta": timedelta,
    "Email": Email,
    "HttpUrl": HttpUrl,
    "FileUrl": FileUrl,
    "Regex": Regex,
    "Cited": Cited,
}
"""Those that Python does not have already."""

ANNOTATION_NAMES: dict[str, object] = TYPE_NAMES | {
    kind.__name__: kind for kind in (str, int, float, bool, bytes, list, dict, set, tuple, object)
}


def is_type(value: object) -> bool:
    """Whether `value` can stand in an annotation. Aliases and `NewType`s are instances of typing's classes."""
    return (
        isinstance(value, type)
        or get_origin(value) is not None
        or type(value).__module__ in ("typing", "typing_extensions")
    )


def with_arguments(annotation: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to its type arguments. The very same object if that changes none."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    replaced = tuple(map(change, arguments))
    if all(new is old for new, old in zip(replaced, arguments, strict=True)):
        return annotation
    generic: Any = typing.Union if origin is UnionType else origin
    return generic[replaced]


def type_text(annotation: object) -> str:
    """`annotation` as a Kedi author would write it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is None or annotation is NoneType:
        return "None"
    if annotation is ...:
        return "..."
    if origin is Annotated:
        base, *metadata = arguments
        named = next((item.name for item in metadata if isinstance(item, CheckedString)), type_text(base))
        enforced = [repr(item) for item in metadata if not isinstance(item, UNENFORCED | CheckedString)]
        return f"Annotated[{', '.join([named, *enforced])}]" if enforced else named
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin in (typing.Union, UnionType):
        return " | ".join(map(type_text, arguments))
    if origin is not None and arguments:
        return f"{type_text(origin)}[{', '.join(map(type_text, arguments))}]"
    return getattr(annotation, "__name__", None) or repr(annotation)
