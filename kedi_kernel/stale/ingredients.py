"""What a function, type or directive took in when it was made. Its statement does not show what came from a file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import EnumType
from functools import partial
from itertools import islice
from types import FunctionType
from typing import Any, get_args

from kedi_kernel.stale.stamps import stamp_of_data
from kedi_lang.agents.state import AgentState, Profile
from kedi_lang.model.errors import KediError
from kedi_lang.model.labels import Meanings
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.types.metadata import Description

_CODE = (FunctionType, partial, type, Mappable, Profile)
_DIRECTIVES = {"model": "model", "effort": "effort", "system": "instructions", "fallback": "fallback"}
_MOST_VALUES, _MOST_VARIANTS = 2000, 100


def is_code(value: Any) -> bool:
    """Also a few functions in a dict or a list, as `kedi.compare` takes them."""
    if type(value) in (dict, list, tuple) and 0 < len(value) <= _MOST_VARIANTS:
        return all(issubclass(type(one), _CODE) for one in (value.values() if type(value) is dict else value))
    return issubclass(type(value), _CODE)


def ingredients(value: object) -> list[bytes]:
    """The stamps of the data in it. What cannot be compared is left out."""
    values, stamps, functions = [value], [], set[FunctionType]()
    for one in islice(values, _MOST_VALUES):
        if type(one) is FunctionType:
            # One that calls itself may enclose itself.
            if one in functions:
                continue
            functions.add(one)
        if (parts := _parts_of(one)) is not None:
            values += parts
        elif stamp := stamp_of_data(one):
            stamps.append(stamp)
    return stamps


def set_by(directive: str, agent: AgentState) -> object:
    """`directive` is as in `model` or `settings: seed`."""
    name, _, key = directive.partition(": ")
    return agent.settings.get(key) if name == "settings" else getattr(agent, _DIRECTIVES.get(name, ""), None)


def _parts_of(value: Any) -> Iterable[Any] | None:
    kind = type(value)
    if kind is FunctionType:
        return [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values(), *_enclosed(value)]
    if kind is partial:
        return value.func, *value.args, *value.keywords.values()
    if kind is EnumType:
        return [part for name, member in value.__members__.items() for part in (name, member._value_)]
    # Not by its class, whose module imports Pydantic.
    if "__kedi_definition__" in vars(kind):
        return [part for field in value.__kedi_definition__ for part in (field.check.annotation, *field.defaults)]
    if kind is Procedure:
        return value.overrides, *value.defaults.values(), *value.__annotations__.values()
    if issubclass(kind, Mappable):
        return _parts_of_mappable(value)
    if kind is AgentState:
        return value.settings, *(getattr(value, member) for member in _DIRECTIVES.values())
    if kind is Configuration:
        return value.agent, value.embedder, *value.env.values()
    if kind in (Meanings, Description):
        return [repr(value)]
    if kind.__module__ in ("typing", "types") and (arguments := get_args(value)):
        return arguments
    if kind in (dict, list, tuple) and is_code(value):
        return [*value, *value.values()] if kind is dict else value
    return None


def _parts_of_mappable(function: Mappable) -> Iterator[Any]:
    yield function.overrides
    if (inner := getattr(function, "inner", None)) is not None:
        with suppress(KediError, OSError):
            # After the inner text come the `with_` method and the digest of its examples.
            yield from (function.workings().text.removeprefix(inner.workings().text), inner)


def _enclosed(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents
