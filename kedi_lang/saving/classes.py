"""A notebook's enums, Pydantic models and dataclasses, where they are only data, and their objects.

No class or object gets a member that can be called: a library that looks for a method of that name would run it.
"""

from __future__ import annotations

import dataclasses
import enum
import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model
from pydantic.fields import FieldInfo

from kedi_lang.runtime.types.names import is_type
from kedi_lang.saving.errors import CannotKeep
from kedi_lang.saving.imported import name_of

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
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")
_DATACLASS_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "hash", "compare", "kw_only")


def as_type(annotation: Any) -> Any:
    """Pydantic and `inspect` would evaluate a text that stands where a type should."""
    if not (annotation is None or annotation is ... or is_type(annotation)):
        raise CannotKeep(f"it has a {type(annotation).__name__} in place of a type")
    return annotation


def enum_parts(kind: Any) -> tuple[Any, ...]:
    base = next((name for name, bases in _ENUM_BASES.items() if kind.__bases__ == bases), None)
    if base is None or _has_own_code(kind):
        raise _more_than_data(kind)
    return kind.__name__, base, kind.__doc__, {name: member.value for name, member in kind.__members__.items()}


def enum_of(name: str, base: str, doc: str | None, members: dict[str, Any]) -> type:
    _check_members(name, members)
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
    definitions: dict[str, Any] = {}
    for field, annotation, options in fields:
        _check_field(name, field, options, (*_BOUNDS, *_NOTES))
        definitions[field] = as_type(annotation), Field(**options)
    return create_model(name, __doc__=doc, __module__="__main__", **definitions)


def is_own_dataclass(kind: type) -> bool:
    """A library's may be laid out in another way by its next version."""
    return dataclasses.is_dataclass(kind) and name_of(kind) is None and not kind.__module__.startswith("kedi_")


def dataclass_parts(kind: Any) -> tuple[Any, ...]:
    hints, fields = inspect.get_annotations(kind, eval_str=True), []
    for field in dataclasses.fields(kind):
        options = {option: getattr(field, option) for option in _DATACLASS_FIELD_OPTIONS}
        given = {option: value for option, value in options.items() if value is not dataclasses.MISSING}
        fields.append((field.name, hints.get(field.name), given))
    settings = {option: getattr(kind.__dataclass_params__, option) for option in _DATACLASS_OPTIONS}
    parts: tuple[Any, ...] = (kind.__name__, kind.__doc__, settings, *fields)
    has_more = vars(kind).keys() - vars(dataclass_of(*parts)).keys() - {"__firstlineno__", "__static_attributes__"}
    has_more_in_fields = len(hints) != len(fields) or any(field.metadata for field in dataclasses.fields(kind))
    if kind.__bases__ != (object,) or has_more or has_more_in_fields or _has_own_code(kind):
        raise _more_than_data(kind)
    return parts


def dataclass_of(
    name: str, doc: str | None, settings: dict[str, Any], *fields: tuple[str, Any, dict[str, Any]]
) -> type:
    definitions = []
    for field, annotation, options in fields:
        _check_field(name, field, options, _DATACLASS_FIELD_OPTIONS)
        definitions.append((field, as_type(annotation), dataclasses.field(**options)))
    chosen = {option: settings[option] for option in _DATACLASS_OPTIONS}
    made = dataclasses.make_dataclass(name, definitions, **chosen)
    made.__doc__, made.__module__ = doc, "__main__"
    return made


def object_of(kind: type, given: tuple[str, ...], members: dict[str, Any]) -> Any:
    """Not through its class, which would call default factories and `model_post_init`."""
    if not (issubclass(kind, BaseModel) or is_own_dataclass(kind)):
        raise ValueError("an object has no Pydantic class or dataclass")
    _check_members("object", members)
    made: Any = object.__new__(kind)
    if isinstance(made, BaseModel):
        unset = dict.fromkeys(("__pydantic_extra__", "__pydantic_private__"))
        BaseModel.__setstate__(made, {"__dict__": members, "__pydantic_fields_set__": set(given), **unset})
    else:
        vars(made).update(members)
    return made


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
    return is_decorated or not all(map(_is_generated, members))


def _is_generated(member: Any) -> bool:
    code = getattr(inspect.unwrap(member), "__code__", None)
    is_of_a_dataclass = code is not None and code.co_filename == "<string>"
    return is_of_a_dataclass or getattr(member, "__module__", "") in ("enum", "pydantic.main", "dataclasses")


def _check_field(name: str, field: str, options: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
    _check_members(name, {field: options.get("default")})
    if options.keys() - {*allowed} or options.get("default_factory", list) not in (list, dict, set):
        raise CannotKeep(f"the field {field} of the class {name} has a default that is computed")


def _check_members(name: str, members: Mapping[str, Any]) -> None:
    if not name.isidentifier():
        raise CannotKeep(f"it is or holds the Python class {name}")
    for member, value in members.items():
        if callable(value) or member.startswith("_"):
            raise CannotKeep(f"its member {member} is private, or is a function or a class")


def _more_than_data(kind: type) -> CannotKeep:
    return CannotKeep(f"it is or holds the Python class {kind.__name__}, which has methods, settings or another base")
