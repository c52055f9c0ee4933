"""The keywords of `.map`."""

from __future__ import annotations

import math
from dataclasses import dataclass

from kedi_lang.model.errors import ConfigurationError

MOST_CONCURRENCY = 1024


@dataclass(frozen=True, slots=True)
class MapOptions:
    concurrency: int
    errors: str = "raise"
    rpm: float | None = None
    tpm: float | None = None
    resume: bool = True

    def __post_init__(self) -> None:
        if type(self.concurrency) is not int or not 1 <= self.concurrency <= MOST_CONCURRENCY:
            hint = f"Give a whole number from 1 to {MOST_CONCURRENCY:,}."
            raise ConfigurationError(f"concurrency cannot be {self.concurrency!r}", hint=hint)
        if self.errors not in ("raise", "keep"):
            raise ConfigurationError(f"errors cannot be {self.errors!r}", hint='Use "raise" or "keep".')
        for name, rate in (("rpm", self.rpm), ("tpm", self.tpm)):
            if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
                raise ConfigurationError(f"{name} cannot be {rate!r}", hint="Give a positive number, or None.")
