"""Enums and Pydantic models that a notebook defines, where they are only data: the usual types of a table's results."""

from __future__ import annotations

import enum
from types import FunctionType
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model
from pydantic.fields import FieldInfo

from kedi_lang.saving.errors import CannotKeep

_ENUM_BASES: dict[str, tuple[type, ...]] = {
    "plain": (enum.Enum,),
    "str": (str, enum.Enum),
    "int": (int, enum.Enum),
    "StrEnum": (enum.StrEnum,),
    "IntEnum": (enum.IntEnum,),
}
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")
_NOTES = ("default", "default_factory", "description", "title", "examples")
_CODE = (FunctionType, classmethod, staticmethod, property)


def enum_parts(kind: Any) -> tuple[Any, ...]:
    base = next((name for name, bases in _ENUM_BASES.items() if kind.__bases__ == bases), None)
    if base is None or _has_own_code(kind):
        raise _more_than_data(kind)
    return kind.__name__, base, kind.__doc__, {name: member.value for name, member in kind.__members__.items()}


def enum_of(name: str, base: str, doc: str | None, members: dict[str, Any]) -> type:
    _check_names(name, *members)
    *mixed_in, parent = _ENUM_BASES[base]
    made: type = parent(name, members, module="__main__", type=next(iter(mixed_in), None))
    made.__doc__ = doc
    return made


def model_parts(kind: type[BaseModel]) -> tuple[Any, ...]:
    if kind.__bases__ != (BaseModel,) or kind.model_config or kind.__private_attributes__ or _has_own_code(kind):
        raise _more_than_data(kind)
    fields = (_field_parts(name, info) for name, info in kind.model_fields.items())
    parts: tuple[Any, ...] = (kind.__name__, kind.__doc__, *fields)
    # Whatever else a field may say shows here.
    if repr(model_of(*parts).model_fields) != repr(kind.model_fields) or kind.__class_vars__:
        raise _more_than_data(kind)
    return parts


def model_of(name: str, doc: str | None, *fields: tuple[str, Any, dict[str, Any]]) -> type[BaseModel]:
    """The caller has checked that each annotation is a type."""
    _check_names(name, *(field[0] for field in fields))
    definitions: dict[str, Any] = {}
    for field, annotation, options in fields:
        if options.keys() - {*_BOUNDS, *_NOTES} or options.get("default_factory", list) not in (list, dict, set):
            raise CannotKeep(f"the field {field} of the class {name} has a default that is computed")
        definitions[field] = annotation, Field(**options)
    return create_model(name, __doc__=doc, __module__="__main__", **definitions)


def _field_parts(name: str, info: FieldInfo) -> tuple[str, Any, dict[str, Any]]:
    unset = FieldInfo()
    options = {note: value for note in _NOTES if (value := getattr(info, note)) is not getattr(unset, note)}
    others = []
    for item in info.metadata:
        is_pydantics = type(item).__module__.partition(".")[0] in ("annotated_types", "pydantic")
        bounds = {bound: getattr(item, bound) for bound in _BOUNDS if is_pydantics and hasattr(item, bound)}
        options |= bounds
        others += [] if bounds else [item]
    return name, Annotated[info.annotation, *others] if others else info.annotation, options


def _has_own_code(kind: type) -> bool:
    """The libraries put functions of their own into such a class too."""
    members = (getattr(one, "__func__", one) for one in vars(kind).values() if isinstance(one, _CODE))
    decorators = getattr(kind, "__pydantic_decorators__", None)
    is_decorated = decorators is not None and any(getattr(decorators, name) for name in decorators.__dataclass_fields__)
    return is_decorated or any(getattr(one, "__module__", "") not in ("enum", "pydantic.main") for one in members)


def _check_names(*names: str) -> None:
    if not all(name.isidentifier() for name in names) or any(name.startswith("_") for name in names[1:]):
        raise ValueError("a class or a member has no proper name")


def _more_than_data(kind: type) -> CannotKeep:
    return CannotKeep(f"it is or holds the Python class {kind.__name__}, which has methods, settings or another base")
