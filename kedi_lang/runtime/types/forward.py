"""Resolves the quoted and postponed annotations of classes that embedded code defines.

Libraries look such names up in the module that a class names, and a Kedi top level is not a Python module.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kedi_lang.runtime.types.names import TYPE_NAMES


def resolve_annotations(names: Iterable[str], namespace: dict[str, Any]) -> None:
    """A class with a name that is still unknown stays as it is, and reports that when it is used."""
    values = (namespace.get(name) for name in names)
    classes = [cls for cls in values if isinstance(cls, type) and cls.__module__ == namespace.get("__name__")]
    known = TYPE_NAMES | namespace
    # Models come last, because they may hold the others.
    for cls in sorted(classes, key=lambda cls: hasattr(cls, "model_rebuild")):
        with suppress(Exception):
            _resolve(cls, known)


def _resolve(cls: Any, known: dict[str, Any]) -> None:
    if hasattr(cls, "model_rebuild"):
        cls.model_rebuild(raise_errors=False, _types_namespace=known)
        return
    hints = typing.get_type_hints(cls, known, {**vars(cls), **known}, include_extras=True)
    if own := inspect.get_annotations(cls):
        cls.__annotations__ = {name: hints[name] for name in own}
    for name, field in getattr(cls, "__dataclass_fields__", {}).items():
        field.type = hints[name]
