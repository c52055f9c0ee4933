"""The classes that `~Type` defines."""

from __future__ import annotations

import copy
import copyreg
import functools
import warnings
from typing import TYPE_CHECKING, Any, ClassVar, ForwardRef, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import InitErrorDetails, PydanticCustomError

from kedi_lang.model.typed_dicts import admit_typed_dicts
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.runtime.types.recursion import Itself, with_itself_as
from kedi_lang.runtime.types.reruns import as_held_by

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class RecordField(NamedTuple):
    name: str
    check: TypeCheck
    defaults: tuple[Any, ...] = ()
    """Empty for a required field, else the one default."""


class RecordType(ModelMetaclass):
    __kedi_fields__: tuple[RecordField, ...] = ()
    __kedi_shape__: object = None
    __kedi_definition__: tuple[RecordField, ...] = ()
    """The fields with `Itself` where they name their own type, so that whoever follows them comes to an end."""

    # Not an __init__, which pydantic would also call with the raw JSON of a model's reply.
    def __call__(cls, /, *values: Any, **named: Any) -> Any:
        names = [field.name for field in cls.__kedi_fields__]
        if len(values) > len(names):
            raise TypeError(f"{cls.__name__} has the fields ({', '.join(names)}), but got {len(values)} values")
        positional = dict(zip(names, values, strict=False))
        for name in named:
            if name in positional:
                raise TypeError(f"{cls.__name__} got two values for the field {name}")
            if name not in cls.__pydantic_fields__:  # type: ignore[attr-defined]
                raise TypeError(f"{cls.__name__} has no field {name}; its fields are ({', '.join(names)})")
        given = positional | named
        for field in cls.__kedi_fields__:
            if field.name in given and (fault := field.check.fault_in(given[field.name])):
                reason = PydanticCustomError("kedi_type", "{reason}", {"reason": field.check.explain(fault)})
                details = InitErrorDetails(type=reason, loc=(field.name,), input=given[field.name])
                raise ValidationError.from_exception_data(cls.__name__, [details])
        try:
            return super().__call__(**given)
        except ValidationError:
            kinds = {field.name: field.check.annotation for field in cls.__kedi_fields__}
            held = {name: as_held_by(kinds.get(name), value) for name, value in given.items()}
            if all(held[name] is value for name, value in given.items()):
                raise
        return super().__call__(**held)

    def __instancecheck__(cls, instance: Any) -> bool:
        """An instance outlives a rerun of the cell that defined its type, as long as the fields are the same."""
        other = type(instance)
        if cls in other.__mro__:
            return True
        shape = vars(cls).get("__kedi_shape__")
        return shape is not None and isinstance(other, RecordType) and other.__kedi_shape__ == shape


class Record(BaseModel, metaclass=RecordType):
    model_config = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=())
    __kedi_fields__: ClassVar[tuple[RecordField, ...]] = ()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record):
            return NotImplemented
        return isinstance(other, type(self)) and isinstance(self, type(other)) and vars(self) == vars(other)


def define_record(name: str, fields: tuple[RecordField, ...]) -> type[Record]:
    for field in fields:
        if field.name.startswith("_") or (field.name.startswith("model_") and hasattr(BaseModel, field.name)):
            raise ValueError(f"{name} cannot have a field named {field.name}: Pydantic keeps that name for itself")
    admit_typed_dicts([field.check.annotation for field in fields])
    # Pydantic takes the name of the class that it is building for that class.
    definitions: dict[str, Any] = {
        field.name: (with_itself_as(ForwardRef(name), field.check.annotation), _default_of(field)) for field in fields
    }
    with warnings.catch_warnings():
        # Fields such as `json`, `copy` and `schema` hide only deprecated methods.
        warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
        record = create_model(name, __base__=Record, __module__="kedi", **definitions)
    record.__kedi_definition__ = tuple(_naming(Itself, field) for field in fields)
    record.__kedi_fields__ = tuple(_naming(record, field) for field in fields)
    record.__kedi_shape__ = (name, [(field.name, repr(field.check)) for field in record.__kedi_fields__])
    return record


def _naming(itself: type, field: RecordField) -> RecordField:
    annotation = with_itself_as(itself, field.check.annotation)
    return field if annotation is field.check.annotation else field._replace(check=TypeCheck(annotation))


def _default_of(field: RecordField) -> Any:
    if not field.defaults:
        return Field()
    (default,) = field.defaults
    if isinstance(default, str | int | float | None):
        return Field(default)
    return Field(default_factory=functools.partial(copy.deepcopy, default))


def _pickled(record: RecordType) -> Any:
    """A `~Type` has no module to be imported from, so it pickles as its definition."""
    if "__kedi_shape__" not in vars(record):
        return record.__qualname__
    return define_record, (record.__name__, record.__kedi_definition__)


copyreg.pickle(RecordType, _pickled)
