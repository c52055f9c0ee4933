"""The settings `media_limit` and `context_limit`. Kedi acts on them itself, so they reach no backend."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from kedi_lang.model.errors import ConfigurationError

SIZE_SETTINGS = frozenset({"media_limit", "context_limit"})
SMALLEST_CONTEXT = 32_768

_SIZE = re.compile(r"\s*(\d{1,15}(?:\.\d{1,15})?)\s*(?:([KMG])i?B?|B)?\s*", re.IGNORECASE)
_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}


class SizeLimits(NamedTuple):
    media_bytes: int | None = None
    context_tokens: int | None = None

    @classmethod
    def of(cls, settings: Mapping[str, object]) -> SizeLimits:
        tokens = settings.get("context_limit")
        if tokens is not None and (type(tokens) is not int or tokens < SMALLEST_CONTEXT):
            hint = f"Give the model's window as a whole number of tokens, {SMALLEST_CONTEXT} or more."
            raise ConfigurationError(f"context_limit cannot be {tokens!r}", hint=hint)
        return cls(media_limit_of(settings.get("media_limit")), tokens)


def media_limit_of(given: object) -> int | None:
    if given is None:
        return None
    found = _SIZE.fullmatch(str(given)) if type(given) in (int, str) else None
    if not (found and (size := int(float(found[1]) * _UNITS[(found[2] or "").upper()]))):
        raise ConfigurationError(f"media_limit cannot be {given!r}", hint="Give bytes, or a size such as 300KB or 2MB.")
    return size
