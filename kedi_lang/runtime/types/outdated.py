"""Finds a definition that still holds a type which has since been edited, before a call is paid for in vain."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kedi_lang.model.errors import wrong_type
from kedi_lang.runtime.types.reruns import stands_for


def refuse_outdated(holder: str, held: Iterable[type], read: list[Any]) -> None:
    """`holder` checks values against the classes `held`, and the values are made from what is `read` by name now."""
    for old in held:
        namesakes = [
            new
            for new in read
            if isinstance(new, type) and (new.__module__, new.__name__) == (old.__module__, old.__name__)
        ]
        if namesakes and not any(_passes_for(new, old) for new in namesakes):
            message = f"{old.__name__} has changed since {holder} was defined, and {holder} would refuse the new one"
            hint = f"Run the definition of {holder} again."
            raise wrong_type(message, hint)


def _passes_for(new: type, old: type) -> bool:
    shape = vars(old).get("__kedi_shape__")
    is_checked_by_content = hasattr(old, "__total__")
    return (
        old in new.__mro__
        or is_checked_by_content
        or stands_for(new, old)
        or (shape is not None and shape == getattr(new, "__kedi_shape__", None))
    )
