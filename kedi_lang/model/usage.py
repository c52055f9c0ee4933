"""What calls have used."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    """The part of `input_tokens` that the provider read from its cache."""
    cost: float | None = None
    """US dollars, or `None` where the price is not known."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            other.cost if self.cost is None else self.cost + (other.cost or 0.0),
        )


NO_USAGE = Usage()


def dollars(cost: float) -> str:
    """Four decimals, or two digits of a cost that they would show as nothing."""
    return f"${cost:,.{max(4, 1 - math.floor(math.log10(cost))) if 0 < cost < 0.0001 else 4}f}"
