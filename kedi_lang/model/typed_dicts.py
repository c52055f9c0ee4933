"""Lets pydantic take a `typing.TypedDict`, which before Python 3.12 it refuses. Importing this imports pydantic."""

from __future__ import annotations

import dataclasses
import functools
import sys
import types
import typing
from contextlib import suppress
from typing import Any, Generic, get_args, get_origin

import typing_extensions
from pydantic import ConfigDict, PydanticUserError, TypeAdapter

_HOOK = "__get_pydantic_core_schema__"


def adapter_for(annotation: Any, config: ConfigDict | None = None) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(annotation, config=config)
    except PydanticUserError as error:
        if error.code != "typed-dict-version":
            raise
    admit_typed_dicts([annotation])
    return TypeAdapter(annotation, config=config)


def admit_typed_dicts(annotations: list[Any]) -> None:
    """Gives each one a hook. A copy could not take its place within the user's own dataclasses."""
    waiting, seen = list(annotations), set()
    while waiting:
        annotation = waiting.pop()
        waiting += get_args(annotation)
        kind = get_origin(annotation) or annotation
        if not isinstance(kind, type) or kind in seen:
            continue
        seen.add(kind)
        if sys.version_info < (3, 12) and typing.is_typeddict(kind) and not hasattr(kind, _HOOK):
            setattr(kind, _HOOK, classmethod(_schema_of))
        if typing_extensions.is_typeddict(kind) or dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
            # Pydantic reports an annotation that cannot be evaluated.
            with suppress(Exception):
                waiting += typing.get_type_hints(kind).values()


def _schema_of(kind: type, source: Any, handler: Any) -> Any:
    arguments = get_args(source)
    return handler.generate_schema(_backported(kind)[arguments] if arguments else _backported(kind))


@functools.lru_cache(maxsize=256)
def _backported(kind: Any) -> Any:
    parameters = getattr(kind, "__parameters__", ())
    bases = (typing_extensions.TypedDict, *([Generic[parameters]] if parameters else []))  # type: ignore[index]
    members = {"__annotations__": dict(kind.__annotations__), "__module__": kind.__module__, "__doc__": kind.__doc__}
    backport: Any = types.new_class(kind.__name__, bases, exec_body=lambda namespace: namespace.update(members))
    for name in ("__qualname__", "__required_keys__", "__optional_keys__", "__pydantic_config__"):
        if hasattr(kind, name):
            setattr(backport, name, getattr(kind, name))
    return backport
