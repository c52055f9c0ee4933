"""The keywords of `.map`."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

from kedi_lang.model.errors import ConfigurationError

MOST_CONCURRENCY = 1024
OWN_KEYWORDS = ("concurrency", "errors", "rpm", "tpm", "resume")
"""These never go to a parameter of the same name."""
_SWITCHES = ("confidence", "unique", "batch", "explode")


@dataclass(frozen=True, slots=True)
class MapOptions:
    concurrency: int
    errors: str = "raise"
    rpm: float | None = None
    tpm: float | None = None
    resume: bool = True
    confidence: bool = False
    unique: bool = False
    agreement: float | None = None
    batch: bool = False
    explode: bool = False

    def __post_init__(self) -> None:
        for name in ("concurrency", "rpm", "tpm", "agreement", "resume", *_SWITCHES):
            object.__setattr__(self, name, plain_number(getattr(self, name)))
        if type(self.concurrency) is not int or not 1 <= self.concurrency <= MOST_CONCURRENCY:
            hint = f"Give a whole number from 1 to {MOST_CONCURRENCY:,}."
            raise ConfigurationError(f"concurrency cannot be {self.concurrency!r}", hint=hint)
        if self.errors not in ("raise", "keep"):
            raise ConfigurationError(f"errors cannot be {self.errors!r}", hint='Use "raise" or "keep".')
        for name, rate in (("rpm", self.rpm), ("tpm", self.tpm)):
            if rate is not None and not (isinstance(rate, int | float) and 0 < rate < math.inf):
                raise ConfigurationError(f"{name} cannot be {rate!r}", hint="Give a positive number, or None.")
        for name in _SWITCHES:
            if type(switch := getattr(self, name)) is not bool:
                raise ConfigurationError(f"{name} cannot be {switch!r}", hint="Use True or False.")
        if self.agreement is not None and not (isinstance(self.agreement, float) and 0 < self.agreement < 1):
            raise ConfigurationError(
                f"agreement cannot be {self.agreement!r}", hint="Give a share below 1, such as 0.95."
            )

    @property
    def keyword_needing_all_rows(self) -> str | None:
        return next((name for name in ("unique", "agreement", "batch") if getattr(self, name)), None)


def plain_number(given: Any) -> Any:
    """Python's own for a NumPy scalar, as a sweep over `np.arange` gives."""
    return given.item() if type(given).__module__ == "numpy" and getattr(given, "shape", None) == () else given


def take_later_options(
    keywords: dict[str, Any], parameters: Container[str], also: Iterable[str] = ()
) -> dict[str, Any]:
    """A function's own parameter wins over a keyword that the first release did not have."""
    names = [name for name in (*_SWITCHES, "agreement", *also) if name in keywords and name not in parameters]
    return {name: keywords.pop(name) for name in names}
