"""The setting that turns a model's probability into a boolean."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

from kedi_lang.model.backends import THRESHOLD_SETTING, THRESHOLD_SETTINGS
from kedi_lang.model.errors import ConfigurationError


def with_checked_threshold(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that has it under one name, so that either name replaces the other."""
    checked = dict(settings)
    given = {name: checked.pop(name) for name in THRESHOLD_SETTINGS if name in checked}
    for name, value in given.items():
        if value is not None and (isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1):
            hint = "Give a probability from 0 to 1, such as 0.85, or None to turn it off."
            raise ConfigurationError(f"{name} cannot be {value!r}", hint=hint)
        checked[THRESHOLD_SETTING] = None if value is None else float(value)
    if len(set(given.values())) > 1:
        raise ConfigurationError(f"{' and '.join(given)} differ", hint="They are one setting: give one of them.")
    return checked
